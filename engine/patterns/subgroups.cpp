/// A fold in two stages: each sender's members of a group become one estimate, and then those are fused.
#include <algorithm>
#include <bit>
#include <optional>

#include "engine/patterns/drifting_subgroups.hpp"
#include "engine/patterns/patterns.hpp"

namespace fusegrad::engine {
namespace {

/// Numbers the subgroups from 0 without gaps, group by group, and returns how many there are. One hash table
/// serves all groups, since a slot that holds a subgroup of an earlier group counts as empty.
Index number_subgroups(const Groups& groups, const Index* sender, Index* subgroup_of) {
  struct Slot {
    Index subgroup = -1;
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
    const Index first_subgroup = count;
    for (Index at = groups.offsets[group], end = groups.offsets[group + 1]; at < end; ++at) {
      const Index member = groups.member_at(at);
      const Index own = sender[member];
      std::size_t slot = own * kGoldenRatio >> spare_bits;
      while (slots[slot].subgroup >= first_subgroup && slots[slot].sender != own) slot = (slot + 1) & last;
      const Index subgroup = slots[slot].subgroup >= first_subgroup ? slots[slot].subgroup : count++;
      slots[slot] = {subgroup, own};
      subgroup_of[member] = subgroup;
    }
  }
  return count;
}

template <class Real>
class TwoStageFold {
 public:
  TwoStageFold(const Launcher& launcher, const FoldJob<Real>& job, const Subgrouping<Real>& subgrouping)
      : launcher_(launcher),
        job_(job),
        subgrouping_(subgrouping),
        dim_(job.dim),
        first_stage_{
            .fusion = {subgrouping.within,
                       Fusion(subgrouping.within).info().weighs_members ? Weights::equal : Weights::det},
            .dim = job.dim,
            .members = job.members,
            .groups = {},
            .screen = job.screen,
            .partial = Fusion(subgrouping.within).info().inverts_members,
            .robust = job.robust || Fusion(subgrouping.within).info().is_robust},
        passes_loners_((job.robust || subgrouping.is_implied) && first_stage_.partial) {}

  void run() {
    const Index members = job_.groups.member_count;
    const Index* sender = subgrouping_.sender;
    Index* subgroup_of = launcher_.on_gpu()
                             ? launcher_.find_alike(job_.groups, {job_.groups.count}, {sender, sizeof(Index)})
                             : launcher_.workspace.scratch<Index>(members);
    count_ = launcher_.on_gpu() ? members : number_subgroups(job_.groups, sender, subgroup_of);
    if (passes_loners_ && !launcher_.on_gpu() && count_ == members) return launcher_.fold(job_);
    first_stage_.groups = sorted(subgroup_of, members, count_);

    FoldJob<Real> first_fold = first_stage_;
    first_fold.fused = {rows<double>(dim_), rows<Real>(dim_ * dim_), rows<Index>(), rows<Status>(), nullptr};
    first_fold.of_members.status = launcher_.workspace.scratch<Status>(members);
    launcher_.fold(first_fold);

    const kernels::Subgroups<Real> subgroups{first_fold.groups, first_fold.fused,
                                             first_fold.of_members.status, passes_loners_};
    std::optional<DriftingSubgroups<Real>> drifting;
    if (subgrouping_.scan)
      drifting.emplace(launcher_, job_, subgroups, *subgrouping_.scan, subgrouping_.of_all);
    const FoldJob<Real> fusing = second_stage(subgroups);
    launcher_.fold(fusing);
    if (job_.fused.count != nullptr) {
      launcher_.run<Real>(kernels::CountSubgroupMembers{fusing.groups, fusing.of_members.status,
                                                        first_fold.fused.count, job_.fused.count},
                          {job_.groups.count}, count_ / job_.groups.count + 1);
    }
    if (job_.loss != kernels::Loss::none) pull_back(fusing.out);
    launcher_.run<Real>(kernels::SpreadSubgroups<Real>{subgroups, fusing.of_members, job_.of_members,
                                                       fusing.out, job_.out, dim_},
                        {members}, 1);
    if (drifting && job_.loss != kernels::Loss::none)
      drifting->pull_back(fusing.out, subgrouping_.is_implied && job_.loss == kernels::Loss::disagreement,
                          subgrouping_.out);
  }

 private:
  /// Scratch with a row for each subgroup.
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

  [[nodiscard]] FoldJob<Real> second_stage(const kernels::Subgroups<Real>& subgroups) const {
    auto* group_of = rows<Index>();
    auto* sort_key = rows<Index>();
    launcher_.run<Real>(kernels::EnlistSubgroups<Real>{job_.groups, job_.members, subgroups, dim_,
                                                       first_stage_.partial, group_of, sort_key},
                        {count_}, dim_);
    FoldJob<Real> job = job_;
    job.members = {subgroups.fused.mean, subgroups.fused.cov, dim_, dim_ * dim_};
    // Subgroups without an estimate are sorted past the last group. Steps that take every row find NaN there.
    const Groups with_spares = sorted(sort_key, count_, job_.groups.count + 1);
    job.groups = {job_.groups.count,  count_, group_of, with_spares.order, with_spares.offsets,
                  job_.groups.largest};
    job.of_members = {rows<Status>(), rows_if_wanted(job_.of_members.weight),
                      rows_if_wanted(job_.of_members.nis), rows_if_wanted(job_.of_members.dof)};
    // A robust fold reads its members' statuses, and its own steps write none for those spare subgroups.
    if (job.robust) job.of_members.status = subgroups.fused.status;
    if (job_.loss != kernels::Loss::none)
      job.out = {rows_if_wanted(job_.out.value), rows<Real>(dim_), rows<Real>(dim_ * dim_), rows<Status>()};
    return job;
  }

  void pull_back(const kernels::GradientRows<Real>& at_subgroups) const {
    FoldJob<Real> job = first_stage_;
    job.loss = kernels::Loss::given;
    job.grad_fused_mean = {at_subgroups.grad_mean, dim_};
    job.grad_fused_cov = {at_subgroups.grad_cov, dim_ * dim_};
    job.out = job_.out;
    job.out.value = nullptr;
    launcher_.fold(job);
  }

  const Launcher& launcher_;
  const FoldJob<Real>& job_;
  const Subgrouping<Real>& subgrouping_;
  std::size_t dim_;
  FoldJob<Real> first_stage_;
  bool passes_loners_;
  Index count_ = 0;  // The number of subgroups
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
void Launcher::fold_within(const FoldJob<Real>& job, const Subgrouping<Real>& subgrouping) const {
  TwoStageFold<Real>(*this, job, subgrouping).run();
}

template void Launcher::fold_within(const FoldJob<double>&, const Subgrouping<double>&) const;
template void Launcher::fold_within(const FoldJob<float>&, const Subgrouping<float>&) const;

}  // namespace fusegrad::engine
