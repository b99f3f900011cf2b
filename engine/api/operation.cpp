/// What callers can ask about an operation without running it.
#include "fusegrad/operation.hpp"

#include "engine/dispatch/check.hpp"
#include "engine/dispatch/sparse_groups.hpp"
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

}  // namespace

std::vector<std::string_view> operations() {
  std::vector<std::string_view> names;
  for (const engine::Declaration& declared : engine::declarations()) names.push_back(declared.name);
  return names;
}

std::vector<PortInfo> ports_of(std::string_view operation, Precision precision) {
  std::vector<PortInfo> ports;
  for (const kernels::Port& port : engine::declaration_of(operation).ports) {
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
  std::map<std::string, VarMeta> possible = engine::possible_results(counted, inputs);
  std::map<std::string, VarMeta> results;
  const auto ports = engine::declaration_of(operation.name).ports;
  for (const kernels::Port& port : ports) {
    if (port.role == PortRole::output) results.insert(possible.extract(std::string(port.name)));
  }
  for (const std::string& name : wrt) {
    const int at = kernels::position_of(ports, name);
    const std::string result = at >= 0 && ports[at].role == PortRole::optional_output ? name : "grad_" + name;
    if (const auto found = possible.find(result); found != possible.end()) {
      results.insert(*found);
      continue;
    }
    if (at >= 0 && ports[at].role == PortRole::input && ports[at].differentiable)
      engine::refuse(name, " was not given, so it has no gradient");
    std::string known;
    for (const kernels::Port& port : ports) {
      if (port.role < PortRole::output && port.differentiable)
        known.append(known.empty() ? "" : ", ").append(port.name);
    }
    engine::refuse(operation.name, " has no gradient with respect to '", name, "'; choose from ", known);
  }
  if (const auto group = inputs.find("group"); group != inputs.end())
    engine::check_empty_groups(counted.groups, group->second.size, bytes_for_a_group(ports, results));
  return results;
}

}  // namespace fusegrad
