/// The pipeline: check the arrays, put them where the back end can reach them, and run its jobs.
#include "fusegrad/runtime.hpp"

#include <stdexcept>

#include "engine/backends/cpu/instruction_sets.hpp"
#include "engine/call.hpp"
#include "engine/router.hpp"
#include "engine/shapes.hpp"
#include "engine/workspace.hpp"

namespace fusegrad {

using engine::Call;
using engine::Workspace;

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
void Runtime::fuse(const Fusion& fusion, const Estimates<Real>& estimates, std::span<const Index> group,
                   Fused<Real>& out, const Sensors& sensors) const {
  Call<Real> call(*router_, estimates, sensors);
  const std::size_t groups = call.check_groups(fusion, group);
  out.mean.resize(groups * call.dim());
  out.cov.resize(groups * call.dim() * call.dim());
  out.count.resize(groups);
  out.status.resize(groups);
  out.member_status.resize(call.count());
  out.weight.resize(fusion.rule == Rule::intersection ? call.count() : 0);
  if (call.count() == 0) return;

  Workspace& workspace = call.workspace();
  call.fuse(fusion, group,
            {.mean = workspace.output(out.mean),
             .cov = workspace.output(out.cov),
             .count = workspace.output(out.count),
             .status = workspace.output(out.status),
             .member_status = workspace.output(out.member_status),
             .weight = workspace.output(out.weight),
             .remainder = nullptr});
  workspace.finish();
}

template <FloatingPoint Real>
void Runtime::gradients(const Cost& cost, const Estimates<Real>& estimates, const Targets<Real>& targets,
                        Gradients<Real>& out, const Sensors& sensors) const {
  if (cost.info().of_group) {
    throw std::invalid_argument(std::string(cost.info().name) +
                                " is the cost of a group; call gradients_through");
  }
  Call<Real> call(*router_, estimates, sensors);
  const engine::CompleteTargets<Real> complete(targets, cost, call.dim(), call.count());
  const auto results = call.results(out, true);
  if (call.count() == 0) return;

  call.evaluate(cost, complete, results);
  call.workspace().finish();
}

template <FloatingPoint Real>
void Runtime::gradients_through(const Cost& cost, const Fusion& fusion, const Estimates<Real>& estimates,
                                std::span<const Index> group, const Targets<Real>& targets,
                                Gradients<Real>& out, const Sensors& sensors) const {
  const bool disagreement = cost.info().of_group;
  if (disagreement && fusion.rule != Rule::information) {
    throw std::invalid_argument(std::string(cost.info().name) +
                                " goes through information, and no other rule");
  }
  Call<Real> call(*router_, estimates, sensors);
  const engine::CompleteTargets<Real> complete(targets, cost, call.dim(), call.check_groups(fusion, group));
  const auto results = call.results(out, true);
  if (call.count() == 0) return;

  const auto fused = call.fuse(fusion, group);
  call.pull_back({fused, disagreement,
                  disagreement ? kernels::Adjoints<Real>{} : call.evaluate(cost, complete, fused), results});
  call.workspace().finish();
}

template <FloatingPoint Real>
void Runtime::pull_back(const Fusion& fusion, const Estimates<Real>& estimates, std::span<const Index> group,
                        const FusedGradients<Real>& fused_gradients, Gradients<Real>& out,
                        const Sensors& sensors) const {
  Call<Real> call(*router_, estimates, sensors);
  const std::size_t groups = call.check_groups(fusion, group);
  engine::check_size("grad_mean", fused_gradients.grad_mean.size(), groups * call.dim());
  engine::check_size("grad_cov", fused_gradients.grad_cov.size(), groups * call.dim() * call.dim());
  const auto results = call.results(out, false);
  if (call.count() == 0) return;

  const kernels::Adjoints<Real> adjoints{.value = nullptr,
                                         .grad_mean = call.workspace().input(fused_gradients.grad_mean),
                                         .grad_cov = call.workspace().input(fused_gradients.grad_cov),
                                         .status = nullptr};
  call.pull_back({call.fuse(fusion, group), false, adjoints, results});
  call.workspace().finish();
}

template void Runtime::fuse(const Fusion&, const Estimates<double>&, std::span<const Index>, Fused<double>&,
                            const Sensors&) const;
template void Runtime::gradients(const Cost&, const Estimates<double>&, const Targets<double>&,
                                 Gradients<double>&, const Sensors&) const;
template void Runtime::gradients_through(const Cost&, const Fusion&, const Estimates<double>&,
                                         std::span<const Index>, const Targets<double>&, Gradients<double>&,
                                         const Sensors&) const;
template void Runtime::pull_back(const Fusion&, const Estimates<double>&, std::span<const Index>,
                                 const FusedGradients<double>&, Gradients<double>&, const Sensors&) const;

template void Runtime::fuse(const Fusion&, const Estimates<float>&, std::span<const Index>, Fused<float>&,
                            const Sensors&) const;
template void Runtime::gradients(const Cost&, const Estimates<float>&, const Targets<float>&,
                                 Gradients<float>&, const Sensors&) const;
template void Runtime::gradients_through(const Cost&, const Fusion&, const Estimates<float>&,
                                         std::span<const Index>, const Targets<float>&, Gradients<float>&,
                                         const Sensors&) const;
template void Runtime::pull_back(const Fusion&, const Estimates<float>&, std::span<const Index>,
                                 const FusedGradients<float>&, Gradients<float>&, const Sensors&) const;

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
