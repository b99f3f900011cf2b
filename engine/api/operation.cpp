/// What callers can ask about an operation without running it.
#include "fusegrad/operation.hpp"

#include <algorithm>

#include "engine/dispatch/axis_names.hpp"
#include "engine/dispatch/check.hpp"
#include "engine/dispatch/pose_lookup.hpp"
#include "engine/dispatch/sparse_groups.hpp"
#include "engine/dispatch/steps.hpp"
#include "engine/memory/variables.hpp"

namespace fusegrad {
namespace {

/// Of the outputs' rows for one group.
std::size_t bytes_for_a_group(std::span<const kernels::Port> ports,
                              const std::map<std::string, VarMeta>& results) {
  std::size_t bytes = 0;
  for (const auto& [name, meta] : results) {
    const int at = kernels::position_of(ports, name);
    if (at >= 0 && ports[at].rows == kernels::Per::group)
      bytes += engine::product_of(std::span(meta.shape).subspan(1)) * engine::size_of(meta.precision);
  }
  return bytes;
}

/// The operation's own, and then those of the steps that may come before it.
std::vector<kernels::Port> all_ports(std::string_view operation) {
  const engine::Declaration& declared = engine::declaration_of(operation);
  std::vector<kernels::Port> ports = engine::ports_of_steps(declared);
  ports.insert(ports.begin(), declared.ports.begin(), declared.ports.end());
  return ports;
}

std::map<std::string, VarMeta> all_results(const Operation& operation, const ArrayViews& inputs) {
  if (operation.poses) {
    const engine::PoseLookup lookup(operation, inputs, false);
    return all_results(lookup.call().operation, lookup.call().arrays);
  }
  return engine::has_steps(operation, inputs) ? engine::results_with_steps(operation, inputs)
                                              : engine::possible_results(operation, inputs);
}

[[noreturn]] void refuse_to_give(const Operation& operation, std::span<const kernels::Port> ports,
                                 const std::string& name) {
  const int at = kernels::position_of(ports, name);
  if (at >= 0 && ports[at].role == PortRole::input && ports[at].differentiable)
    engine::refuse(name, " was not given, so it has no gradient");
  if (at >= 0 && ports[at].role == PortRole::optional_output)
    engine::refuse(name, " needs a `motion`, and no `at`");
  std::string known;
  for (const kernels::Port& port : ports) {
    if (port.role < PortRole::output && port.differentiable)
      known.append(known.empty() ? "" : ", ").append(port.name);
  }
  engine::refuse(operation.name, " has no gradient with respect to '", name, "'; choose from ", known);
}

}  // namespace

std::vector<std::string> result_names(const Operation& operation) {
  if (operation.names.empty()) return {};
  const engine::AxisNames names(operation, static_cast<int>(operation.names.size()));
  const bool tracks = engine::declaration_of(operation.name).pattern == kernels::Pattern::scan;
  return tracks && !operation.motion.model.empty() ? names.state().names : names.common();
}

std::vector<std::string_view> operations() {
  std::vector<std::string_view> names;
  for (const engine::Declaration& declared : engine::declarations()) names.push_back(declared.name);
  return names;
}

std::vector<PortInfo> ports_of(std::string_view operation, Precision precision) {
  std::vector<PortInfo> ports;
  for (const kernels::Port& port : all_ports(operation)) {
    const int rank =
        (port.height != kernels::Extent::none ? 1 : 0) + (port.width != kernels::Extent::none ? 1 : 0);
    ports.push_back({port.name, port.role, engine::type_of(port.form, precision), rank, port.differentiable});
  }
  return ports;
}

std::map<std::string, VarMeta> results_of(const Operation& operation, const ArrayViews& inputs,
                                          const std::vector<std::string>& wrt) {
  Operation counted = operation;
  if (const auto group = inputs.find("group");
      operation.groups == 0 && group != inputs.end() && group->second.type == VarType::index) {
    counted.groups =
        engine::count_numbered("group", {static_cast<const Index*>(group->second.data), group->second.size});
  }
  std::map<std::string, VarMeta> possible = all_results(counted, inputs);
  std::map<std::string, VarMeta> results;
  const std::span own = engine::declaration_of(operation.name).ports;
  const bool has_only_its_own =
      std::ranges::all_of(wrt, [&](const auto& name) { return kernels::position_of(own, name) >= 0; });
  const std::vector<kernels::Port> with_steps =
      has_only_its_own ? std::vector<kernels::Port>() : all_ports(operation.name);
  const std::span<const kernels::Port> ports = has_only_its_own ? own : with_steps;
  for (const kernels::Port& port : ports) {
    if (port.role == PortRole::output) results.insert(possible.extract(std::string(port.name)));
  }
  for (const std::string& name : wrt) {
    const int at = kernels::position_of(ports, name);
    const std::string result = at >= 0 && ports[at].role == PortRole::optional_output ? name : "grad_" + name;
    const auto found = possible.find(result);
    if (found == possible.end()) refuse_to_give(operation, ports, name);
    results.insert(*found);
  }
  if (const auto group = inputs.find("group"); group != inputs.end())
    engine::check_empty_groups(counted.groups, group->second.size, bytes_for_a_group(ports, results));
  return results;
}

}  // namespace fusegrad
