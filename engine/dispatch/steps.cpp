#include "engine/dispatch/steps.hpp"

#include <algorithm>
#include <array>
#include <ranges>
#include <utility>

#include "engine/dispatch/axis_names.hpp"
#include "engine/dispatch/check.hpp"
#include "engine/dispatch/sparse_groups.hpp"
#include "engine/memory/variables.hpp"
#include "engine/patterns/patterns.hpp"

namespace fusegrad::engine {
namespace {

using kernels::Predict;
using kernels::ToCommon;

constexpr std::array<std::string_view, 7> kFrameInputs{"bias", "scale",    "delay",         "mount",
                                                       "pose", "pose_cov", "correct_params"};
constexpr std::string_view kCommonTime = "fused_time";

bool takes_steps(const Declaration& declared) {
  return declared.takes_sensors && declared.pattern != kernels::Pattern::pairs &&
         declared.name != ToCommon::kInfo.name;
}

bool has_port(const Declaration& declared, std::string_view name) {
  return kernels::position_of(declared.ports, name) >= 0;
}

bool predicts(const Operation& operation) {
  return !operation.motion.model.empty() && !declaration_of(operation.name).takes_motion;
}

bool converts(const Operation& operation, const ArrayViews& arrays) {
  const bool chooses_axes = !operation.sensors.axes.empty() || operation.sensors.min_variance > 0;
  return std::ranges::any_of(kFrameInputs, [&](std::string_view name) { return arrays.contains(name); }) ||
         (chooses_axes && predicts(operation)) || !operation.correct.models.empty() ||
         (!operation.names.empty() &&
          AxisNames(operation, static_cast<int>(operation.names.size())).has_sighting());
}

std::string gradient_of(std::string_view name) { return "grad_" + std::string(name); }

/// One plain call of a chain.
struct Link {
  Operation operation;
  ArrayViews arrays{};                ///< Its inputs and, for the last, the caller's results
  ArrayViews wanted{};                ///< The caller's gradients at its inputs
  std::vector<std::string> passes{};  ///< The next call's inputs NAME, which are its outputs new_NAME

  [[nodiscard]] bool gives(std::string_view name) const { return std::ranges::count(passes, name) > 0; }
};

/// Hands each of the caller's arrays to the call that takes it.
class Chain {
 public:
  Chain(const Operation& operation, ArrayViews arrays) : rest_(std::move(arrays)), last_(operation) {
    if (!takes_steps(declaration_of(operation.name))) refuse(operation.name, " takes no steps before it");
    if (converts(operation, rest_)) add_conversion();
    if (predicts(operation)) add_prediction();
    for (const char* name : {"mean", "cov"}) give(links.front(), name);
    if (auto found = rest_.extract(std::string(kCommonTime))) common_time = found.mapped();
    links.push_back({last_, std::move(rest_)});
  }

  std::vector<Link> links;
  std::optional<ArrayView> common_time;

 private:
  void give(Link& link, std::string_view name) {
    link.arrays.insert(rest_.extract(std::string(name)));
    link.wanted.insert(rest_.extract(gradient_of(name)));
  }

  void share(Link& link, const std::string& name, bool last_takes_it) {
    if (const auto found = rest_.find(name); found != rest_.end()) link.arrays.insert(*found);
    if (!last_takes_it) rest_.erase(name);
  }

  void add_conversion() {
    Link& link = links.emplace_back(
        Operation{.name = std::string(ToCommon::kInfo.name), .sensors = last_.sensors, .names = last_.names});
    link.operation.sensors.gate = 0;
    link.operation.correct = std::exchange(last_.correct, {});
    link.operation.motion.measure = last_.motion.measure;
    link.passes = {"mean", "cov"};
    const bool time_is_used = predicts(last_) || has_port(declaration_of(last_.name), "time");
    if (time_is_used && rest_.contains("time") && rest_.contains("delay")) link.passes.emplace_back("time");
    if (!time_is_used || link.gives("time")) give(link, "time");
    const bool has_frame = rest_.contains("mount") || rest_.contains("pose");
    if (has_frame && !last_.motion.measure.empty() && has_port(declaration_of(last_.name), "frame"))
      link.passes.emplace_back("frame");
    for (const std::string_view name : kFrameInputs) give(link, name);
    share(link, "sender", last_.within.has_value());

    const int dim = static_cast<int>(last_.names.size());
    last_.sensors = {.angles = dim > 0 ? AxisNames(link.operation, dim).angles() : last_.sensors.angles,
                     .gate = last_.sensors.gate};
    last_.names = result_names(link.operation);
  }

  void add_prediction() {
    const bool on_groups = has_port(declaration_of(last_.name), "group");
    if (!on_groups && !rest_.contains("at"))
      refuse("with no groups, `motion` needs the time `at` to predict to");
    const bool has_time = rest_.contains("time") || (!links.empty() && links.front().gives("time"));
    if (!has_time) refuse("`motion` needs the time of each message");
    if (!rest_.contains("process_noise"))
      refuse("`motion` needs `process_noise`, the density of its white noise");
    Link& link = links.emplace_back(Operation{.name = std::string(Predict::kInfo.name),
                                              .sensors = {.angles = last_.sensors.angles},
                                              .names = last_.names,
                                              .motion = std::exchange(last_.motion, {})});
    link.passes = {"mean", "cov"};
    for (const char* name : {"time", "at", "process_noise", "motion_params"}) give(link, name);
    if (on_groups) share(link, "group", true);
  }

  ArrayViews rest_;
  Operation last_;
};

/// With no memory behind it.
ArrayView view_of(const VarMeta& meta) {
  ArrayView view;
  view.size = product_of(meta.shape);
  view.type = meta.precision;
  view.writable = true;
  view.shape = meta.shape;
  return view;
}

bool finds_its_time(const Link& link) {
  return link.operation.name == Predict::kInfo.name && !link.arrays.contains("at");
}

VarMeta one_time_each(const Operation& operation) {
  return {{static_cast<std::size_t>(operation.groups)}, VarType::f64};
}

class ChainRun {
 public:
  ChainRun(Router& router, const std::optional<Stream>& stream, Chain chain, const Apply& apply)
      : backend_(stream ? router.cuda(stream->device) : router.backend("cpu", router.routes().threads)),
        workspace_(stream ? Workspace(backend_.gpu(), stream->handle) : Workspace()),
        on_gpu_(stream.has_value()),
        chain_(std::move(chain)),
        last_(chain_.links.back()),
        apply_(apply) {}

  void run() {
    std::vector<Link>& links = chain_.links;
    const std::size_t steps = links.size() - 1;
    std::vector<ArrayView> statuses;
    statuses.reserve(steps);
    for (std::size_t at = 0; at < steps; ++at) statuses.push_back(run_forward(links[at], links[at + 1]));

    // The pull-back goes as far as the first step at which a gradient is wanted.
    const std::size_t first =
        std::ranges::find_if(links, [](const Link& link) { return !link.wanted.empty(); }) - links.begin();
    for (std::size_t at = steps; at > first; --at) want_inputs_of(links[at], links[at - 1]);
    last_.arrays.merge(last_.wanted);
    apply_(last_.operation, last_.arrays);
    for (const ArrayView& status : statuses | std::views::reverse) merge_faults(status, true);
    for (std::size_t at = steps; at-- > first;) {
      links[at].arrays.merge(links[at].wanted);
      links[at].arrays["status"] = statuses[at];
      apply_(links[at].operation, links[at].arrays);
      merge_faults(statuses[at], false);
    }
  }

 private:
  ArrayView allocate(const VarMeta& meta) {
    ArrayView view = view_of(meta);
    view.data = workspace_.scratch<std::byte>(view.size * size_of(view.type));
    return view;
  }

  /// Returns its statuses.
  ArrayView run_forward(Link& step, Link& next) {
    if (finds_its_time(step)) find_common_times(step);
    const auto layouts = possible_results(step.operation, step.arrays);
    ArrayViews arrays = step.arrays;
    for (const std::string& name : step.passes)
      next.arrays[name] = arrays["new_" + name] = allocate(layouts.at("new_" + name));
    arrays["status"] = allocate(layouts.at("status"));
    apply_(step.operation, arrays);
    return arrays["status"];
  }

  /// Makes a call give the gradients that the step before it needs.
  void want_inputs_of(Link& link, Link& before) {
    const VarType real = link.arrays.at("cov").type;
    for (const std::string& name : before.passes) {
      const bool wants_time = before.wanted.contains("grad_time") || before.wanted.contains("grad_delay");
      if (name == "time" && !wants_time) continue;
      before.arrays["grad_new_" + name] = link.wanted[gradient_of(name)] =
          allocate({link.arrays.at(name).shape.value_or(std::vector<std::size_t>()), real});
    }
  }

  void find_common_times(Link& step) {
    // The operation's own check counts the groups, and makes sure that every member has its rows.
    ArrayViews members = step.arrays;
    std::erase_if(members, [](const auto& array) {
      return array.first == "time" || array.first == "process_noise" || array.first == "motion_params";
    });
    const Operation fuse{"fuse", {}, Rule::average, {}, last_.operation.groups, last_.operation.sorted};
    const Call call = check_call(fuse, members, on_gpu_);
    if (!chain_.common_time) check_empty_groups(call.grouping.count, call.count, sizeof(double));
    const ArrayView& time = step.arrays.at("time");
    const ArrayView& latest = step.arrays["at"] = chain_.common_time.value_or(
        allocate({{static_cast<std::size_t>(call.grouping.count)}, VarType::f64}));
    if (time.type != VarType::f64 || (time.size != 1 && std::cmp_not_equal(time.size, call.count)))
      refuse("time must hold one float64 for each of the ", call.count, " estimates");
    if (!latest.writable || latest.type != VarType::f64 ||
        std::cmp_not_equal(latest.size, call.grouping.count))
      refuse(kCommonTime, " must be a writable float64 for each of the ", call.grouping.count, " groups");
    if (call.count == 0) return;

    const std::size_t dim = call.sizes.d();
    kernels::in_precision(call.precision, [&]<class Real>(Real) {
      Launcher{backend_, workspace_}.run<Real>(
          kernels::FindLatest<Real>{
              backend_.group(call.grouping, workspace_),
              kernels::estimate_rows<Real>({call.values[0].data, dim}, {call.values[1].data, dim * dim}),
              {const_cast<void*>(time.data), time.size > 1 ? 1U : 0U},
              call.sizes.d(),
              static_cast<double*>(const_cast<void*>(latest.data))},
          {call.grouping.count}, call.count / call.grouping.count + 1);
    });
  }

  void merge_faults(const ArrayView& of_step, bool step_came_first) {
    const auto data_of = [&](const char* name) {
      const auto found = last_.arrays.find(name);
      return found != last_.arrays.end() ? const_cast<void*>(found->second.data) : nullptr;
    };
    const char* port = data_of("status") != nullptr ? "status" : "member_status";
    if (data_of(port) == nullptr) return;
    const Precision precision = last_.arrays.at("cov").type == VarType::f32 ? Precision::f32 : Precision::f64;
    kernels::in_precision(precision, [&]<class Real>(Real) {
      Launcher{backend_, workspace_}.run<Real>(
          kernels::MergeFaults<Real>{{const_cast<void*>(of_step.data), of_step.size > 1 ? 1U : 0U},
                                     step_came_first,
                                     static_cast<Status*>(data_of(port)),
                                     static_cast<Real*>(data_of("cost"))},
          {static_cast<Index>(last_.arrays.at(port).size)}, 1);
    });
  }

  const Backend& backend_;
  Workspace workspace_;
  bool on_gpu_;
  Chain chain_;
  Link& last_;
  const Apply& apply_;
};

}  // namespace

std::vector<kernels::Port> ports_of_steps(const Declaration& declared) {
  std::vector<kernels::Port> ports;
  if (!takes_steps(declared)) return ports;
  const auto add = [&](std::span<const kernels::Port> of_step) {
    for (const kernels::Port& port : of_step) {
      const bool is_new = !has_port(declared, port.name) && kernels::position_of(ports, port.name) < 0;
      if (port.role == PortRole::input && is_new && port.name != "group") ports.push_back(port);
    }
  };
  add(ToCommon::kPorts);
  if (!declared.takes_motion) add(Predict::kPorts);
  if (declared.pattern == kernels::Pattern::fold)
    ports.push_back(kernels::offers(kCommonTime, kernels::Form::float64).per(kernels::Per::group));
  return ports;
}

bool has_steps(const Operation& operation, const ArrayViews& arrays) {
  return takes_steps(declaration_of(operation.name)) && (predicts(operation) || converts(operation, arrays));
}

std::map<std::string, VarMeta> results_with_steps(const Operation& operation, const ArrayViews& inputs) {
  Chain chain(operation, inputs);
  std::map<std::string, VarMeta> all;
  std::vector<std::string> passed;
  for (std::size_t at = 0; at < chain.links.size(); ++at) {
    Link& link = chain.links[at];
    const bool finds_time = finds_its_time(link);
    if (finds_time) link.arrays["at"] = view_of(all[std::string(kCommonTime)] = one_time_each(operation));
    auto layouts = possible_results(link.operation, link.arrays);
    for (const std::string& name : link.passes)
      chain.links[at + 1].arrays[name] = view_of(layouts.at("new_" + name));
    for (const std::string& name : std::exchange(passed, link.passes)) layouts.erase(gradient_of(name));
    if (finds_time) layouts.erase("grad_at");
    if (!passed.empty())
      std::erase_if(layouts, [](const auto& result) { return !result.first.starts_with("grad_"); });
    all.merge(layouts);
  }
  return all;
}

void run_with_steps(Router& router, const std::optional<Stream>& stream, const Operation& operation,
                    const ArrayViews& arrays, const Apply& apply) {
  ChainRun(router, stream, Chain(operation, arrays), apply).run();
}

PlainCall convert_first(const Operation& operation, const ArrayViews& inputs, Results& converted,
                        const std::function<Results(const Operation&, const ArrayViews&,
                                                    const std::vector<std::string>&)>& apply) {
  Chain chain(operation, inputs);
  Link& step = chain.links.front();
  Link& last = chain.links.back();
  const auto layouts = possible_results(step.operation, step.arrays);
  converted = apply(step.operation, step.arrays, {"new_frame"});
  for (const std::string& name : step.passes) {
    last.arrays[name] =
        std::visit([&](const auto& values) { return ArrayView(values, layouts.at("new_" + name).shape); },
                   converted.by_name.at("new_" + name));
  }
  return {last.operation, last.arrays};
}

}  // namespace fusegrad::engine
