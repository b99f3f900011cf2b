/// Tables that are in memory as typed columns.
#pragma once

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "fusegrad/numbering.hpp"
#include "host/io/table.hpp"

namespace fusegrad::host {

/// One column, in whichever of three forms suits its type.
struct TypedColumn {
  enum class Kind : std::uint8_t { numbers, integers, unsigned_integers, texts, unreadable };

  /// Appends cells of text, and takes the spaces around them off. An empty text is an empty cell.
  void add_texts(std::span<std::string_view> cells);

  [[nodiscard]] bool is_empty(std::size_t row) const {
    if (kind == Kind::texts) return codes[row] < 0;
    return kind == Kind::numbers ? std::isnan(reals()[row])
                                 : row < lacks_integer.size() && lacks_integer[row];
  }

  Kind kind = Kind::numbers;
  bool holds_dates = false;
  std::vector<double> numbers;  ///< NaN for an empty cell. Dates are seconds since 1970.
  std::vector<std::int64_t> integers;
  std::vector<bool> lacks_integer;  ///< May be shorter than the column
  std::vector<Index> codes;         ///< Into `texts`, or −1 for an empty cell
  Numbering texts;
  /// Stands in for `numbers` if that is empty. It views the memory of `owner`, which is not copied.
  std::span<const double> borrowed;
  std::shared_ptr<const void> owner;

  [[nodiscard]] std::span<const double> reals() const { return numbers.empty() ? borrowed : numbers; }
};

/// Returns a date or a duration in seconds. It rounds as a time written in ISO 8601 does.
double seconds_of(std::int64_t ticks, std::int64_t ticks_in_a_second);

/// A whole table. A column is loaded only when it is first read, so those that mean nothing cost nothing.
struct Columns {
  std::vector<std::string> names;
  std::size_t rows = 0;
  std::function<TypedColumn(std::size_t column)> load;
};

/// The rows of some `Columns`. A row's line is its position, counted from 1. Blank rows are passed over.
class ColumnTable final : public Table {
 public:
  /// Throws `InputError` if the names make no header.
  ColumnTable(std::string name, std::shared_ptr<const Columns> columns, const HeaderRule& rule);

  bool next() override;
  [[nodiscard]] std::string_view cell(std::size_t column) const override;
  [[nodiscard]] bool is_empty(std::size_t column) const override { return typed(column).is_empty(line_ - 1); }
  [[nodiscard]] std::optional<double> stored_number(std::size_t column) const override;
  [[nodiscard]] bool holds_dates(std::size_t column) const override { return typed(column).holds_dates; }
  [[nodiscard]] bool may_hold_text(std::size_t column) const override {
    return typed(column).kind == TypedColumn::Kind::texts;
  }

  [[nodiscard]] std::size_t rows() const { return columns_->rows; }
  [[nodiscard]] const TypedColumn& typed(std::size_t column) const {
    return loaded_[column] ? *loaded_[column] : load(column);
  }
  void move_to(std::size_t row) { line_ = row + 1; }
  [[nodiscard]] bool row_is_blank() const;

 private:
  const TypedColumn& load(std::size_t column) const;

  std::shared_ptr<const Columns> columns_;
  mutable std::vector<std::unique_ptr<const TypedColumn>> loaded_;
  mutable std::vector<std::string> printed_;  ///< For each column, the latest number that was wanted as text
};

/// Takes over an `ArrowArrayStream` of Arrow's C interface, and reads it to its end. A column of float64 in
/// one chunk with no nulls is never copied. Throws `std::invalid_argument` if the stream is not a table, and
/// `std::runtime_error` if it fails.
std::shared_ptr<const Columns> read_arrow_stream(void* stream);

}  // namespace fusegrad::host
