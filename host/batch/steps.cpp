#include "host/batch/steps.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <iterator>
#include <ranges>
#include <utility>

#include "host/batch/model_names.hpp"

namespace fusegrad::host {

Index Steps::number(std::string_view sender) {
  const Index found = senders.number(sender);
  if (calibration.dim > 0 && std::cmp_greater_equal(found, calibration.delay.size())) add_rows();
  if (calibration.dim > 0) settle_parameters(found);
  return found;
}

void Steps::add_rows() {
  const std::size_t count = senders.size();
  calibration.bias.resize(count * calibration.dim);
  calibration.scale.resize(count * calibration.dim, 1);
  calibration.delay.resize(count);
  calibration.mount.resize(count * calibration.mount_size);
  if (!calibration.correct.empty()) calibration.correct.resize(count, correct);
  while (calibration.parameters.size() < count * parameters.size())
    std::ranges::copy(parameters | std::views::values, std::back_inserter(calibration.parameters));
}

void Steps::settle_parameters(Index sender) {
  for (std::size_t at = sender * parameters.size(); const auto& [name, ignored] : parameters) {
    double& value = calibration.parameters[at++];
    if (!std::isnan(value)) continue;
    if (names_in(calibration.correct.empty() ? correct : calibration.correct[sender]).contains(name))
      throw std::invalid_argument("sender '" + senders[sender] + "' has no value for the parameter " + name +
                                  " of its model; give it one in `senders`, or a default with `set`");
    value = 0;
  }
}

double Steps::corrected_time(const Circumstances& message) const {
  return message.time - (calibration.dim > 0 ? calibration.delay[message.sender] : 0);
}

std::vector<std::string> Steps::kept_names(const Sensors& sensors) const {
  if (sensors.axes.empty() || names.empty()) return names;
  std::vector<std::string> kept;
  kept.reserve(sensors.axes.size());
  for (const int axis : sensors.axes) kept.push_back(names.at(axis));
  return kept;
}

int Steps::common_dim(const Sensors& sensors, int kept_dim) const {
  if (names.empty()) return kept_dim;
  return static_cast<int>(result_names({.name = "to_common", .names = kept_names(sensors)}).size());
}

Operation after_conversion(const Operation& conversion) {
  Operation next{
      .name = {}, .sensors = {.angles = conversion.sensors.angles}, .names = result_names(conversion)};
  if (next.names.empty()) return next;
  next.sensors.angles.clear();
  for (const int axis : conversion.sensors.angles) {
    const std::string& name =
        conversion.names.at(conversion.sensors.axes.empty() ? axis : conversion.sensors.axes.at(axis));
    const auto found = std::ranges::find(next.names, name);
    if (found != next.names.end())
      next.sensors.angles.push_back(static_cast<int>(found - next.names.begin()));
  }
  return next;
}

Status admit(EstimateView estimate, const Sensors& sensors, const Steps* steps,
             const Circumstances& message) {
  if (const Status status = admit(estimate, sensors); status != Status::ok || steps == nullptr) return status;
  if (steps->names.empty() && steps->dim > 0 && sensors.kept_dim(estimate.dim()) != steps->dim)
    return Status::dimension_mismatch;
  const bool lost_its_pose = !message.pose.mean.empty() && std::isnan(message.pose.mean[0]);
  return lost_its_pose && !steps->poses ? Status::no_pose : Status::ok;
}

void MessageColumns::append(EstimateView estimate, const std::vector<int>& axes, const Circumstances& message,
                            bool timed) {
  ++count_;
  dim_ = axes.empty() ? estimate.mean.size() : axes.size();
  estimates_.append(estimate, axes);
  sender_.push_back(message.sender);
  if (!timed) return;
  time_.push_back(message.time);
  poses_.append(message.pose);
  pose_forms_.emplace_back(message.pose.mean.size(), !message.pose.cov.empty());
}

void MessageColumns::clear() {
  count_ = 0;
  estimates_.clear();
  sender_.clear();
  time_.clear();
  poses_.clear();
  pose_forms_.clear();
}

MessageColumns::Call MessageColumns::call(Operation operation, const Steps* steps, Precision precision,
                                          ArrayViews arrays, RealArrays reals) const {
  Call call{std::move(operation), std::move(arrays), {}};
  const std::size_t dim = count_ == 0 && steps != nullptr ? std::max(steps->dim, 1) : dim_;
  call.arrays["mean"] = {estimates_.mean, {count_, dim}};
  if (call.operation.within) call.arrays["sender"] = sender_;
  if (steps != nullptr) add_steps(*steps, call, reals);
  call.operation.sensors.axes.clear();
  std::erase_if(reals, [](const auto& array) { return array.second->empty(); });
  reals["cov"] = &estimates_.cov;
  for (const auto& [name, values] : reals) {
    if (precision == Precision::f64) {
      call.arrays[name] = *values;
    } else {
      auto& narrow =
          call.own.by_name["narrow " + name].emplace<std::vector<float>>(values->begin(), values->end());
      call.arrays[name] = narrow;
    }
  }
  return call;
}

void MessageColumns::add_steps(const Steps& steps, Call& call, RealArrays& reals) const {
  call.operation.names = steps.kept_names(call.operation.sensors);
  call.operation.motion = steps.motion;
  ArrayViews& arrays = call.arrays;
  if (steps.uses_time()) arrays["time"] = {time_, {count_}};
  if (!steps.motion.model.empty() && !steps.process_noise.empty())
    arrays["process_noise"] = steps.process_noise;
  if (const SenderColumns& table = steps.calibration; table.dim > 0) {
    const std::size_t senders = table.delay.size();
    arrays["sender"] = sender_;
    arrays["bias"] = {table.bias, {senders, table.dim}};
    arrays["scale"] = {table.scale, {senders, table.dim}};
    arrays["delay"] = {table.delay, {senders}};
    if (table.mount_size > 0) arrays["mount"] = {table.mount, {senders, table.mount_size}};
  }
  if (!steps.motion_parameters.empty()) arrays["motion_params"] = steps.motion_parameters;
  add_correction(steps, call);
  add_poses(steps, call, reals);
}

void MessageColumns::add_correction(const Steps& steps, Call& call) {
  const SenderColumns& table = steps.calibration;
  if (steps.correct.empty() && table.correct.empty()) return;
  Correction& correct = call.operation.correct;
  correct.models = table.correct.empty() ? std::vector{steps.correct} : table.correct;
  if (steps.parameters.empty()) return;
  auto& defaults = call.own.by_name["correct_params"].emplace<std::vector<double>>();
  for (const auto& [name, value] : steps.parameters) {
    correct.parameters.push_back(name);
    defaults.push_back(value);
  }
  call.arrays["correct_params"] = table.dim > 0
                                      ? ArrayView(table.parameters, {table.delay.size(), defaults.size()})
                                      : ArrayView(defaults, {defaults.size()});
}

/// A planar pose beside spatial ones becomes spatial. With a table of poses, a message that has none gets
/// NaN, and so the table's. Otherwise it gets zeros, which leave it as it is.
void MessageColumns::add_poses(const Steps& steps, Call& call, RealArrays& reals) const {
  call.operation.poses = steps.poses;
  if (steps.poses) call.arrays["sender"] = sender_;
  if (poses_.mean.empty()) return;
  const std::size_t widest = std::ranges::max(pose_forms_).first;
  const std::size_t size = steps.poses ? steps.poses->size() : widest;
  if (widest > size)
    throw std::invalid_argument("the messages have poses in three dimensions, but `poses` in two");
  auto& pose = call.own.by_name["pose"].emplace<std::vector<double>>(count_ * size);
  auto& cov =
      call.own.by_name["pose_cov"].emplace<std::vector<double>>(poses_.cov.empty() ? 0 : pose.size() * size);
  const double* own = poses_.mean.data();
  const double* own_cov = poses_.cov.data();
  for (std::size_t row = 0; row < count_; ++row) {
    const auto [own_size, has_cov] = pose_forms_[row];
    const auto place = [&, is_narrower = own_size < size](std::size_t i) {
      return is_narrower && i == 2 ? 5 : i;
    };
    if (own_size == 0 && steps.poses) pose[row * size] = std::numeric_limits<double>::quiet_NaN();
    for (std::size_t i = 0; i < own_size; ++i) {
      pose[row * size + place(i)] = *own++;
      for (std::size_t j = 0; has_cov && j < own_size; ++j)
        cov[(row * size + place(i)) * size + place(j)] = *own_cov++;
    }
  }
  call.arrays["pose"] = {pose, {count_, size}};
  reals["pose_cov"] = &cov;
}

TimedGradients::TimedGradients(Results results, const std::string& status_name)
    : Gradients{take<double>(results, "cost"), take<double>(results, "grad_mean"),
                take<double>(results, "grad_cov"), take<Status>(results, status_name)},
      grad_time(take<double>(results, "grad_time")) {}

GradientView TimedGradients::row(std::size_t number, std::size_t dim) const {
  GradientView view = row_of(*this, number, dim);
  view.grad_time = grad_time.empty() ? 0 : grad_time[number];
  return view;
}

std::vector<std::string> wanted_gradients(const Steps* steps) {
  if (steps != nullptr && steps->uses_time()) return {"mean", "cov", "time"};
  return {"mean", "cov"};
}

}  // namespace fusegrad::host
