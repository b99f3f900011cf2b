#include "host/io/csv_writer.hpp"

#include <csv.h>
#include <fmt/format.h>

#include "host/io/cells.hpp"
#include "host/wire/digits.hpp"

namespace fusegrad::host {

void CsvWriter::text(std::string_view cell) {
  std::string safe(needs_apostrophe(cell) ? 1 : 0, '\'');
  safe += cell;
  // Semicolons and tabs too, which a spreadsheet may split on.
  if (safe.find_first_of(",;\t\"\r\n") != std::string::npos || safe.starts_with(' ') || safe.ends_with(' ')) {
    std::string quoted(csv_write(nullptr, 0, safe.data(), safe.size()), '\0');
    csv_write(quoted.data(), quoted.size(), safe.data(), safe.size());
    row_ += quoted;
  } else {
    row_ += safe;
  }
  row_ += ',';
}

void CsvWriter::texts(std::initializer_list<std::string_view> cells) {
  for (const std::string_view cell : cells) text(cell);
}

void CsvWriter::integer(std::uint64_t value) {
  wire::append_digits(row_, value);
  row_ += ',';
}

void CsvWriter::number(double value, Precision precision) {
  wire::append_digits(row_, value, precision);
  row_ += ',';
}

void CsvWriter::estimate_header(std::string_view prefix, int columns_dim) {
  for (int i = 0; i < columns_dim; ++i) text(fmt::format("{}mean_{}", prefix, i));
  for (int i = 0; i < columns_dim; ++i) {
    for (int j = 0; j < columns_dim; ++j) text(fmt::format("{}cov_{}_{}", prefix, i, j));
  }
}

void CsvWriter::vector(std::span<const double> values, int columns_dim, Precision precision) {
  for (const double value : values) number(value, precision);
  row_.append(columns_dim - values.size(), ',');
}

void CsvWriter::matrix(std::span<const double> values, int dim, int columns_dim, Precision precision) {
  for (; !values.empty(); values = values.subspan(dim)) vector(values.first(dim), columns_dim, precision);
  for (int i = dim; i < columns_dim; ++i) vector({}, columns_dim, precision);
}

void CsvWriter::end_row() {
  row_.back() = '\n';
  file_.write(row_);
  row_.clear();
}

}  // namespace fusegrad::host
