/// The pipeline: check the arrays, pick a back end, and run its jobs on each chunk.
#include "fusegrad/runtime.hpp"

#include <algorithm>
#include <stdexcept>

#include "engine/backends/cpu/instruction_sets.hpp"
#include "engine/call.hpp"
#include "engine/context_state.hpp"
#include "engine/variables.hpp"
#include "kernels/cuda/tuning.hpp"

namespace fusegrad {
namespace {

using engine::Call;
using engine::CheckedTargets;
using engine::Recipe;
using engine::Sizes;

double passes_of(const Cost& cost) {
  return Recipe::of(cost).iterates() ? kernels::tuning::kIterativeWork : 1;
}
double passes_of(const Fusion& fusion) {
  return fusion.max_dim() < kMaxDim ? kernels::tuning::kIterativeWork : 0.5;
}

/// Calls `stages(call)` on each chunk.
template <class Real, class Stages>
void run_stages(engine::Router& router, const std::optional<Stream>& stream, const Estimates<Real>& estimates,
                const Grouping& grouping, const engine::Load& load, const Stages& stages) {
  const std::size_t dim = estimates.dim;
  const engine::Batch batch{load.count, dim * (sizeof(double) + dim * sizeof(Real)), grouping};
  router.dispatch(
      grouping.group.empty() ? &Routes::cost : &Routes::fuse, load, stream, [&](const engine::Site& site) {
        engine::in_chunks(site, batch, [&](engine::Workspace& workspace, const engine::Chunk& chunk) {
          Call<Real> call(site.backend, workspace, chunk, estimates);
          stages(call);
        });
      });
}

/// Calls `work`, and adds it to the timers of the calls' costs.
template <class Real, class Work>
void with_timers(const Context& context, std::span<const CostCall<Real>> calls, Index count,
                 const Work& work) {
  if (std::ranges::none_of(calls, &Cost::is_wrapped, &CostCall<Real>::cost)) return work();
  const auto start = context.now();
  work();
  const std::chrono::nanoseconds taken = context.now() - start;
  for (const CostCall<Real>& call : calls) {
    for (const Recipe::Wrapper& wrapper : Recipe::of(call.cost).wrappers) {
      if (!wrapper.timer) continue;
      ++wrapper.timer->calls;
      wrapper.timer->estimates += count;
      wrapper.timer->nanoseconds += taken.count();
    }
  }
}

void refuse_if_on(const std::optional<Stream>& stream) {
  if (stream)
    throw std::invalid_argument("a runtime on a stream takes device arrays; call its _into functions");
}

template <class Real>
Gradients<Real> sized_gradients(const Sizes& sizes, bool with_cost) {
  const std::size_t rows = sizes.count;
  return {std::vector<Real>(with_cost ? rows : 0), std::vector<Real>(rows * sizes.dim),
          std::vector<Real>(rows * sizes.dim * sizes.dim), std::vector<Status>(rows)};
}

}  // namespace

Runtime::Runtime() : Runtime(is_initialized() ? default_context() : Context()) {}

Runtime::Runtime(Context context)
    : context_(std::move(context)), variables_(std::make_shared<engine::Variables>()) {}

Runtime::Runtime(const RuntimeOptions& options) : Runtime(Context(options)) {
  const Routes routes = context_.routes();
  for (const std::string& name : {routes.select, routes.fuse, routes.cost})
    router().backend(name, routes.threads);
}

engine::Router& Runtime::router() const { return context_.state_->router; }

Runtime Runtime::on(const Stream& stream) const {
  Runtime copy = *this;
  copy.stream_ = stream;
  return copy;
}

std::vector<Index> Runtime::newest(const Keys& keys) const {
  refuse_if_on(stream_);
  const Index count = engine::checked_count(keys.sender.size());
  engine::check_one_each("object", keys.object.size(), count);
  engine::check_one_each("counter", keys.counter.size(), count);
  if (!keys.epoch.empty()) engine::check_one_each("epoch", keys.epoch.size(), count);
  std::vector<Index> kept(count);
  if (count == 0) return kept;

  router().dispatch(&Routes::select, {}, {}, [&](const engine::Site& site) {
    engine::Workspace workspace(site.backend.gpu());
    const Index kept_count = site.backend.newest({.count = count,
                                                  .sender = workspace.input(keys.sender),
                                                  .object = workspace.input(keys.object),
                                                  .counter = workspace.input(keys.counter),
                                                  .epoch = workspace.input(keys.epoch),
                                                  .kept = workspace.output<Index>(kept, 1, {.count = count})},
                                                 workspace);
    workspace.send_back();
    workspace.finish();
    kept.resize(kept_count);
  });
  return kept;
}

template <class Real>
void Runtime::fuse_into(const Fusion& fusion, const Estimates<Real>& estimates, const Grouping& grouping,
                        const FusedSpans<Real>& out, const Sensors& sensors) const {
  const Sizes sizes(estimates, sensors);
  const Grouping groups = sizes.check(fusion, grouping, stream_.has_value());
  sizes.check(out, groups.count, fusion);
  run_stages(router(), stream_, estimates, groups, {sizes.dim, sizes.count, passes_of(fusion)},
             [&](Call<Real>& chunk) {
               chunk.sense(sensors);
               chunk.fuse(fusion, out);
             });
}

template <class Real>
void Runtime::gradients_into(const Estimates<Real>& estimates,
                             const std::vector<CostCall<Real>>& calls) const {
  engine::Load load;
  std::vector<CheckedTargets<Real>> targets;
  for (const CostCall<Real>& call : calls) {
    if (call.cost.info().of_group) {
      throw std::invalid_argument(std::string(call.cost.info().name) +
                                  " is the cost of a group; call gradients_through");
    }
    const Sizes sizes(estimates, call.sensors);
    sizes.check(call.cost);
    sizes.check(call.out, true);
    targets.emplace_back(call.targets, sizes.dim, sizes.count, stream_.has_value());
    load = {std::max(load.dim, sizes.dim), sizes.count, load.passes + passes_of(call.cost)};
  }
  with_timers<Real>(context_, calls, load.count, [&] {
    run_stages(router(), stream_, estimates, {}, load, [&](Call<Real>& chunk) {
      for (std::size_t k = 0; k < calls.size(); ++k) {
        chunk.sense(calls[k].sensors);
        const auto results = chunk.results(calls[k].out);
        chunk.evaluate(calls[k].cost, targets[k], results);
        chunk.apply_wrappers(calls[k].cost, results);
      }
    });
  });
}

template <class Real>
void Runtime::gradients_through_into(const Fusion& fusion, const Estimates<Real>& estimates,
                                     const Grouping& grouping, const CostCall<Real>& call) const {
  const bool disagreement = call.cost.info().of_group;
  if (disagreement && fusion.rule != Rule::information) {
    throw std::invalid_argument(std::string(call.cost.info().name) +
                                " goes through information, and no other rule");
  }
  const Sizes sizes(estimates, call.sensors);
  const Grouping groups = sizes.check(fusion, grouping, stream_.has_value());
  sizes.check(call.cost);
  sizes.check(call.out, true);
  const CheckedTargets<Real> targets(call.targets, sizes.dim, groups.count, stream_.has_value());
  with_timers<Real>(context_, {&call, 1}, sizes.count, [&] {
    run_stages(router(), stream_, estimates, groups, {sizes.dim, sizes.count, 2 + passes_of(fusion)},
               [&](Call<Real>& chunk) {
                 chunk.sense(call.sensors);
                 const auto results = chunk.results(call.out);
                 const auto fused = chunk.fuse(fusion);
                 chunk.pull_back(
                     {fused, disagreement,
                      disagreement ? kernels::Adjoints<Real>{} : chunk.evaluate(call.cost, targets, fused),
                      results});
                 chunk.apply_wrappers(call.cost, results);
               });
  });
}

template <class Real>
void Runtime::pull_back_into(const Fusion& fusion, const Estimates<Real>& estimates, const Grouping& grouping,
                             const FusedGradients<Real>& fused_gradients, const GradientSpans<Real>& out,
                             const Sensors& sensors) const {
  const Sizes sizes(estimates, sensors);
  const Grouping groups = sizes.check(fusion, grouping, stream_.has_value());
  const std::size_t axes = static_cast<std::size_t>(groups.count) * sizes.dim;
  engine::check_size("grad_mean", fused_gradients.grad_mean.size(), axes);
  engine::check_size("grad_cov", fused_gradients.grad_cov.size(), axes * sizes.dim);
  sizes.check(out, false);
  run_stages(
      router(), stream_, estimates, groups, {sizes.dim, sizes.count, 2 + passes_of(fusion)},
      [&](Call<Real>& chunk) {
        chunk.sense(sensors);
        chunk.pull_back({chunk.fuse(fusion), false, chunk.adjoints(fused_gradients), chunk.results(out)});
      });
}

template <class Real>
Fused<Real> Runtime::fuse(const Fusion& fusion, const Estimates<Real>& estimates,
                          std::span<const Index> group, const Sensors& sensors) const {
  refuse_if_on(stream_);
  const Sizes sizes(estimates, sensors);
  const std::size_t groups = sizes.check(fusion, {group}, false).count;
  Fused<Real> out{std::vector<double>(groups * sizes.dim),
                  std::vector<Real>(groups * sizes.dim * sizes.dim),
                  std::vector<Index>(groups),
                  std::vector<Status>(groups),
                  std::vector<Status>(sizes.count),
                  std::vector<double>(fusion.rule == Rule::intersection ? sizes.count : 0)};
  fuse_into(fusion, estimates, {group}, out.spans(), sensors);
  return out;
}

template <class Real>
Gradients<Real> Runtime::gradients(const Cost& cost, const Estimates<Real>& estimates,
                                   const Targets<Real>& targets, const Sensors& sensors) const {
  refuse_if_on(stream_);
  auto out = sized_gradients<Real>({estimates, sensors}, true);
  gradients_into(estimates, {{cost, targets, out.spans(), sensors}});
  return out;
}

template <class Real>
Gradients<Real> Runtime::gradients_through(const Cost& cost, const Fusion& fusion,
                                           const Estimates<Real>& estimates, std::span<const Index> group,
                                           const Targets<Real>& targets, const Sensors& sensors) const {
  refuse_if_on(stream_);
  auto out = sized_gradients<Real>({estimates, sensors}, true);
  gradients_through_into(fusion, estimates, {group}, {cost, targets, out.spans(), sensors});
  return out;
}

template <class Real>
Gradients<Real> Runtime::pull_back(const Fusion& fusion, const Estimates<Real>& estimates,
                                   std::span<const Index> group, const FusedGradients<Real>& fused_gradients,
                                   const Sensors& sensors) const {
  refuse_if_on(stream_);
  auto out = sized_gradients<Real>({estimates, sensors}, false);
  pull_back_into(fusion, estimates, {group}, fused_gradients, out.spans(), sensors);
  return out;
}

// NOLINTBEGIN(bugprone-macro-parentheses): `Real` is a type.
#define FUSEGRAD_INSTANTIATE(Real)                                                                           \
  template Fused<Real> Runtime::fuse(const Fusion&, const Estimates<Real>&, std::span<const Index>,          \
                                     const Sensors&) const;                                                  \
  template Gradients<Real> Runtime::gradients(const Cost&, const Estimates<Real>&, const Targets<Real>&,     \
                                              const Sensors&) const;                                         \
  template Gradients<Real> Runtime::gradients_through(const Cost&, const Fusion&, const Estimates<Real>&,    \
                                                      std::span<const Index>, const Targets<Real>&,          \
                                                      const Sensors&) const;                                 \
  template Gradients<Real> Runtime::pull_back(const Fusion&, const Estimates<Real>&, std::span<const Index>, \
                                              const FusedGradients<Real>&, const Sensors&) const;            \
  template void Runtime::fuse_into(const Fusion&, const Estimates<Real>&, const Grouping&,                   \
                                   const FusedSpans<Real>&, const Sensors&) const;                           \
  template void Runtime::gradients_into(const Estimates<Real>&, const std::vector<CostCall<Real>>&) const;   \
  template void Runtime::gradients_through_into(const Fusion&, const Estimates<Real>&, const Grouping&,      \
                                                const CostCall<Real>&) const;                                \
  template void Runtime::pull_back_into(const Fusion&, const Estimates<Real>&, const Grouping&,              \
                                        const FusedGradients<Real>&, const GradientSpans<Real>&,             \
                                        const Sensors&) const;
// NOLINTEND(bugprone-macro-parentheses)

FUSEGRAD_INSTANTIATE(double)
FUSEGRAD_INSTANTIATE(float)

std::vector<BackendInfo> Runtime::backends() {
  std::vector<BackendInfo> found;
  for (const char* name : {"cpu", "cuda", "reference"}) {
    try {
      found.push_back(
          {.name = name, .available = true, .detail = Runtime(Context()).router().backend(name).describe()});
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
