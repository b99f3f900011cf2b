#pragma once

#include <algorithm>
#include <limits>
#include <span>
#include <utility>

#include "engine/patterns/fold_plan.hpp"
#include "engine/patterns/patterns.hpp"

namespace fusegrad::engine {

/// Runs a kernel of kernels/patterns/fold/weights.hpp on every group, with the scratch that it needs.
template <class Real, class Kernel>
void run_on_whole_groups(const Launcher& launcher, const FoldJob<Real>& job, Kernel kernel) {
  using kernels::Run;
  constexpr std::size_t kMostScratch = std::size_t{1} << 21;
  kernels::WeighedGroups<Real>& tiles = kernel.groups;
  const int dim = job.dim;
  if (launcher.on_gpu()) {
    tiles.scratch = launcher.workspace.scratch<double>(job.groups.member_count *
                                                       kernels::weights_scratch_per_member(dim));
    tiles.pass = {.run_count = job.groups.count, .longest = std::numeric_limits<Index>::max()};
    return launcher.run<Real>(kernel, {job.groups.count}, 0, dim);
  }

  // In portions, so that the solver's scratch, which is several times its input, stays bounded.
  const std::size_t lanes = launcher.backend.float64_lanes();
  const auto run_on = [&](std::span<const Run> runs) {
    while (!runs.empty()) {
      const Arena::Scope scope;
      Workspace portion(scope);
      ScratchVector<std::size_t> starts;
      std::size_t size = 0;
      std::size_t taken = 0;
      for (; taken < runs.size() && size * lanes < kMostScratch;
           taken = std::min(taken + lanes, runs.size())) {
        starts.push_back(size);
        size += kernels::weights_scratch_size(runs[taken].length, dim);
      }
      tiles.scratch = portion.scratch<double>(size * lanes);
      tiles.scratch_starts = starts.data();
      tiles.pass = {.runs = runs.data(), .run_count = static_cast<Index>(taken)};
      launcher.run<Real>(kernel, {tiles.pass.run_count}, std::size_t{10} * dim * dim * runs.front().length,
                         dim);
      runs = runs.subspan(taken);
    }
  };

  // Small groups and large ones are solved differently, so they never share a tile.
  ScratchVector<Run> runs = whole_groups(job.groups);
  std::erase_if(runs, [](const Run& group) { return group.length == 0; });
  std::ranges::sort(runs, {}, [](const Run& group) { return std::pair(-group.length, group.output); });
  const auto small = std::ranges::partition_point(
      runs, [dim](const Run& group) { return group.length > kernels::most_for_direct_weights(dim); });
  run_on({runs.begin(), small});
  run_on({small, runs.end()});
}

}  // namespace fusegrad::engine
