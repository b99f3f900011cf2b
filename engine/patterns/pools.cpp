/// A fold in two stages: each sender's members of a group become one estimate, and then those are fused.
#include <algorithm>
#include <bit>
#include <optional>

#include "engine/patterns/drifting_pools.hpp"
#include "engine/patterns/patterns.hpp"

namespace fusegrad::engine {
namespace {

/// Numbers the pools from 0 without gaps, group by group, and returns how many there are. One hash table
/// serves all groups, since a slot that holds a pool of an earlier group counts as empty.
Index number_pools(const Groups& groups, const Index* sender, Index* pool_of) {
  struct Slot {
    Index pool = -1;
    Index sender = 0;
  };
  constexpr std::uint64_t kGoldenRatio = 0x9e3779b97f4a7c15;
  std::size_t largest = 0;
  for (Index group = 0; group < groups.count; ++group)
    largest = std::max<std::size_t>(largest, groups.offsets[group + 1] - groups.offsets[group]);
  ScratchVector<Slot> slots(std::bit_ceil(2 * largest + 256));
  const std::size_t last = slots.size() - 1;
  const int spare_bits = std::countl_zero<std::uint64_t>(last);
  Index count = 0;
  for (Index group = 0; group < groups.count; ++group) {
    const Index first_pool = count;
    for (Index at = groups.offsets[group], end = groups.offsets[group + 1]; at < end; ++at) {
      const Index member = groups.member_at(at);
      const Index own = sender[member];
      std::size_t slot = own * kGoldenRatio >> spare_bits;
      while (slots[slot].pool >= first_pool && slots[slot].sender != own) slot = (slot + 1) & last;
      const Index pool = slots[slot].pool >= first_pool ? slots[slot].pool : count++;
      slots[slot] = {pool, own};
      pool_of[member] = pool;
    }
  }
  return count;
}

template <class Real>
class PooledFold {
 public:
  PooledFold(const Launcher& launcher, const FoldJob<Real>& job, const Pooling<Real>& pooling)
      : launcher_(launcher),
        job_(job),
        pooling_(pooling),
        dim_(job.dim),
        first_stage_{.fusion = {pooling.within,
                                Fusion(pooling.within).info().weighs_members ? Weights::equal : Weights::det},
                     .dim = job.dim,
                     .members = job.members,
                     .groups = {},
                     .screen = job.screen,
                     .partial = Fusion(pooling.within).info().inverts_members,
                     .robust = job.robust || Fusion(pooling.within).info().is_robust},
        passes_loners_((job.robust || pooling.is_implied) && first_stage_.partial) {}

  void run() {
    const Index members = job_.groups.member_count;
    const Index* sender = pooling_.sender;
    Index* pool_of = launcher_.on_gpu()
                         ? launcher_.find_alike(job_.groups, {job_.groups.count}, {sender, sizeof(Index)})
                         : launcher_.workspace.scratch<Index>(members);
    count_ = launcher_.on_gpu() ? members : number_pools(job_.groups, sender, pool_of);
    if (passes_loners_ && !launcher_.on_gpu() && count_ == members) return launcher_.fold(job_);
    first_stage_.groups = sorted(pool_of, members, count_);

    FoldJob<Real> pooling = first_stage_;
    pooling.fused = {rows<double>(dim_), rows<Real>(dim_ * dim_), rows<Index>(), rows<Status>(), nullptr};
    pooling.of_members.status = launcher_.workspace.scratch<Status>(members);
    launcher_.fold(pooling);

    const kernels::Pools<Real> pools{pooling.groups, pooling.fused, pooling.of_members.status,
                                     passes_loners_};
    std::optional<DriftingPools<Real>> drifting;
    if (pooling_.scan) drifting.emplace(launcher_, job_, pools, *pooling_.scan, pooling_.of_all);
    const FoldJob<Real> fusing = second_stage(pools);
    launcher_.fold(fusing);
    if (job_.fused.count != nullptr) {
      launcher_.run<Real>(kernels::CountPooled{fusing.groups, fusing.of_members.status, pooling.fused.count,
                                               job_.fused.count},
                          {job_.groups.count}, count_ / job_.groups.count + 1);
    }
    if (job_.loss != kernels::Loss::none) pull_back(fusing.out);
    launcher_.run<Real>(
        kernels::SpreadPools<Real>{pools, fusing.of_members, job_.of_members, fusing.out, job_.out, dim_},
        {members}, 1);
    if (drifting && job_.loss != kernels::Loss::none)
      drifting->pull_back(fusing.out, pooling_.is_implied && job_.loss == kernels::Loss::disagreement,
                          pooling_.out);
  }

 private:
  /// Scratch with a row for each pool.
  template <class T>
  [[nodiscard]] T* rows(std::size_t row_size = 1) const {
    return launcher_.workspace.scratch<T>(count_ * row_size);
  }

  template <class T>
  [[nodiscard]] T* rows_if_wanted(const T* of_members) const {
    return of_members != nullptr ? rows<T>() : nullptr;
  }

  [[nodiscard]] Groups sorted(const Index* group_of, std::size_t members, Index groups) const {
    return launcher_.backend.group({{group_of, members}, groups, false, job_.groups.largest},
                                   launcher_.workspace);
  }

  [[nodiscard]] FoldJob<Real> second_stage(const kernels::Pools<Real>& pools) const {
    auto* group_of = rows<Index>();
    auto* sort_key = rows<Index>();
    launcher_.run<Real>(kernels::EnlistPools<Real>{job_.groups, job_.members, pools, dim_,
                                                   first_stage_.partial, group_of, sort_key},
                        {count_}, dim_);
    FoldJob<Real> job = job_;
    job.members = {pools.fused.mean, pools.fused.cov, dim_, dim_ * dim_};
    // The pools without an estimate are sorted past the last group. Steps that take every row find NaN there.
    const Groups with_spares = sorted(sort_key, count_, job_.groups.count + 1);
    job.groups = {job_.groups.count,  count_, group_of, with_spares.order, with_spares.offsets,
                  job_.groups.largest};
    job.of_members = {rows<Status>(), rows_if_wanted(job_.of_members.weight),
                      rows_if_wanted(job_.of_members.nis), rows_if_wanted(job_.of_members.dof)};
    // A robust fold reads its members' statuses, and its own steps write none for those spare pools.
    if (job.robust) job.of_members.status = pools.fused.status;
    if (job_.loss != kernels::Loss::none)
      job.out = {rows_if_wanted(job_.out.value), rows<Real>(dim_), rows<Real>(dim_ * dim_), rows<Status>()};
    return job;
  }

  void pull_back(const kernels::GradientRows<Real>& at_pools) const {
    FoldJob<Real> job = first_stage_;
    job.loss = kernels::Loss::given;
    job.grad_fused_mean = {at_pools.grad_mean, dim_};
    job.grad_fused_cov = {at_pools.grad_cov, dim_ * dim_};
    job.out = job_.out;
    job.out.value = nullptr;
    launcher_.fold(job);
  }

  const Launcher& launcher_;
  const FoldJob<Real>& job_;
  const Pooling<Real>& pooling_;
  std::size_t dim_;
  FoldJob<Real> first_stage_;
  bool passes_loners_;
  Index count_ = 0;  // Of the pools
};

}  // namespace

Index* Launcher::find_alike(const Groups& groups, Items some, kernels::WordRows key,
                            kernels::WordRows more) const {
  const std::size_t count = groups.member_count;
  auto* first = workspace.scratch<Index>(count);
  run<double>(kernels::FindAlike{groups, {key, more}, workspace.scratch<Index>(2 * count), first}, some,
              (count / groups.count + 1) * (key.row_bytes + more.row_bytes) / sizeof(Index));
  return first;
}

template <class Real>
void Launcher::fold_within(const FoldJob<Real>& job, const Pooling<Real>& pooling) const {
  PooledFold<Real>(*this, job, pooling).run();
}

template void Launcher::fold_within(const FoldJob<double>&, const Pooling<double>&) const;
template void Launcher::fold_within(const FoldJob<float>&, const Pooling<float>&) const;

}  // namespace fusegrad::engine
