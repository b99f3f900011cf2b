/// Sends calls to a back end, in chunks whose arrays its kernels can read.
#include <algorithm>
#include <cstring>

#include "engine/api/cost_definition.hpp"
#include "engine/execute/executor.hpp"
#include "kernels/cuda/tuning.hpp"

namespace fusegrad::engine {
namespace {

/// How many passes a call makes over each estimate, where `kl` makes one.
double passes_of(const Call& call) {
  using kernels::tuning::kIterativeWork;
  const Operation& settings = call.operation();
  // `auto` leaves these to the CPU: a track has few threads on a GPU, and a small expression takes seconds to
  // compile.
  if (call.declaration->pattern == kernels::Pattern::scan) return 0;
  if (settings.cost && CostDefinition::of(*settings.cost).program &&
      call.sizes.d() <= kernels::tuning::kMostCompiledDim)
    return 0;
  if (settings.fusion)
    return (settings.fusion->max_dim() < kMaxDim ? kIterativeWork : 0.5) + (call.pulls_back() ? 2 : 0);
  return settings.cost && CostDefinition::of(*settings.cost).iterates() ? kIterativeWork : 1;
}

Call packed(Call call, Workspace& memory) {
  for (Argument& array : std::span(call.values).first(2)) {
    if (array.stride == 0) continue;
    auto* copy = memory.scratch<std::byte>(array.rows * array.row_bytes);
    for (std::size_t row = 0, step = array.step_bytes(); row < array.rows; ++row)
      std::memcpy(copy + row * array.row_bytes, array.data + row * step, array.row_bytes);
    array.data = copy;
    array.stride = 0;
  }
  return call;
}

void run_in_chunks(const Destination& destination, const Workload& batch, std::span<const Call> calls) {
  in_chunks(destination, batch, [&destination, &calls](Workspace& workspace, const Chunk& chunk) {
    for (const Call& call : calls) run_chunk({destination.backend, workspace}, call, chunk);
  });
}

void run_packed(const Destination& destination, const Workload& batch, const Call& with_gaps) {
  const Arena::Scope scope;
  Workspace memory(scope);
  const Call call = packed(with_gaps, memory);
  run_in_chunks(destination, batch, {&call, 1});
}

}  // namespace

Load load_of(std::span<const Call> calls) {
  Load load{.count = calls.front().count};
  for (const Call& call : calls) {
    load.dim = std::max({load.dim, call.sizes.d(), call.sizes.k()});
    load.passes += passes_of(call);
    const Operation& settings = call.operation();
    if (settings.fusion &&
        (settings.fusion->max_dim() < kMaxDim || settings.sensors.gate > 0 || settings.pools_senders()))
      load.whole_groups = call.grouping.count;
  }
  return load;
}

bool must_pack(const Call& call, const Backend& backend) {
  if (call.values[0].stride == 0 && call.values[1].stride == 0) return false;
  if (backend.gpu() != nullptr || backend.is_reference() || call.step->space.orientation()) return true;
  if (call.declaration->tracks()) return call.precision == Precision::f32;
  if (!call.operation().fusion) return false;
  const Declaration& declared = *call.declaration;
  return !call.step->space.angles().empty() || call.has(declared.sender_port) ||
         call.has(declared.drift_port) || call.has(declared.dof_port);
}

void execute_on(const Launcher& launcher, const Call& call, const std::optional<Groups>& groups) {
  if (call.count == 0) return;
  const Chunk all{
      .members = {0, call.count},
      .group_rows = {0, call.grouping.count},
      .groups = groups ? *groups : groups_from(call.grouping, launcher.backend, launcher.workspace)};
  run_chunk(launcher, call, all);
}

void execute(Router& router, const std::optional<Stream>& stream, std::span<const Call> calls) {
  if (calls.empty()) return;
  const Call& first = calls.front();
  const std::size_t dim = std::max(first.given_dim, first.sizes.k());
  const std::size_t real_bytes = first.precision == Precision::f64 ? sizeof(double) : sizeof(float);
  const Workload batch{first.count, dim * (sizeof(double) + dim * real_bytes), first.grouping};
  const Load load =
      batch.count * batch.bytes_each < kernels::tuning::kLeastTripBytes ? Load() : load_of(calls);
  const Family family = first.declaration->on_groups() ? &Routes::fuse : &Routes::cost;
  router.dispatch(family, load, stream, [&batch, &calls](const Destination& destination) {
    must_pack(calls.front(), destination.backend) ? run_packed(destination, batch, calls.front())
                                                  : run_in_chunks(destination, batch, calls);
  });
}

}  // namespace fusegrad::engine
