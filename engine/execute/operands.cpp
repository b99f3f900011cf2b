#include <algorithm>
#include <array>
#include <utility>

#include "engine/execute/settings.hpp"
#include "engine/plan/check.hpp"
#include "kernels/ops/evaluate.hpp"

namespace fusegrad::engine {
namespace {

using kernels::Absent;

/// In either precision
constexpr std::array<double, 64> kZeros{};

[[gnu::noinline]] Operand upload_input(const Argument& input, const Part& rows, Workspace& workspace) {
  const auto upload = [&](const Part& part) {
    return const_cast<void*>(workspace.input(input.data, input.row_bytes, part));
  };
  if (input.shared) return {upload({.count = 1}), 0};
  if (input.index == nullptr) return {upload(rows), input.step()};
  // Fewer bytes than the whole table
  if (rows.list == nullptr && std::cmp_greater(input.rows, rows.count))
    return {upload({.count = rows.count, .list = input.index + rows.first}), input.row_size};
  return {upload({.count = static_cast<Index>(input.rows)}), input.row_size,
          static_cast<const Index*>(workspace.input(input.index, sizeof(Index), rows))};
}

Operand place_input(const Argument& input, const Part& rows, Workspace& workspace) {
  if (workspace.stages()) return upload_input(input, rows, workspace);
  return input.shared ? Operand{input.data, 0} : Operand{input.data, input.step(), input.index};
}

Operand place_result(const Argument& result, const Part& rows, Workspace& workspace) {
  return {workspace.output(result.data, result.row_bytes, rows), result.row_size};
}

Operand input_or_stand_in(const Call& call, std::size_t at, const Part& rows, Workspace& workspace) {
  const kernels::Port& port = call.ports()[at];
  if (port.form == kernels::Form::index)
    return {};  // Chunks and other ports have taken what they need of it.
  if (call.values[at].given) return place_input(call.values[at], rows, workspace);
  if (port.absent != Absent::zero && port.absent != Absent::identity) return {};
  return stand_in(call, port, type_of(port.form, call.precision), port.absent == Absent::zero ? 0 : 1,
                  workspace);
}

/// Whether the caller gave a gradient at any output.
bool has_loss(const Call& call) {
  return std::ranges::any_of(call.used_ports,
                             [&](std::size_t at) { return call.gradients[at].given && !call.is_input(at); });
}

template <class Real>
[[gnu::noinline]] Operand diagonal_of(Real entry, std::size_t size, std::size_t width, Workspace& workspace) {
  ScratchVector<Real> values(size);
  for (std::size_t at = 0; at < size; at += width > 1 ? width + 1 : 1) values[at] = entry;
  return {const_cast<Real*>(workspace.usual_constant(values)), 0};
}

}  // namespace

Operand stand_in(const Call& call, const kernels::Port& port, VarType type, double diagonal,
                 Workspace& workspace) {
  const std::size_t width = call.sizes[port.width];
  const std::size_t size = call.sizes[port.height] * width;
  if (diagonal == 0 && size <= kZeros.size() && workspace.queue() == nullptr)
    return {const_cast<double*>(kZeros.data()), 0};
  return type == VarType::f64 ? diagonal_of(diagonal, size, width, workspace)
                              : diagonal_of(static_cast<float>(diagonal), size, width, workspace);
}

bool fill_in_target_cov(const Call& call, MapJob& job, Workspace& workspace) {
  constexpr int kTargetCov = kernels::kPort<kernels::Evaluate<>, "target_cov">;
  if (job.values[kTargetCov].data != nullptr) return true;
  job.values[kTargetCov] =
      stand_in(call, call.ports()[kTargetCov], type_of(kernels::Form::symmetric, call.precision),
               call.cost().info().default_target_variance, workspace);
  return false;
}

MapJob place_operands(const Call& call, const Chunk& chunk, Workspace& workspace) {
  const auto rows_per = [&](kernels::Per per) -> Part {
    if (per == kernels::Per::other || per == kernels::Per::pair)
      return {0, static_cast<Index>(call.rows_per(per))};
    return per == kernels::Per::group ? chunk.group_rows : chunk.members;
  };
  const VarType real = type_of(kernels::Form::number, call.precision);

  MapJob job;
  job.sizes = call.sizes;
  job.pulls_back = call.pulls_back();
  for (const std::size_t at : call.used_ports) {
    const kernels::Port& port = call.ports()[at];
    const Argument& value = call.values[at];
    const Argument& gradient = call.gradients[at];
    const Part rows = rows_per(port.rows);
    if (call.is_input(at)) {
      job.values[at] = input_or_stand_in(call, at, rows, workspace);
      if (gradient.given) job.gradients[at] = place_result(gradient, rows, workspace);
      continue;
    }
    if (value.given) {
      job.values[at] = place_result(value, rows, workspace);
    } else if (port.form == kernels::Form::status) {
      job.values[at] = {workspace.scratch<Status>(rows.count), 1};
    }
    if (gradient.given) {
      job.gradients[at] = place_input(gradient, rows_per(port.gradient_rows), workspace);
    } else if (job.pulls_back && port.differentiable && !call.declaration->takes_cost) {
      job.gradients[at] =
          stand_in(call, port, real, port.name == "cost" && !has_loss(call) ? 1 : 0, workspace);
    }
  }
  return job;
}

}  // namespace fusegrad::engine
