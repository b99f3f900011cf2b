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
  std::vector<std::size_t> starts{0};  ///< Where each row's pairs start, and then where all end
  std::vector<Pair> pairs{};

  void end_row() { starts.push_back(pairs.size()); }
};

/// As the public `assign`.
std::vector<Index> assign(const SparseCosts& costs, double unmatched_cost);

}  // namespace fusegrad::host
