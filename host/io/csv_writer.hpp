#pragma once

#include <cstdint>
#include <initializer_list>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "fusegrad/arrays.hpp"
#include "host/storage/output_file.hpp"

namespace fusegrad::host {

/// Returns `<prefix>mean_i` and `<prefix>cov_i_j` or, with names, `<prefix>x` and `<prefix>cov_x_y`.
std::vector<std::string> estimate_columns(std::string_view prefix, int dim,
                                          std::span<const std::string> names);

/// Writes a table cell by cell. Numbers get the fewest digits that read back exactly in their precision.
class CsvWriter {
 public:
  explicit CsvWriter(TextSink sink) : sink_(std::move(sink)) {}

  /// Users' text, quoted where CSV needs it and kept from running as a spreadsheet formula.
  void text(std::string_view cell);
  void texts(std::initializer_list<std::string_view> cells);
  void integer(std::uint64_t value);
  void number(double value, Precision precision);

  /// In seconds, with no exponent. The cell is empty for NaN.
  void time(double seconds);

  /// The cells under `estimate_columns`. Any beyond the estimate's own dimension stay empty.
  void vector(std::span<const double> values, int columns_dim, Precision precision);
  void matrix(std::span<const double> values, int dim, int columns_dim, Precision precision);

  void end_row();

 private:
  TextSink sink_;
  std::string row_;                                          // Each cell is followed by a comma.
  std::vector<std::pair<std::size_t, std::size_t>> places_;  // The start and length of a matrix's cells
};

}  // namespace fusegrad::host
