/// The pipeline: check the arrays, put them where the back end can reach them, and run its jobs.
#include "fusegrad/runtime.hpp"

#include <stdexcept>

#include "engine/backends/cpu/instruction_sets.hpp"
#include "engine/router.hpp"
#include "engine/shapes.hpp"
#include "engine/workspace.hpp"

namespace fusegrad {
namespace {

using engine::Workspace;

template <class Real>
kernels::EstimateRows<Real> place(Workspace& workspace, const Estimates<Real>& estimates) {
  const std::size_t dim = estimates.dim;
  return {.mean = workspace.input(estimates.mean),
          .cov = workspace.input(estimates.cov),
          .mean_stride = dim,
          .cov_stride = dim * dim};
}

/// The caller's targets, checked, with the cost's defaults for what was left out.
template <class Real>
class CompleteTargets {
 public:
  CompleteTargets(const Targets<Real>& given, const Cost& cost, std::size_t dim, Index count)
      : given_(given) {
    const bool indexed = !given.index.empty();
    if (indexed) engine::check_one_each("the targets' index", given.index.size(), count);
    const Index needed = indexed ? engine::count_numbered("the targets' index", given.index) : count;
    if (given.mean.empty()) {
      default_mean_.resize(dim);
    } else {
      mean_stride_ = engine::target_stride("the targets' mean", given.mean.size(), dim, needed, indexed);
    }
    if (given.cov.empty()) {
      default_cov_.resize(dim * dim);
      for (std::size_t i = 0; i < dim; ++i) {
        default_cov_[i * dim + i] = static_cast<Real>(cost.info().default_target_variance);
      }
    } else {
      cov_stride_ = engine::target_stride("the targets' cov", given.cov.size(), dim * dim, needed, indexed);
    }
  }

  kernels::EstimateRows<Real> place(Workspace& workspace) const {
    return {.mean = workspace.input<double>(given_.mean.empty() ? default_mean_ : given_.mean),
            .cov = workspace.input<Real>(given_.cov.empty() ? default_cov_ : given_.cov),
            .mean_stride = mean_stride_,
            .cov_stride = cov_stride_};
  }

 private:
  Targets<Real> given_;
  std::vector<double> default_mean_;
  std::vector<Real> default_cov_;
  std::size_t mean_stride_ = 0;
  std::size_t cov_stride_ = 0;
};

}  // namespace

Runtime::Runtime(const RuntimeOptions& options) : router_(std::make_shared<engine::Router>(options)) {}

std::vector<Index> Runtime::newest(const Keys& keys) const {
  const Index count = engine::checked_count(keys.sender.size());
  engine::check_one_each("object", keys.object.size(), count);
  engine::check_one_each("counter", keys.counter.size(), count);
  if (!keys.epoch.empty()) engine::check_one_each("epoch", keys.epoch.size(), count);
  std::vector<Index> kept(count);
  if (count == 0) return kept;

  const engine::Backend& backend = router_->usual();
  Workspace workspace(backend);
  const Index kept_count = backend.newest({.count = count,
                                           .sender = workspace.input(keys.sender),
                                           .object = workspace.input(keys.object),
                                           .counter = workspace.input(keys.counter),
                                           .epoch = workspace.input(keys.epoch),
                                           .kept = workspace.output(kept)});
  workspace.finish();
  kept.resize(kept_count);
  return kept;
}

template <FloatingPoint Real>
void Runtime::fuse(Rule rule, const Estimates<Real>& estimates, std::span<const Index> group,
                   Fused<Real>& out) const {
  if (static_cast<std::size_t>(rule) >= rules().size()) throw std::invalid_argument("not a fusegrad::Rule");
  const Index count = engine::count_estimates(estimates.dim, estimates.mean.size(), estimates.cov.size());
  engine::check_one_each("group", group.size(), count);
  const Index group_count = engine::count_numbered("group", group);
  const std::size_t dim = estimates.dim;
  out.mean.resize(group_count * dim);
  out.cov.resize(group_count * dim * dim);
  out.count.resize(group_count);
  out.status.resize(group_count);
  out.member_status.resize(count);
  if (count == 0) return;

  const engine::Backend& backend = router_->for_batch(estimates.dim, count);
  Workspace workspace(backend);
  const kernels::Groups groups{.count = group_count,
                               .member_count = count,
                               .group_of = workspace.input(group),
                               .order = workspace.scratch<Index>(count),
                               .offsets = workspace.scratch<Index>(group_count + 1)};
  backend.group(groups);
  backend.fuse(kernels::FuseJob<Real>{.rule = rule,
                                      .dim = estimates.dim,
                                      .members = place(workspace, estimates),
                                      .groups = groups,
                                      .mean = workspace.output(out.mean),
                                      .cov = workspace.output(out.cov),
                                      .count = workspace.output(out.count),
                                      .status = workspace.output(out.status),
                                      .member_status = workspace.output(out.member_status)});
  workspace.finish();
}

template <FloatingPoint Real>
void Runtime::gradients(const Cost& cost, const Estimates<Real>& estimates, const Targets<Real>& targets,
                        Gradients<Real>& out) const {
  const Index count = engine::count_estimates(estimates.dim, estimates.mean.size(), estimates.cov.size());
  const CompleteTargets<Real> complete(targets, cost, estimates.dim, count);
  out.cost.resize(count);
  out.grad_mean.resize(estimates.mean.size());
  out.grad_cov.resize(estimates.cov.size());
  out.status.resize(count);
  if (count == 0) return;

  const engine::Backend& backend = router_->for_batch(estimates.dim, count);
  Workspace workspace(backend);
  backend.evaluate(kernels::CostJob<Real>{.cost = cost.index(),
                                          .dim = estimates.dim,
                                          .count = count,
                                          .estimates = place(workspace, estimates),
                                          .targets = complete.place(workspace),
                                          .target_index = workspace.input(targets.index),
                                          .value = workspace.output(out.cost),
                                          .grad_mean = workspace.output(out.grad_mean),
                                          .grad_cov = workspace.output(out.grad_cov),
                                          .status = workspace.output(out.status)});
  workspace.finish();
}

template void Runtime::fuse(Rule, const Estimates<double>&, std::span<const Index>, Fused<double>&) const;
template void Runtime::fuse(Rule, const Estimates<float>&, std::span<const Index>, Fused<float>&) const;
template void Runtime::gradients(const Cost&, const Estimates<double>&, const Targets<double>&,
                                 Gradients<double>&) const;
template void Runtime::gradients(const Cost&, const Estimates<float>&, const Targets<float>&,
                                 Gradients<float>&) const;

std::vector<BackendInfo> Runtime::backends() {
  std::vector<BackendInfo> found;
  for (const char* name : {"cpu", "cuda", "reference"}) {
    try {
      found.push_back(
          {.name = name, .available = true, .detail = engine::Router({.backend = name}).usual().describe()});
    } catch (const std::runtime_error& error) {
      found.push_back({.name = name, .available = false, .detail = error.what()});
    }
  }
  return found;
}

std::vector<std::string> Runtime::instruction_sets() {
  std::vector<std::string> names;
  for (const engine::InstructionSet& set : engine::usable_instruction_sets()) names.emplace_back(set.name);
  return names;
}

}  // namespace fusegrad
