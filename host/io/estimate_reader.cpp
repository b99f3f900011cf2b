#include "host/io/estimate_reader.hpp"

#include <algorithm>
#include <ranges>

#include "fusegrad/arrays.hpp"
#include "host/io/input_error.hpp"

namespace fusegrad::host {
namespace {

/// How many columns are named by `prefix` and indices, as `mean_3` and `cov_0_1` are.
std::size_t count_indexed(const std::vector<std::string>& header, std::string_view prefix) {
  return std::ranges::count_if(header, [&](const std::string& name) {
    return name.starts_with(prefix) &&
           name.find_first_not_of("0123456789_", prefix.size()) == std::string::npos;
  });
}

}  // namespace

EstimateReader::EstimateReader(const std::string& path, Covariance covariance)
    : file_(path), covariance_(covariance) {
  for (const std::string& name : file_.header()) columns_.emplace(name, columns_.size());
  find_estimate_columns();
}

void EstimateReader::find_estimate_columns() {
  const std::size_t dim = count_indexed(file_.header(), "mean_");
  if (dim > kMaxDim) {
    throw InputError(file_.name(), line(),
                     fmt::format("there are {} mean columns, and d is at most {}", dim, kMaxDim));
  }
  for (std::size_t i = 0; i < dim; ++i) mean_.push_back(require(fmt::format("mean_{}", i)));

  const std::size_t cov_count = count_indexed(file_.header(), "cov_");
  if (cov_count == 0 && covariance_ == Covariance::optional) return;
  for (std::size_t k = 0; k < dim * dim; ++k)
    cov_.push_back(require(fmt::format("cov_{}_{}", k / dim, k % dim)));
  if (cov_count > dim * dim) {
    throw InputError(
        file_.name(), line(),
        fmt::format("there are {} cov columns, but the {} mean columns need {}; is mean_{} missing?",
                    cov_count, dim, dim * dim, dim));
  }
}

std::optional<EstimateReader::Column> EstimateReader::find(const std::string& name) const {
  const auto [first, last] = columns_.equal_range(name);
  if (first == last) return std::nullopt;
  if (std::next(first) != last) {
    throw InputError(file_.name(), line(), fmt::format("the header has the column {} twice", name));
  }
  return first->second;
}

EstimateReader::Column EstimateReader::require(const std::string& name) const {
  if (const auto column = find(name)) return *column;
  throw InputError(file_.name(), line(), fmt::format("the header has no column {}", name));
}

bool EstimateReader::next() {
  if (file_.next()) return true;
  numbers_.finish();
  return false;
}

std::string_view EstimateReader::text(Column column) const {
  return column < file_.cells().size() ? file_.cells()[column] : std::string_view();
}

std::string_view EstimateReader::id(Column column) const {
  if (text(column).empty()) refuse(column, "an id");
  return read_id(text(column));
}

std::uint64_t EstimateReader::count(Column column) const {
  if (const auto value = read_count(text(column))) return *value;
  refuse(column, "a whole number from 0 to 2^64 - 1");
}

const Estimate& EstimateReader::estimate() {
  // With a cell too many or too few, the numbers may all be readable and in the wrong columns.
  const std::vector<std::string_view>& cells = file_.cells();
  const std::size_t width = file_.header().size();
  if (cells.size() < width ||
      !std::ranges::all_of(cells | std::views::drop(width), &std::string_view::empty)) {
    throw MalformedRow(fmt::format("the row has {} cells, but the header has {}", cells.size(), width));
  }
  read_numbers(mean_, estimate_.mean);
  if (covariance_ == Covariance::optional &&
      std::ranges::all_of(cov_, [&](Column c) { return text(c).empty(); })) {
    estimate_.cov.clear();
  } else {
    read_numbers(cov_, estimate_.cov);
  }
  return estimate_;
}

void EstimateReader::read_numbers(const std::vector<Column>& columns, std::vector<double>& values) {
  values.clear();
  for (const Column column : columns) {
    const auto value = numbers_.read(text(column));
    if (!value) refuse(column, "a number written like the file's others");
    values.push_back(*value);
  }
}

void EstimateReader::refuse(Column column, std::string_view expected) const {
  const std::string& name = file_.header()[column];
  if (text(column).empty()) throw MalformedRow(name + " is empty");
  constexpr std::size_t kLongestQuote = 40;
  throw MalformedRow(
      fmt::format("{} is {:?}, not {}", name, text(column).substr(0, kLongestQuote), expected));
}

}  // namespace fusegrad::host
