#include "fusegrad/plan.hpp"

#include <algorithm>
#include <utility>

#include "engine/execute/executor.hpp"
#include "engine/memory/variables.hpp"
#include "engine/plan/check.hpp"
#include "engine/plan/pose_lookup.hpp"
#include "engine/plan/preprocessing.hpp"
#include "engine/plan/refit.hpp"
#include "fusegrad/runtime.hpp"

namespace fusegrad {
namespace {

using kernels::Port;

/// The operation's own ports, and then those of its preprocessing.
std::span<const Port> all_ports(const engine::Declaration& declared) {
  static const std::vector<std::vector<Port>> kByOperation = [] {
    std::vector<std::vector<Port>> all;
    for (const engine::Declaration& one : engine::declarations()) {
      std::vector<Port>& ports = all.emplace_back(engine::preprocessing_ports(one));
      ports.insert(ports.begin(), one.ports.begin(), one.ports.end());
    }
    return all;
  }();
  return kByOperation[&declared - engine::declarations().data()];
}

PortInfo info_of(const Port& port, Precision precision) {
  const auto rows_of = [&](kernels::Per per) {
    if (port.role == PortRole::setting) return PortRows::none;
    switch (per) {
      case kernels::Per::group: return PortRows::group;
      case kernels::Per::other: return PortRows::target;
      case kernels::Per::pair: return PortRows::pair;
      default: return PortRows::item;
    }
  };
  PortRows picked = port.index.empty() ? rows_of(port.rows) : PortRows::target;
  if (port.index == "sender") picked = PortRows::sender;
  if (port.index == "group") picked = PortRows::group;
  return {.name = port.name,
          .role = port.role,
          .type = engine::type_of(port.form, precision),
          .rank = engine::rank_of(port),
          .differentiable = port.differentiable,
          .rows = rows_of(port.rows),
          .gradient_rows = rows_of(port.gradient_rows),
          .picked_by = port.index,
          .picked_rows = picked,
          .is_covariance = port.form == kernels::Form::symmetric};
}

/// The bytes that one group takes in all the results.
std::size_t bytes_for_a_group(std::span<const Port> ports, const std::map<std::string, VarMeta>& results) {
  std::size_t bytes = 0;
  for (const auto& [name, meta] : results) {
    const int at = kernels::position_of(ports, name);
    if (at >= 0 && ports[at].rows == kernels::Per::group)
      bytes += engine::product_of(std::span(meta.shape).subspan(1)) * engine::size_of(meta.precision);
  }
  return bytes;
}

[[noreturn]] void refuse_to_give(const engine::Declaration& declared, const std::string& name) {
  const std::span<const Port> ports = all_ports(declared);
  const int at = kernels::position_of(ports, name);
  if (at >= 0 && ports[at].role == PortRole::input && ports[at].differentiable)
    engine::refuse(name, " was not given, so it has no gradient");
  if (at >= 0 && ports[at].role == PortRole::optional_output)
    engine::refuse(name, " needs a `motion`, and no `at`");
  std::string known;
  for (const Port& port : ports) {
    if (port.role < PortRole::output && port.differentiable)
      known.append(known.empty() ? "" : ", ").append(port.name);
  }
  engine::refuse(declared.name, " has no gradient with respect to '", name, "'; choose from ", known);
}

Results::Values values_of(const VarMeta& meta) {
  const std::size_t size = engine::product_of(meta.shape);
  switch (meta.precision) {
    case VarType::f64: return std::vector<double>(size);
    case VarType::f32: return std::vector<float>(size);
    case VarType::index: return std::vector<Index>(size);
    default: return std::vector<Status>(size);
  }
}

}  // namespace

Plan::Plan(Operation operation)
    : steps_(std::make_shared<const Steps>(std::move(operation))),
      groups_{steps_->operation.groups, steps_->operation.sorted, steps_->operation.largest_group} {}

Plan::Plan(const char* name, Operation options)
    : Plan([&] {
        options.name = name;
        return std::move(options);
      }()) {}

Plan Plan::with_groups(GroupCount groups) const {
  Plan copy = *this;
  copy.groups_ = groups;
  return copy;
}

const Operation& Plan::operation() const { return steps_->operation; }

const StateSpace& Plan::space() const { return steps_->fewest().front().space; }

const std::vector<std::string>& Plan::result_names() const {
  const engine::Step& last = steps_->fewest().back();
  return last.declaration->tracks() && last.named_layout ? last.named_layout->names : space().common();
}

std::map<std::string, VarMeta> Plan::shapes(const ArrayViews& inputs,
                                            const std::vector<std::string>& wrt) const {
  GroupCount groups = groups_;
  const auto group = inputs.find("group");
  if (groups.count == 0 && group != inputs.end() && group->second.type == VarType::index) {
    Grouping grouping{{static_cast<const Index*>(group->second.data), group->second.size}};
    groups.count = engine::survey(grouping);
  }

  std::optional<engine::PoseLookup> lookup;
  const ArrayViews& arrays =
      operation().poses ? lookup.emplace(*operation().poses, inputs, false).arrays() : inputs;
  const std::span<const engine::Step> steps = steps_->choose(arrays, wrt);
  auto possible = !engine::is_one_call(steps, arrays)
                      ? engine::BoundSteps(steps, arrays).possible_results(groups)
                      : engine::possible_results(steps.front(), arrays, groups);

  const engine::Declaration& declared = *steps.back().declaration;
  const std::span<const Port> ports = all_ports(declared);
  std::map<std::string, VarMeta> results;
  for (const Port& port : declared.ports) {
    if (port.role == PortRole::output) results.insert(possible.extract(std::string(port.name)));
  }
  for (const std::string& name : wrt) {
    const int at = kernels::position_of(ports, name);
    const auto found =
        possible.find(at >= 0 && ports[at].role == PortRole::optional_output ? name : "grad_" + name);
    if (found == possible.end()) refuse_to_give(declared, name);
    results.insert(*found);
  }
  if (group != inputs.end())
    engine::check_empty_groups(groups.count, group->second.size, bytes_for_a_group(ports, results));
  return results;
}

Results Plan::run(const Runtime& runtime, const ArrayViews& inputs,
                  const std::vector<std::string>& wrt) const {
  runtime.refuse_if_on_stream();
  Results results;
  ArrayViews arrays = inputs;
  for (const auto& [name, meta] : shapes(inputs, wrt)) {
    Results::Values& values = results.by_name[name] = values_of(meta);
    arrays[name] = std::visit([](auto& own) { return ArrayView(own); }, values);
  }
  run_into(runtime, arrays);
  return results;
}

void Plan::run_into(const Runtime& runtime, const ArrayViews& arrays) const {
  if (operation().poses && runtime.stream_)
    engine::refuse("`poses` is looked up on the host; with device arrays, give each message's pose");
  std::optional<engine::PoseLookup> lookup;
  const ArrayViews& posed =
      operation().poses ? lookup.emplace(*operation().poses, arrays, true).arrays() : arrays;
  const auto run_step = [&](const engine::Step& step, const ArrayViews& own) {
    engine::Call call = engine::check_call(step, own, groups_, runtime.stream_.has_value());
    const engine::Arena::Scope scope;
    const auto renumbered = engine::drop_needless_groups(call, runtime.stream_.has_value());
    runtime.execute({&call, 1});
  };
  if (const std::span<const engine::Step> steps = steps_->choose(posed); !engine::is_one_call(steps, posed)) {
    engine::BoundSteps(steps, posed).run(runtime.router().home(runtime.stream_), groups_, run_step);
  } else {
    run_step(steps.front(), posed);
  }
  if (lookup) lookup->finish();
}

void Plan::run_together(const Runtime& runtime, std::span<const Run> runs) {
  std::vector<engine::Call> calls;
  calls.reserve(runs.size());
  for (const auto& [plan, arrays] : runs) {
    const std::span<const engine::Step> steps = plan->steps_->choose(arrays);
    if (steps.size() > 1 || plan->operation().poses)
      engine::refuse("plans that run together may have no steps before them");
    const engine::Call& call =
        calls.emplace_back(engine::check_call(steps.front(), arrays, {}, runtime.stream_.has_value()));
    if (call.declaration->on_groups() || engine::needs_blocks(call) || call.count != calls.front().count)
      engine::refuse("plans that run together must treat each of the same estimates by itself");
  }
  runtime.execute(calls);
}

std::vector<std::string_view> operations() {
  std::vector<std::string_view> names;
  for (const engine::Declaration& declared : engine::declarations()) names.push_back(declared.name);
  return names;
}

std::vector<PortInfo> ports_of(std::string_view operation, Precision precision) {
  std::vector<PortInfo> ports;
  for (const Port& port : all_ports(engine::declaration_of(operation)))
    ports.push_back(info_of(port, precision));
  return ports;
}

std::vector<std::string> result_names(const Operation& operation) {
  if (operation.names.empty()) return {};
  if (engine::declaration_of(operation.name).tracks()) return Plan(operation).result_names();
  // The names do not depend on a gate, a rule or a cost, so those need not suit the operation.
  return StateSpace(operation.names, operation.sensors, operation.motion.measure).common();
}

std::map<std::string, VarMeta> results_of(const Operation& operation, const ArrayViews& inputs,
                                          const std::vector<std::string>& wrt) {
  return Plan(operation).shapes(inputs, wrt);
}

}  // namespace fusegrad
