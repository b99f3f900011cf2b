#pragma once

#include <cstddef>
#include <vector>

#include "engine/backend.hpp"
#include "engine/shapes.hpp"

namespace fusegrad::engine {

/// The caller's targets for `count` estimates or groups.
template <class Real>
class CheckedTargets {
 public:
  /// An index on a GPU cannot be read, so it is trusted.
  CheckedTargets(const Targets<Real>& given, std::size_t dim, Index count, bool on_gpu)
      : given_(given), dim_(dim) {
    const bool indexed = !given.index.empty();
    needed_ = count;
    if (indexed) {
      check_one_each("the targets' index", given.index.size(), count);
      needed_ = on_gpu ? 1 : count_numbered("the targets' index", given.index);
    }
    if (!given.mean.empty())
      mean_stride_ = target_stride("the targets' mean", given.mean.size(), dim, needed_, indexed);
    if (!given.cov.empty())
      cov_stride_ = target_stride("the targets' cov", given.cov.size(), dim * dim, needed_, indexed);
  }

  /// The beginnings of a job for these consecutive rows. What the caller left out is null.
  CostJob<Real> place(Workspace& workspace, const Part& rows) const {
    CostJob<Real> job{};
    job.dim = static_cast<int>(dim_);
    job.count = rows.count;
    Part part = rows;
    if (!given_.index.empty() && workspace.stages() && needed_ > rows.count) {
      part.list = given_.index.data() + rows.first;  // Fewer bytes than the whole table
    } else if (!given_.index.empty()) {
      part = {.count = needed_};
      job.target_index = workspace.input(given_.index, 1, rows);
    }
    constexpr Part kShared{.count = 1};
    job.targets = {.mean = workspace.input(given_.mean, dim_, mean_stride_ > 0 ? part : kShared),
                   .cov = workspace.input(given_.cov, dim_ * dim_, cov_stride_ > 0 ? part : kShared),
                   .mean_stride = mean_stride_,
                   .cov_stride = cov_stride_};
    job.target_cov_given = !given_.cov.empty();
    return job;
  }

 private:
  Targets<Real> given_;
  std::size_t dim_;
  Index needed_;
  std::size_t mean_stride_ = 0;
  std::size_t cov_stride_ = 0;
};

/// Fills in t = 0 and T = `variance` × I where a job has none.
template <class Real>
void complete_targets(CostJob<Real>& job, double variance, Workspace& workspace) {
  const std::size_t dim = job.dim;
  if (job.targets.mean == nullptr) job.targets.mean = workspace.constant(std::vector<double>(dim));
  if (job.targets.cov != nullptr) return;
  std::vector<Real> cov(dim * dim);
  for (std::size_t i = 0; i < dim; ++i) cov[i * dim + i] = static_cast<Real>(variance);
  job.targets.cov = workspace.constant(cov);
}

}  // namespace fusegrad::engine
