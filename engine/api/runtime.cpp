#include "fusegrad/runtime.hpp"

#include <algorithm>
#include <stdexcept>
#include <utility>

#include "engine/api/context_state.hpp"
#include "engine/api/cost_definition.hpp"
#include "engine/backends/cpu/instruction_sets.hpp"
#include "engine/execute/executor.hpp"
#include "engine/memory/variables.hpp"
#include "engine/plan/check.hpp"

namespace fusegrad {
namespace {

void check_one_each(std::string_view name, std::size_t size, Index count) {
  if (std::cmp_not_equal(size, count))
    engine::refuse(name, " has ", size, " entries, but there are ", count, " items");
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
  refuse_if_on_stream();
  const Index count = engine::checked_count(keys.sender.size());
  check_one_each("object", keys.object.size(), count);
  check_one_each("counter", keys.counter.size(), count);
  if (!keys.epoch.empty()) check_one_each("epoch", keys.epoch.size(), count);
  std::vector<Index> kept(count);
  if (count == 0) return kept;

  router().dispatch(&Routes::select, {}, {}, [&](const engine::Destination& destination) {
    engine::Workspace workspace(destination.backend.gpu());
    const Index kept_count = destination.backend.newest(
        {.count = count,
         .sender = workspace.input(keys.sender),
         .object = workspace.input(keys.object),
         .counter = workspace.input(keys.counter),
         .epoch = workspace.input(keys.epoch),
         .kept = static_cast<Index*>(workspace.output(kept.data(), sizeof(Index), {.count = count}))},
        workspace);
    workspace.send_back();
    workspace.finish();
    kept.resize(kept_count);
  });
  return kept;
}

void Runtime::refuse_if_on_stream() const {
  if (stream_) engine::refuse("a runtime on a stream takes device arrays; call its _into functions");
}

/// Several calls must be on one batch, and need no blocks.
void Runtime::execute(std::span<const engine::Call> calls) const {
  const bool timed = std::ranges::any_of(calls, engine::is_timed);
  const auto start = timed ? context_.now() : std::chrono::steady_clock::time_point();
  if (calls.size() == 1 && engine::needs_blocks(calls.front())) {
    if (!engine::run_pairs_at_once(router(), stream_, calls.front()))
      engine::run_in_blocks(router(), stream_, calls.front());
  } else {
    engine::execute(router(), stream_, calls);
  }
  if (!timed) return;
  const std::chrono::nanoseconds taken = context_.now() - start;
  for (const engine::Call& call : calls) {
    const std::optional<Cost>& cost = call.operation().cost;
    if (!cost) continue;
    for (const auto& wrapper : engine::CostDefinition::of(*cost).wrappers) {
      if (!wrapper.timer) continue;
      ++wrapper.timer->calls;
      wrapper.timer->estimates += call.count;
      wrapper.timer->nanoseconds += taken.count();
    }
  }
}

void Runtime::apply_into(const Operation& operation, const ArrayViews& arrays) const {
  Plan(operation).run_into(*this, arrays);
}

Results Runtime::apply(const Operation& operation, const ArrayViews& inputs,
                       const std::vector<std::string>& wrt) const {
  return Plan(operation).run(*this, inputs, wrt);
}

Results Runtime::resample(const Operation& track, const ArrayViews& inputs, double every) const {
  return Plan(track).resample(*this, inputs, every);
}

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
