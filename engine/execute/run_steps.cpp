/// Takes a run through its steps, forward and back.
#include <algorithm>
#include <ranges>
#include <utility>

#include "engine/memory/variables.hpp"
#include "engine/patterns/patterns.hpp"
#include "engine/plan/check.hpp"
#include "engine/plan/preprocessing.hpp"

namespace fusegrad::engine {
namespace {

/// A view with no memory behind it.
ArrayView view_of(const VarMeta& meta) {
  ArrayView view;
  view.size = product_of(meta.shape);
  view.type = meta.precision;
  view.writable = true;
  view.shape = meta.shape;
  return view;
}

class StepRun {
 public:
  StepRun(const Destination& home, BoundSteps& bound, GroupCount groups, const RunStep& run_step)
      : home_(home),
        workspace_(home.workspace(scope_)),
        steps_(bound.steps),
        between_(bound.between),
        last_(steps_.back()),
        groups_(groups),
        run_step_(run_step) {}

  void run() {
    const std::size_t count = steps_.size() - 1;
    std::vector<ArrayView> statuses;
    statuses.reserve(count);
    for (std::size_t at = 0; at < count; ++at) statuses.push_back(run_forward(steps_[at], steps_[at + 1]));
    if (finds_its_time(*last_.step, last_.arrays)) find_common_times(last_);

    // The pull-back goes as far as the first step at which a gradient is wanted.
    std::size_t first =
        std::ranges::find_if(steps_, [](const BoundStep& bound) { return !bound.wanted.empty(); }) -
        steps_.begin();
    if (between_.contains("common_grad_mean") || between_.contains("common_grad_cov")) first = 0;
    for (std::size_t at = count; at > first; --at) want_inputs_of(steps_[at], steps_[at - 1]);
    last_.arrays.merge(last_.wanted);
    if (!between_.empty()) refuse(between_.begin()->first, " needs a `motion`, and no `at`");
    run_step_(*last_.step, last_.arrays);
    for (const ArrayView& status : statuses | std::views::reverse) merge_faults(status, true);

    for (std::size_t at = count; at-- > first;) {
      steps_[at].arrays.merge(steps_[at].wanted);
      steps_[at].arrays["status"] = statuses[at];
      run_step_(*steps_[at].step, steps_[at].arrays);
      merge_faults(statuses[at], false);
    }
  }

 private:
  /// Returns the caller's array of this name, if the caller wants that result, and otherwise scratch memory.
  ArrayView array_for(const std::string& name, const VarMeta& meta) {
    ArrayView view = view_of(meta);
    if (const auto own = between_.extract(name)) {
      if (!own.mapped().writable || own.mapped().type != view.type || own.mapped().size != view.size)
        refuse(name, " must be a writable array of ", view.size, " numbers of type ", name_of(view.type));
      view.data = own.mapped().data;
    } else {
      view.data = workspace_.scratch<std::byte>(view.size * size_of(view.type));
    }
    return view;
  }

  /// Returns the step's statuses.
  ArrayView run_forward(BoundStep& bound, BoundStep& next) {
    if (finds_its_time(*bound.step, bound.arrays)) find_common_times(bound);
    const auto layouts = possible_results(*bound.step, bound.arrays, groups_);
    ArrayViews arrays = bound.arrays;
    bound.arrays.erase("log_det");  // The pull-back need not give it again.
    for (const std::string& name : bound.passes) {
      next.arrays[name] = arrays["new_" + name] =
          array_for(bound.step->declaration->converts ? "common_" + name : "", layouts.at("new_" + name));
    }
    arrays["status"] = array_for("", layouts.at("status"));
    run_step_(*bound.step, arrays);
    return arrays["status"];
  }

  /// Makes a step give the gradients that the step before it needs.
  void want_inputs_of(BoundStep& bound, BoundStep& before) {
    const VarType real = bound.arrays.at("cov").type;
    const bool wants_time = before.wanted.contains("grad_time") || before.wanted.contains("grad_delay");
    for (const std::string& name : before.passes) {
      if (name == "time" && !wants_time) continue;
      before.arrays["grad_new_" + name] = bound.wanted["grad_" + name] =
          array_for(before.step->declaration->converts ? "common_grad_" + name : "",
                    {bound.arrays.at(name).shape.value_or(std::vector<std::size_t>()), real});
    }
  }

  void find_common_times(BoundStep& bound) {
    // The check of a plain fold counts the groups, and makes sure that every member has its rows.
    static const Step kAnyFold({.name = std::string(kernels::Fuse::kInfo.name), .fusion = Rule::average});
    ArrayViews members = bound.arrays;
    std::erase_if(members, [](const auto& array) {
      return array.first != "mean" && array.first != "cov" && array.first != "group";
    });
    const Call call = check_call(kAnyFold, members, groups_, home_.stream.has_value());
    if (!between_.contains("fused_time")) check_empty_groups(call.grouping.count, call.count, sizeof(double));
    if (!bound.arrays.contains("time")) refuse("`motion` needs the time of each message");
    const ArrayView& time = bound.arrays.at("time");
    if (time.type != VarType::f64 || (time.size != 1 && std::cmp_not_equal(time.size, call.count)))
      refuse("time must hold one float64 for each of the ", call.count, " estimates");
    const ArrayView& latest = bound.arrays["at"] =
        array_for("fused_time", {{static_cast<std::size_t>(call.grouping.count)}, VarType::f64});
    if (call.count == 0) return;

    const std::size_t dim = call.sizes.d();
    kernels::in_precision(call.precision, [&]<class Real>(Real) {
      Launcher{home_.backend, workspace_}.run<Real>(
          kernels::FindLatest<Real>{
              home_.backend.group(call.grouping, workspace_),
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
      Launcher{home_.backend, workspace_}.run<Real>(
          kernels::MergeFaults<Real>{{const_cast<void*>(of_step.data), of_step.size > 1 ? 1U : 0U},
                                     step_came_first,
                                     static_cast<Status*>(data_of(port)),
                                     static_cast<Real*>(data_of("cost"))},
          {static_cast<Index>(last_.arrays.at(port).size)}, 1);
    });
  }

  const Destination& home_;
  Arena::Scope scope_;
  Workspace workspace_;
  std::vector<BoundStep>& steps_;
  ArrayViews& between_;
  BoundStep& last_;
  GroupCount groups_;
  const RunStep& run_step_;
};

}  // namespace

std::map<std::string, VarMeta> BoundSteps::possible_results(GroupCount groups) && {
  std::map<std::string, VarMeta> all;
  std::vector<std::string> passed;
  for (std::size_t at = 0; at < steps.size(); ++at) {
    BoundStep& bound = steps[at];
    const bool finds_time = finds_its_time(*bound.step, bound.arrays);
    if (finds_time)
      bound.arrays["at"] =
          view_of(all["fused_time"] = {{static_cast<std::size_t>(groups.count)}, VarType::f64});
    auto layouts = engine::possible_results(*bound.step, bound.arrays, groups);
    for (const std::string& name : bound.passes)
      steps[at + 1].arrays[name] = view_of(layouts.at("new_" + name));
    if (bound.step->declaration->converts) {
      const VarMeta& cov = all["common_grad_cov"] = all["common_cov"] = layouts.at("new_cov");
      all["common_mean"] = layouts.at("new_mean");
      all["common_grad_mean"] = {layouts.at("new_mean").shape, cov.precision};
      all.insert(layouts.extract("log_det"));
    }
    for (const std::string& name : std::exchange(passed, bound.passes)) layouts.erase("grad_" + name);
    if (finds_time) layouts.erase("grad_at");
    if (!passed.empty())
      std::erase_if(layouts, [](const auto& result) { return !result.first.starts_with("grad_"); });
    all.merge(layouts);
  }
  return all;
}

void BoundSteps::run(const Destination& home, GroupCount groups, const RunStep& run_step) && {
  StepRun(home, *this, groups, run_step).run();
}

}  // namespace fusegrad::engine
