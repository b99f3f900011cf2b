#include "engine/plan/preprocessing.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include "engine/plan/check.hpp"
#include "kernels/ops/frames/to_common.hpp"
#include "kernels/ops/motion/predict.hpp"

namespace fusegrad::engine {
namespace {

using kernels::Form;
using kernels::offers;

constexpr std::array<std::string_view, 9> kFrameInputs{
    "sighting_error", "lever", "bias", "scale", "delay", "mount", "pose", "pose_cov", "correct_params"};
/// Results of the conversion that a caller may ask for: the estimate in the common frame, the loss's
/// gradients there, and log |det J| of the step's Jacobian J.
constexpr std::array kConversionResults{offers("common_mean", Form::mean, kernels::kK),
                                        offers("common_cov", Form::symmetric, kernels::kK),
                                        offers("common_grad_mean", Form::matrix, kernels::kK),
                                        offers("common_grad_cov", Form::matrix, kernels::kK, kernels::kK),
                                        kernels::may_give("log_det", Form::number)};

bool is_conversion_result(std::string_view port) {
  return kernels::position_of(kConversionResults, port) >= 0;
}

bool predicts(const Operation& operation) {
  return !operation.motion.model.empty() && !declaration_of(operation.name).takes_motion;
}

/// Shares out the settings among the steps. The last step is the operation itself.
std::vector<Step> steps_of(Operation operation, bool converts) {
  std::vector<Step> steps;
  const bool adds_prediction = takes_preprocessing(declaration_of(operation.name)) && predicts(operation);
  steps.reserve(1 + (converts ? 1 : 0) + (adds_prediction ? 1 : 0));
  if (converts) {
    Operation conversion{.name = std::string(kernels::ToCommon::kInfo.name),
                         .sensors = operation.sensors,
                         .names = operation.names,
                         .motion = {.measure = operation.motion.measure},
                         .correct = std::exchange(operation.correct, {})};
    conversion.sensors.gate = 0;
    const StateSpace& space = steps.emplace_back(std::move(conversion)).space;
    operation.sensors = {.angles = space.angles(), .gate = operation.sensors.gate};
    operation.names = space.common();
  }
  if (adds_prediction) {
    steps.emplace_back(Operation{.name = std::string(kernels::Predict::kInfo.name),
                                 .sensors = {.angles = operation.sensors.angles},
                                 .names = operation.names,
                                 .motion = std::exchange(operation.motion, {})});
  }
  steps.emplace_back(std::move(operation));
  return steps;
}

/// Moves an array, and the gradient at it, from a run's arrays to a step's.
void hand_over(ArrayViews& rest, BoundStep& to, std::string_view port) {
  to.arrays.insert(rest.extract(std::string(port)));
  to.wanted.insert(rest.extract("grad_" + std::string(port)));
}

void bind_conversion(BoundStep& bound, const Step& next, const Step& last, ArrayViews& rest) {
  bound.passes = {"mean", "cov"};
  for (const char* port : {"drift", "drift_time"}) {
    if (!last.declaration->has_port(port)) hand_over(rest, bound, port);
  }
  const bool time_is_used = next.declaration->takes_motion || rest.contains("drift");
  const bool corrects_time = time_is_used && rest.contains("time") && rest.contains("delay");
  if (corrects_time) bound.passes.emplace_back("time");
  if (corrects_time || !time_is_used) hand_over(rest, bound, "time");
  const bool has_frame = rest.contains("mount") || rest.contains("pose");
  if (has_frame && !next.operation.motion.measure.empty()) bound.passes.emplace_back("frame");
  if (rest.contains("lever") && takes_arms(next) && !rest.contains("matrix"))
    bound.passes.emplace_back("arm");
  for (const std::string_view port : kFrameInputs) hand_over(rest, bound, port);
  for (const char* port : {"log_det", "grad_log_det"}) bound.arrays.insert(rest.extract(port));
  if (const auto sender = rest.find("sender"); sender != rest.end()) bound.arrays.insert(*sender);
  if (!last.operation.pools_senders() && !rest.contains("drift")) rest.erase("sender");
}

void bind_prediction(BoundStep& bound, const Step& last, bool gets_time, ArrayViews& rest) {
  const bool on_groups = last.declaration->has_port("group");
  if (!on_groups && !rest.contains("at"))
    refuse("with no groups, `motion` needs the time `at` to predict to");
  if (!gets_time && !rest.contains("time")) refuse("`motion` needs the time of each message");
  if (!rest.contains("process_noise"))
    refuse("`motion` needs `process_noise`, the density of its white noise");
  bound.passes = {"mean", "cov"};
  for (const char* port : {"time", "at", "process_noise", "motion_params"}) hand_over(rest, bound, port);
  if (const auto group = rest.find("group"); on_groups && group != rest.end()) bound.arrays.insert(*group);
}

}  // namespace

bool takes_preprocessing(const Declaration& declared) {
  return declared.takes_sensors && declared.pattern != kernels::Pattern::pairs && !declared.converts;
}

std::vector<kernels::Port> preprocessing_ports(const Declaration& declared) {
  std::vector<kernels::Port> ports;
  if (!takes_preprocessing(declared)) return ports;
  const auto add_inputs = [&](std::span<const kernels::Port> of_step) {
    for (const kernels::Port& port : of_step) {
      const bool is_new = !declared.has_port(port.name) && kernels::position_of(ports, port.name) < 0;
      if (port.role == PortRole::input && is_new && port.name != "group") ports.push_back(port);
    }
  };
  add_inputs(kernels::ToCommon::kPorts);
  if (!declared.takes_motion) add_inputs(kernels::Predict::kPorts);
  if (declared.has_port("group") && !declared.tracks())
    ports.push_back(offers("fused_time", Form::float64).per(kernels::Per::group));
  ports.insert(ports.end(), kConversionResults.begin(), kConversionResults.end());
  return ports;
}

bool needs_conversion(const Operation& operation) {
  const bool chooses_axes = !operation.sensors.axes.empty() || operation.sensors.min_variance > 0;
  return (chooses_axes && predicts(operation)) || !operation.correct.models.empty() || operation.poses ||
         StateSpace(operation.names, operation.sensors, operation.motion.measure).has_sighting();
}

BoundSteps::BoundSteps(std::span<const Step> plan, ArrayViews arrays) {
  for (const char* port : {"fused_time", "common_mean", "common_cov", "common_grad_mean", "common_grad_cov"})
    between.insert(arrays.extract(port));
  for (std::size_t at = 0; at + 1 < plan.size(); ++at) {
    BoundStep& bound = steps.emplace_back(BoundStep{&plan[at]});
    if (plan[at].declaration->converts) {
      bind_conversion(bound, plan[at + 1], plan.back(), arrays);
    } else {
      bind_prediction(bound, plan.back(), std::ranges::count(steps.front().passes, "time") > 0, arrays);
    }
  }
  for (const char* port : {"mean", "cov"}) {
    if (!steps.empty()) hand_over(arrays, steps.front(), port);
  }
  steps.push_back({&plan.back(), std::move(arrays)});
}

}  // namespace fusegrad::engine

namespace fusegrad {

Plan::Steps::Steps(Operation settings) : operation(std::move(settings)) {
  const bool preprocesses = engine::takes_preprocessing(engine::declaration_of(operation.name));
  if (!preprocesses || !engine::needs_conversion(operation)) direct = engine::steps_of(operation, false);
  if (preprocesses) converting = engine::steps_of(operation, true);
}

std::span<const engine::Step> Plan::Steps::choose(const ArrayViews& arrays,
                                                  const std::vector<std::string>& wrt) const {
  const auto is_converted = [](const ArrayViews::value_type& array) {
    const std::string_view port = array.first;
    return std::ranges::count(engine::kFrameInputs, port) > 0 || engine::is_conversion_result(port);
  };
  const bool converts =
      std::ranges::any_of(arrays, is_converted) || std::ranges::any_of(wrt, engine::is_conversion_result);
  return converts && !converting.empty() ? converting : fewest();
}

}  // namespace fusegrad
