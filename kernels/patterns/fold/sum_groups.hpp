#pragma once

#include <cmath>
#include <cstddef>

#include "kernels/patterns/fold/run_tile.hpp"

namespace fusegrad::kernels {

/// One pass of adding up each group's summands, in float64. A NaN marks an item that was set aside, and
/// counts 0.
template <class Real>
struct SumGroups {
  static constexpr KernelTraits kTraits{.lanes = LaneKind::rows};

  Groups groups;
  Pass pass;
  std::size_t width;
  const Real* summands;  ///< [N, width]
  double* summaries;
  double* totals;  ///< [G, width]
  bool adds;       ///< Whether the totals hold earlier sums, which are kept

  FUSEGRAD_KERNEL void operator()(Index item) const {
    const Run run = find_run(groups, pass, item);
    if (run.length < 0) return;
    for (std::size_t k = 0; k < width; ++k) {
      double& result = (pass.writes_groups ? totals : summaries)[run.output * width + k];
      double sum = 0;
      for (Index at = run.first; at < run.first + run.length; ++at) {
        const double term =
            pass.reads_members ? summands[groups.member_at(at) * width + k] : summaries[at * width + k];
        sum += pass.reads_members && std::isnan(term) ? 0 : term;
      }
      result = pass.writes_groups && adds ? result + sum : sum;
    }
  }
};

}  // namespace fusegrad::kernels
