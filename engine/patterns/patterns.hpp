/// The ways in which work goes over a batch, as sequences of launches that are the same on a CPU and a GPU.
#pragma once

#include <cstddef>
#include <optional>
#include <span>

#include "engine/backends/backend.hpp"
#include "kernels/list.hpp"

namespace fusegrad::engine {

/// How a fold in two stages fuses each subgroup, which is one sender's members of one group.
template <class Real>
struct Subgrouping {
  Rule within;
  const Index* sender;
  /// Set if subgroups allow for a drift. Then each is filtered as a track that stands still, by this job,
  /// which has the members' times and drifts.
  std::optional<ScanJob> scan{};
  /// Whether every sender is filtered. If not, one whose drift is 0 keeps the rule `within`.
  bool of_all = true;
  bool is_implied = true;  ///< Whether the caller asked for one fusion of all members, and for no subgroups
  kernels::DriftGradients<Real> out{};
};

/// Whether the back end is a CPU, and the groups are many and short, with members that lie far apart.
bool has_scattered_groups(const Backend& backend, std::span<const Index> group_of, Index groups);

/// Whether a fold at a small d is faster in input order than group by group.
inline bool is_scattered(const Backend& backend, std::span<const Index> group_of, Index groups) {
  // A smaller batch stays in the second cache, where a random place costs little.
  constexpr std::size_t kFewestMembers = 1 << 14;
  return group_of.size() >= kFewestMembers && has_scattered_groups(backend, group_of, groups);
}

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

  /// A GPU's chunk comes without offsets if its groups are sorted, since a `WarpTrip` needs none. A CPU's
  /// comes unsorted if it `is_scattered`.
  [[nodiscard]] Groups with_offsets(const Groups& groups) const {
    if (groups.offsets != nullptr || groups.group_of == nullptr) return groups;
    const std::span group_of(groups.group_of, groups.member_count);
    return backend.group({group_of, groups.count, on_gpu(), groups.largest}, workspace);
  }

  /// Whether a `WarpTrip` takes the job's short groups.
  template <class Real>
  [[nodiscard]] bool takes_warp_trips(const FoldJob<Real>& job) const {
    const bool is_direct = job.loss != kernels::Loss::cost || kernels::is_direct(job.cost->formula);
    return backend.has_warp_kernels(job.dim) && job.loss != kernels::Loss::none && is_direct && !job.robust &&
           !job.optimal_weights() && job.member_weight == nullptr;
  }

  /// Whether that is all of the job.
  template <class Real>
  [[nodiscard]] bool is_one_launch(const FoldJob<Real>& job) const {
    const bool says_more = job.fused.mean != nullptr || job.dof != nullptr || job.of_members.nis != nullptr ||
                           job.of_members.dof != nullptr;
    return takes_warp_trips(job) && job.groups.most_members() <= kernels::kLongestWarpTrip &&
           job.screen.gate == 0 && !says_more;
  }

  /// Whether the job's folds take the members in input order.
  template <class Real>
  [[nodiscard]] bool scatters(const FoldJob<Real>& job) const {
    if (job.groups.offsets != nullptr && job.groups.order == nullptr) return false;  // They came sorted.
    const std::span group_of(job.groups.group_of, job.groups.member_count);
    // At d = 4, inverting each member again for its gradients pays only once the arrays outgrow the last
    // cache.
    constexpr std::size_t kFewestForGradients = 100'000;
    if (job.dim == 4 && job.loss != kernels::Loss::none && group_of.size() < kFewestForGradients)
      return false;
    // Some members are read again after their gradients have been stored, so those must not overwrite them.
    if (static_cast<const void*>(job.out.grad_mean) == job.members.mean ||
        job.out.grad_cov == job.members.cov)
      return false;
    return job.dim <= kernels::kMostScatteredDim<Real> && is_scattered(backend, group_of, job.groups.count);
  }

  /// Whether some step of the job goes through each group's members.
  template <class Real>
  [[nodiscard]] bool needs_offsets(const FoldJob<Real>& job) const {
    if (on_gpu()) return !is_one_launch(job);
    const bool prepares = job.robust || job.screen.gate > 0 || job.screen.is_angle != nullptr ||
                          job.optimal_weights() || job.member_weight != nullptr;
    const bool says_more =
        job.dof != nullptr || job.of_members.nis != nullptr || job.of_members.dof != nullptr;
    return prepares || says_more || job.loss == kernels::Loss::disagreement || !scatters(job);
  }

  /// Fuses each group, and pulls back the job's loss.
  template <class Real>
  void fold(const FoldJob<Real>& job) const;

  /// Runs `fold`, after fusing each sender's members of a group into one.
  template <class Real>
  void fold_within(const FoldJob<Real>& job, const Subgrouping<Real>& subgrouping) const;

  /// Filters each group's messages in the order of their times, and pulls back the job's loss.
  void scan(const ScanJob& job) const;

  /// For each member, the first of its group whose rows have the same bits. Only `some` groups get them.
  [[nodiscard]] Index* find_alike(const Groups& groups, Items some, kernels::WordRows key,
                                  kernels::WordRows more = {}) const;

  /// Sums each group's rows of `summands`, by a tree whose shape depends on the group's size alone. A NaN
  /// counts 0. With `adds`, the sums are added to what `totals` holds.
  template <class Real>
  void sum(const Groups& groups, const Real* summands, std::size_t width, double* totals,
           bool adds = false) const;
};

template <class Op, class Real>
constexpr MappedOperation mapped() {
  return {kernels::MappedOperations::index_of<Op>(), kernels::kPrecision<Real>};
}

}  // namespace fusegrad::engine
