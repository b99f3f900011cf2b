#pragma once

#include <cstddef>

#include "kernels/steps/run_tile.hpp"

namespace fusegrad::kernels {

/// Adds up each group's `terms` into its `totals`, by the passes of a fold.
struct SumTerms : ScalarStep {
  template <class Lane, class Dim, class Real>
  static FUSEGRAD_KERNEL void run(const Work<Real>& work, Index item, Index /*count*/) {
    const Run run = find_run(work.groups, work.pass, item);
    if (run.length < 0) return;
    const std::size_t width = work.term_count;
    for (std::size_t k = 0; k < width; ++k) {
      double sum = 0;
      for (Index at = run.first; at < run.first + run.length; ++at) {
        sum += work.pass.reads_members ? work.terms[work.groups.order[at] * width + k]
                                       : work.scratch[at * width + k];
      }
      (work.pass.writes_groups ? work.totals : work.scratch)[run.output * width + k] = sum;
    }
  }
};

}  // namespace fusegrad::kernels
