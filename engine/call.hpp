#pragma once

#include <cstddef>
#include <span>
#include <stdexcept>
#include <string>

#include "engine/catalogue.hpp"
#include "engine/complete_targets.hpp"
#include "engine/router.hpp"
#include "engine/sensors.hpp"

namespace fusegrad::engine {

/// One call to the runtime. Its estimates go to a back end once, and what each stage makes stays there for
/// the next: group, fuse, evaluate, pull back.
template <class Real>
class Call {
 public:
  Call(Router& router, const Estimates<Real>& estimates, const Sensors& sensors)
      : estimates_(estimates, sensors),
        backend_(router.for_batch(estimates_.dim(), count())),
        workspace_(backend_) {}

  [[nodiscard]] Index count() const { return estimates_.count(); }
  [[nodiscard]] std::size_t dim() const { return estimates_.dim(); }
  Workspace& workspace() { return workspace_; }

  /// Returns the number of groups. It must come before `fuse`.
  Index check_groups(const Fusion& fusion, std::span<const Index> group) {
    fusion.check();
    if (estimates_.dim() > fusion.max_dim()) {
      throw std::invalid_argument("optimal weights stop at d = " + std::to_string(fusion.max_dim()) +
                                  "; use equal weights");
    }
    check_one_each("group", group.size(), count());
    group_count_ = count_numbered("group", group);
    return group_count_;
  }

  /// Sizes `out` for one row of each estimate.
  kernels::GradientRows<Real> results(Gradients<Real>& out, bool with_cost) {
    out.cost.resize(with_cost ? count() : 0);
    out.grad_mean.resize(count() * dim());
    out.grad_cov.resize(count() * dim() * dim());
    out.status.resize(count());
    return {.value = workspace_.output(out.cost),
            .grad_mean = workspace_.output(out.grad_mean),
            .grad_cov = workspace_.output(out.grad_cov),
            .status = workspace_.output(out.status)};
  }

  FuseJob<Real> fuse(const Fusion& fusion, std::span<const Index> group,
                     const kernels::FusedRows<Real>& out) {
    FuseJob<Real> job{.rule = fusion.rule,
                      .weights = fusion.weights,
                      .smoothing = fusion.smoothing,
                      .dim = estimates_.dim(),
                      .members = estimates_.place(workspace_),
                      .groups = {.count = group_count_,
                                 .member_count = count(),
                                 .group_of = workspace_.input(group),
                                 .order = workspace_.scratch<Index>(count()),
                                 .offsets = workspace_.scratch<Index>(group_count_ + 1)},
                      .screen = estimates_.screen(workspace_),
                      .fused = out,
                      .slack = nullptr,
                      .unwrapped = nullptr};
    if (job.optimal_weights()) job.slack = workspace_.scratch<double>(count());
    if (job.screen.is_angle != nullptr) job.unwrapped = workspace_.scratch<double>(count() * dim());
    backend_.group(job.groups);
    backend_.fuse(job);
    return job;
  }

  /// For a later stage only.
  FuseJob<Real> fuse(const Fusion& fusion, std::span<const Index> group) {
    return fuse(fusion, group,
                {.mean = workspace_.scratch<double>(group_count_ * dim()),
                 .cov = workspace_.scratch<Real>(group_count_ * dim() * dim()),
                 .count = workspace_.scratch<Index>(group_count_),
                 .status = workspace_.scratch<Status>(group_count_),
                 .member_status = workspace_.scratch<Status>(count()),
                 .weight = workspace_.scratch<double>(fusion.rule == Rule::intersection ? count() : 0),
                 .remainder = workspace_.scratch<double>(group_count_ * dim())});
  }

  /// The cost of each estimate.
  void evaluate(const Cost& cost, const CompleteTargets<Real>& targets,
                const kernels::GradientRows<Real>& out) {
    evaluate(cost, targets, count(), estimates_.place(workspace_), nullptr, estimates_.screen(workspace_),
             out);
  }

  /// The cost of each fused estimate. The gate has done its work in the groups.
  kernels::Adjoints<Real> evaluate(const Cost& cost, const CompleteTargets<Real>& targets,
                                   const FuseJob<Real>& job) {
    const kernels::GradientRows<Real> out{.value = workspace_.scratch<Real>(group_count_),
                                          .grad_mean = workspace_.scratch<Real>(group_count_ * dim()),
                                          .grad_cov = workspace_.scratch<Real>(group_count_ * dim() * dim()),
                                          .status = workspace_.scratch<Status>(group_count_)};
    evaluate(cost, targets, group_count_, {job.fused.mean, job.fused.cov, dim(), dim() * dim()},
             job.fused.remainder, {.is_angle = job.screen.is_angle, .gate = 0}, out);
    return {out.value, out.grad_mean, out.grad_cov, out.status};
  }

  void pull_back(const PullBackJob<Real>& job) { backend_.pull_back(job); }

 private:
  void evaluate(const Cost& cost, const CompleteTargets<Real>& targets, Index rows,
                const kernels::EstimateRows<Real>& estimates, const double* remainder,
                const kernels::Screen& screen, const kernels::GradientRows<Real>& out) {
    backend_.evaluate(CostJob<Real>{.cost = cost.index(),
                                    .parameter = cost.parameter(),
                                    .offset = offset_of(cost, estimates_.dim()),
                                    .dim = estimates_.dim(),
                                    .count = rows,
                                    .estimates = estimates,
                                    .remainder = remainder,
                                    .targets = targets.place(workspace_),
                                    .target_index = workspace_.input(targets.given().index),
                                    .target_cov_given = !targets.given().cov.empty(),
                                    .screen = screen,
                                    .out = out});
  }

  SensedEstimates<Real> estimates_;
  const Backend& backend_;
  Workspace workspace_;
  Index group_count_ = 0;
};

}  // namespace fusegrad::engine
