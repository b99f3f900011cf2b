#pragma once

#include <cstddef>
#include <vector>

#include "fusegrad/associate.hpp"

namespace fusegrad::host {

/// The pairs that are allowed, row by row.
struct SparseCosts {
  struct Pair {
    Index column;
    double cost;
  };

  std::size_t columns = 0;
  std::vector<std::size_t> starts{0};  ///< Of each row's pairs, and then their end
  std::vector<Pair> pairs{};

  void end_row() { starts.push_back(pairs.size()); }
};

/// As the public `assign`.
std::vector<Index> assign(const SparseCosts& costs, double unmatched_cost);

}  // namespace fusegrad::host
