#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "fusegrad/messages.hpp"
#include "host/io/cells.hpp"
#include "host/io/csv_reader.hpp"

namespace fusegrad::host {

/// A row that cannot be read. The rest of its file may be fine.
struct MalformedRow : std::runtime_error {
  using runtime_error::runtime_error;
};

/// A table with an estimate in each row: what message files and target files have in common. A fault in
/// the header throws `InputError`, and one in a row `MalformedRow`.
class EstimateReader {
 public:
  using Column = std::size_t;
  enum class Covariance : std::uint8_t { required, optional };

  EstimateReader(const std::string& path, Covariance covariance);

  [[nodiscard]] std::optional<Column> find(const std::string& name) const;
  [[nodiscard]] Column require(const std::string& name) const;
  [[nodiscard]] int dim() const { return static_cast<int>(mean_.size()); }

  bool next();
  [[nodiscard]] std::size_t line() const { return file_.line(); }

  /// Empty if the row ends before this column.
  [[nodiscard]] std::string_view text(Column column) const;

  [[nodiscard]] std::string_view id(Column column) const;
  [[nodiscard]] std::uint64_t count(Column column) const;

  /// Valid until the next call. An optional covariance whose cells are all empty comes back empty.
  const Estimate& estimate();

 private:
  void find_estimate_columns();
  void read_numbers(const std::vector<Column>& columns, std::vector<double>& values);
  [[noreturn]] void refuse(Column column, std::string_view expected) const;

  CsvReader file_;
  NumberReader numbers_{file_};
  Covariance covariance_;
  std::multimap<std::string_view, Column> columns_;
  std::vector<Column> mean_;
  std::vector<Column> cov_;
  Estimate estimate_;
};

}  // namespace fusegrad::host
