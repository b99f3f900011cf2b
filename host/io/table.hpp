#pragma once

#include <cstddef>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "host/io/reading.hpp"

namespace fusegrad::host {

/// What makes some names the header of one kind of table.
struct HeaderRule {
  /// Returns the column that these names lack to make a header, or else nothing.
  std::function<std::string_view(std::span<const std::string> names)> missing;
  std::string_view expected;   ///< The header in words
  Reading* reading = nullptr;  ///< Its renames come first.
  bool of_messages = false;
};

/// Rows of cells under a header, one row at a time. Every reader of a table works on this.
class Table {
 public:
  Table(const Table&) = delete;
  Table& operator=(const Table&) = delete;
  virtual ~Table() = default;

  /// Moves to the next row, if there is one.
  virtual bool next() = 0;

  /// The text of a cell in the current row, valid until `next`.
  [[nodiscard]] virtual std::string_view cell(std::size_t column) const = 0;
  [[nodiscard]] virtual bool is_empty(std::size_t column) const { return cell(column).empty(); }
  /// The value of a cell that is stored as a number, and so needs no parsing.
  [[nodiscard]] virtual std::optional<double> stored_number(std::size_t /*column*/) const { return {}; }
  /// Whether a column is stored as dates, whose numbers are seconds whatever the unit of plain times.
  [[nodiscard]] virtual bool holds_dates(std::size_t /*column*/) const { return false; }
  /// Whether a column is stored so that a cell of it can be text.
  [[nodiscard]] virtual bool may_hold_text(std::size_t /*column*/) const { return true; }

  /// Empty unless the row has a cell too many or too few. Its numbers may then be in the wrong columns.
  [[nodiscard]] virtual std::string fault_of_width() const { return {}; }

  [[nodiscard]] const std::string& name() const { return name_; }
  [[nodiscard]] char separator() const { return separator_; }
  /// Column names in lower case, with `_` for spaces and hyphens.
  [[nodiscard]] const std::vector<std::string>& header() const { return header_; }
  /// Where the current row starts, counted from 1. Before the first `next`, it is the header's line.
  [[nodiscard]] std::size_t line() const { return line_; }

 protected:
  explicit Table(std::string name) : name_(std::move(name)) {}

  std::string name_;
  char separator_ = ',';
  std::vector<std::string> header_;
  std::size_t line_ = 0;
};

}  // namespace fusegrad::host
