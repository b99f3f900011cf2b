/// Shortest augmenting paths, as Jonker and Volgenant (1987) find them, on a sparse matrix. A search stops at
/// the first free column, so a row costs little more than the pairs around it.
#include "host/association/assignment.hpp"

#include <algorithm>
#include <cmath>
#include <functional>
#include <stdexcept>
#include <tuple>
#include <utility>

namespace fusegrad {
namespace host {
namespace {

/// Rows that are left out, and then the cost. One large number in place of the first would round the second
/// away.
struct Price {
  double misses = 0;
  double cost = 0;

  Price operator+(Price other) const { return {misses + other.misses, cost + other.cost}; }
  Price operator-(Price other) const { return {misses - other.misses, cost - other.cost}; }
  auto operator<=>(const Price&) const = default;
};

/// Each row has one more column of its own, which stands for being left out.
class Assignment {
 public:
  Assignment(const SparseCosts& costs, double unmatched_cost)
      : costs_(costs),
        rows_(costs.starts.size() - 1),
        left_out_(std::isinf(unmatched_cost) ? Price{1, 0} : Price{0, unmatched_cost}),
        columns_(costs.columns + rows_),
        column_of_(rows_, kUnmatched),
        potential_(rows_) {}

  std::vector<Index> solve() {
    for (Index row = 0; std::cmp_less(row, rows_); ++row) add(row);
    std::ranges::replace_if(
        column_of_, [&](Index column) { return std::cmp_greater_equal(column, costs_.columns); }, kUnmatched);
    return std::move(column_of_);
  }

 private:
  struct Column {
    Index row = kUnmatched;
    Price potential{};
    // The state of the last search that saw this column
    Index search = kUnmatched;
    Index from = kUnmatched;
    Price distance{};
    bool is_done = false;
  };

  /// Among equal distances a free column comes first, which ends the search.
  using Waiting = std::tuple<Price, bool, Index>;

  void reach_from(Index row, Price distance, Index search) {
    const auto reach = [&](Index number, Price price) {
      Column& column = columns_[number];
      const Price through = distance + price - potential_[row] - column.potential;
      if (column.search == search && (column.is_done || !(through < column.distance))) return;
      column = {column.row, column.potential, search, row, through, false};
      waiting_.emplace_back(through, column.row != kUnmatched, number);
      std::ranges::push_heap(waiting_, std::greater());
    };
    for (std::size_t at = costs_.starts[row]; at < costs_.starts[row + 1]; ++at)
      reach(costs_.pairs[at].column, {0, costs_.pairs[at].cost});
    reach(static_cast<Index>(costs_.columns + row), left_out_);
  }

  void add(Index row) {
    waiting_.clear();
    done_.clear();
    reach_from(row, {}, row);
    Index end = kUnmatched;
    while (end == kUnmatched) {
      std::ranges::pop_heap(waiting_, std::greater());
      const Index number = std::get<Index>(waiting_.back());
      waiting_.pop_back();
      Column& column = columns_[number];
      if (std::exchange(column.is_done, true)) continue;
      if (column.row == kUnmatched) {
        end = number;
      } else {
        done_.push_back(number);
        reach_from(column.row, column.distance, row);
      }
    }

    const Price length = columns_[end].distance;
    potential_[row] = length;
    for (const Index number : done_) {
      Column& column = columns_[number];
      potential_[column.row] = potential_[column.row] + (length - column.distance);
      column.potential = column.potential - (length - column.distance);
    }
    while (end != kUnmatched) {
      const Index from = columns_[end].row = columns_[end].from;
      end = std::exchange(column_of_[from], end);
    }
  }

  const SparseCosts& costs_;
  std::size_t rows_;
  Price left_out_;
  std::vector<Column> columns_;
  std::vector<Index> column_of_;
  std::vector<Price> potential_;
  std::vector<Waiting> waiting_;
  std::vector<Index> done_;
};

}  // namespace

std::vector<Index> assign(const SparseCosts& costs, double unmatched_cost) {
  return Assignment(costs, unmatched_cost).solve();
}

}  // namespace host

std::vector<Index> assign(std::span<const double> cost, std::size_t rows, std::size_t columns,
                          double unmatched_cost) {
  constexpr std::size_t kMostLines = std::numeric_limits<Index>::max() / 2;
  constexpr double kLargestCost = 1e290;  // So that no sum along a path overflows
  if (rows > kMostLines || columns > kMostLines || cost.size() != rows * columns)
    throw std::invalid_argument("the costs must have a number for each row and column");
  const auto check = [](double value) {
    if (std::abs(value) > kLargestCost && value != std::numeric_limits<double>::infinity())
      throw std::invalid_argument(
          "a cost must be within 1e290 of 0, or else infinity or NaN to forbid its pair");
  };
  if (std::isnan(unmatched_cost)) throw std::invalid_argument("the cost of an unmatched row cannot be NaN");
  check(unmatched_cost);
  host::SparseCosts sparse{.columns = columns};
  for (std::size_t row = 0; row < rows; ++row) {
    for (Index column = 0; const double value : cost.subspan(row * columns, columns)) {
      check(value);
      if (std::isfinite(value)) sparse.pairs.push_back({column, value});
      ++column;
    }
    sparse.end_row();
  }
  return host::assign(sparse, unmatched_cost);
}

}  // namespace fusegrad
