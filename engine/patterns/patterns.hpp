/// The ways in which work goes over a batch, as sequences of launches that are the same on a CPU and a GPU.
#pragma once

#include <cstddef>

#include "engine/backends/backend.hpp"
#include "kernels/list.hpp"

namespace fusegrad::engine {

/// A back end, and the memory of the chunk that it is working on.
struct Launcher {
  const Backend& backend;
  Workspace& workspace;

  [[nodiscard]] bool on_gpu() const { return workspace.queue() != nullptr; }

  /// `effort` is about how many numbers an item reads, and `dim` the largest extent of its matrices.
  template <class Real, class Kernel>
  void run(const Kernel& kernel, Items items, std::size_t effort, int dim = 0,
           kernels::Slots scratch = {}) const {
    if (items.count > 0)
      backend.launch(kernels::launch_of<Real>(kernel, items, dim, effort, scratch), workspace);
  }

  /// Runs an operation on each item.
  void map(MappedOperation operation, const MapJob& job, Items items) const;

  /// Fuses each group, and pulls back the job's loss.
  template <class Real>
  void fold(const FoldJob<Real>& job) const;

  /// The same, after fusing each sender's members of a group into one by the rule `within`.
  template <class Real>
  void fold_within(const FoldJob<Real>& job, Rule within, const Index* sender) const;

  /// Filters each group's messages in the order of their times, and pulls back the job's loss.
  void scan(const ScanJob& job) const;

  /// For each member, the first of its group whose rows have the same bits. Only `some` groups get them.
  [[nodiscard]] Index* find_alike(const Groups& groups, Items some, kernels::WordRows key,
                                  kernels::WordRows more = {}) const;

  /// Sums each group's rows of `terms`, by a tree whose shape depends on the group's size alone. A NaN counts
  /// 0. With `adds`, the sums are added to what `totals` holds.
  template <class Real>
  void sum(const Groups& groups, const Real* terms, std::size_t width, double* totals,
           bool adds = false) const;
};

template <class Op, class Real>
constexpr MappedOperation mapped() {
  return {kernels::MappedOperations::index_of<Op>(), kernels::kPrecision<Real>};
}

}  // namespace fusegrad::engine
