#include "host/io/csv_writer.hpp"

#include <algorithm>
#include <bit>

#include <csv.h>
#include <fmt/format.h>

#include "host/io/cells.hpp"
#include "host/io/line_reader.hpp"
#include "host/wire/digits.hpp"

namespace fusegrad::host {

void CsvWriter::text(std::string_view cell) {
  const std::size_t start = row_.size();
  if (needs_apostrophe(cell)) row_ += '\'';
  row_ += cell;
  // Semicolons and tabs too, which a spreadsheet may split on.
  const auto splits = [](char c) {
    return c == ',' || c == ';' || c == '\t' || c == '"' || c == '\r' || c == '\n';
  };
  if (std::ranges::any_of(cell, splits) || cell.starts_with(' ') || cell.ends_with(' ') ||
      comments_out_a_row(cell)) {
    const std::string bare = row_.substr(start);
    row_.resize(start + csv_write(nullptr, 0, bare.data(), bare.size()));
    csv_write(&row_[start], row_.size() - start, bare.data(), bare.size());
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

void CsvWriter::time(double seconds) {
  std::array<char, 400> digits{};  // Enough for any float64
  if (!std::isnan(seconds))
    row_.append(digits.data(),
                std::to_chars(digits.begin(), digits.end(), seconds, std::chars_format::fixed).ptr);
  row_ += ',';
}

std::vector<std::string> estimate_columns(std::string_view prefix, int dim,
                                          std::span<const std::string> names) {
  const auto axis = [&](int i) { return names.empty() ? std::to_string(i) : names[i]; };
  std::vector<std::string> columns;
  columns.reserve(static_cast<std::size_t>(dim) * (dim + 1));
  for (int i = 0; i < dim; ++i)
    columns.push_back(fmt::format("{}{}{}", prefix, names.empty() ? "mean_" : "", axis(i)));
  for (int at = 0; at < dim * dim; ++at)
    columns.push_back(fmt::format("{}cov_{}_{}", prefix, axis(at / dim), axis(at % dim)));
  return columns;
}

void CsvWriter::vector(std::span<const double> values, int columns_dim, Precision precision) {
  for (const double value : values) number(value, precision);
  row_.append(columns_dim - values.size(), ',');
}

void CsvWriter::matrix(std::span<const double> values, int dim, int columns_dim, Precision precision) {
  // Finding digits is the slowest step of a run, so an entry takes those of its mirror image if it can.
  const auto bits = [&](std::size_t k) { return std::bit_cast<std::uint64_t>(values[k]); };
  places_.resize(values.size());
  for (int i = 0; i < dim; ++i) {
    for (int j = 0; j < dim; ++j) {
      const std::size_t start = row_.size();
      if (const int mirror = j * dim + i; j < i && bits(mirror) == bits(i * dim + j)) {
        row_.append(row_, places_[mirror].first, places_[mirror].second);
      } else {
        number(values[i * dim + j], precision);
      }
      places_[i * dim + j] = {start, row_.size() - start};
    }
    row_.append(columns_dim - dim, ',');
  }
  for (int i = dim; i < columns_dim; ++i) vector({}, columns_dim, precision);
}

void CsvWriter::end_row() {
  row_.back() = '\n';
  sink_(row_);
  row_.clear();
}

}  // namespace fusegrad::host
