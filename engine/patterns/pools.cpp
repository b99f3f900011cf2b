/// A fold in two stages: each sender's members of a group become one estimate, and then those are fused.
#include "engine/patterns/patterns.hpp"

namespace fusegrad::engine {
namespace {

template <class Real>
class PooledFold {
 public:
  PooledFold(const Launcher& launcher, const FoldJob<Real>& job, Rule within, const Index* sender)
      : launcher_(launcher),
        job_(job),
        count_(job.groups.member_count),
        dim_(job.dim),
        first_stage_{.fusion = {within, Fusion(within).info().weighs_members ? Weights::equal : Weights::det},
                     .dim = job.dim,
                     .members = job.members,
                     .groups = find_pools(sender),
                     .screen = job.screen,
                     .partial = Fusion(within).info().inverts_members} {}

  void run() {
    FoldJob<Real> pooling = first_stage_;
    pooling.fused = {rows<double>(dim_), rows<Real>(dim_ * dim_), rows<Index>(), rows<Status>(), nullptr};
    pooling.of_members.status = rows<Status>();
    launcher_.fold(pooling);

    const FoldJob<Real> fusing = second_stage(pooling.fused);
    launcher_.fold(fusing);
    if (job_.fused.count != nullptr) {
      launcher_.run<Real>(kernels::CountPooled{fusing.groups, fusing.of_members.status, pooling.fused.count,
                                               job_.fused.count},
                          {job_.groups.count}, count_ / job_.groups.count + 1);
    }
    if (job_.loss != kernels::Loss::none) pull_back(fusing.out);
    launcher_.run<Real>(
        kernels::SpreadPools<Real>{pooling.groups.group_of, pooling.fused.count, pooling.of_members.status,
                                   fusing.of_members, job_.of_members, fusing.out, job_.out, dim_},
        {count_}, 1);
  }

 private:
  /// Scratch with a row for each member, or pool.
  template <class T>
  [[nodiscard]] T* rows(std::size_t row_size = 1) const {
    return launcher_.workspace.scratch<T>(count_ * row_size);
  }

  template <class T>
  [[nodiscard]] T* rows_if_wanted(const T* of_members) const {
    return of_members != nullptr ? rows<T>() : nullptr;
  }

  [[nodiscard]] Groups sorted(const Index* group_of, Index groups) const {
    return launcher_.backend.group({{group_of, static_cast<std::size_t>(count_)}, groups},
                                   launcher_.workspace);
  }

  [[nodiscard]] Groups find_pools(const Index* sender) const {
    return sorted(launcher_.find_alike(job_.groups, {sender, sizeof(Index)}), count_);
  }

  [[nodiscard]] FoldJob<Real> second_stage(const kernels::FusedRows<Real>& pools) const {
    auto* group_of = rows<Index>();
    launcher_.run<Real>(kernels::EnlistPools<Real>{job_.groups, pools, dim_, first_stage_.partial, group_of},
                        {count_}, dim_);
    FoldJob<Real> job = job_;
    job.members = {pools.mean, pools.cov, dim_, dim_ * dim_};
    // The pools without an estimate are sorted past the last group. Steps that take every row find NaN there.
    const Groups with_spares = sorted(group_of, job_.groups.count + 1);
    job.groups.order = with_spares.order;
    job.groups.offsets = with_spares.offsets;
    job.of_members = {rows<Status>(), rows_if_wanted(job_.of_members.weight),
                      rows_if_wanted(job_.of_members.nis), rows_if_wanted(job_.of_members.freedom)};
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
  Index count_;
  std::size_t dim_;
  FoldJob<Real> first_stage_;
};

}  // namespace

const Index* Launcher::find_alike(const Groups& groups, kernels::WordRows key, kernels::WordRows more) const {
  const std::size_t count = groups.member_count;
  auto* first = workspace.scratch<Index>(count);
  run<double>(kernels::FindAlike{groups, {key, more}, workspace.scratch<Index>(2 * count), first},
              {groups.count}, (count / groups.count + 1) * (key.row_bytes + more.row_bytes) / sizeof(Index));
  return first;
}

template <class Real>
void Launcher::fold_within(const FoldJob<Real>& job, Rule within, const Index* sender) const {
  PooledFold<Real>(*this, job, within, sender).run();
}

template void Launcher::fold_within(const FoldJob<double>&, Rule, const Index*) const;
template void Launcher::fold_within(const FoldJob<float>&, Rule, const Index*) const;

}  // namespace fusegrad::engine
