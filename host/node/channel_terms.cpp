#include "host/node/channel_terms.hpp"

#include <algorithm>
#include <cmath>
#include <stdexcept>

#include "host/batch/model_names.hpp"

namespace fusegrad::host {

ChannelTerms::ChannelTerms(const ChannelCost& spec, const Runtime& runtime)
    : given_(spec.steps ? spec.steps : std::make_shared<const ChannelSteps>()), sensors_(spec.sensors) {
  steps_.names = given_->names;
  steps_.motion = given_->motion;
  steps_.process_noise = given_->process_noise;
  steps_.correct = given_->correct;
  steps_.poses = given_->poses;
  const auto named = static_cast<int>(steps_.names.size());
  if (named > 0 && !sensors_.fits(named))
    throw std::invalid_argument("axes or angles has an axis that names lacks");
  steps_.dim = sensors_.kept_dim(named);
  for (const Id& sender : given_->pose_senders) steps_.senders.number(sender);
  add_parameters();
  add_senders();

  const std::size_t least = sensors_.axes.empty() ? steps_.dim : std::ranges::max(sensors_.axes) + 1;
  std::size_t dim = named > 0 ? named : std::max<std::size_t>({least, steps_.process_noise.size(), 1});
  while (!sensors_.fits(static_cast<int>(dim))) ++dim;
  if (named == 0 && steps_.process_noise.size() > 1) steps_.dim = sensors_.kept_dim(static_cast<int>(dim));
  static_cast<void>(trial(runtime, dim, 0));
  const auto takes = [&](std::size_t pose_size) {
    try {
      return named > 0 && trial(runtime, dim, pose_size) != Status::dimension_mismatch;
    } catch (const std::invalid_argument&) {
      return false;
    }
  };
  takes_planar_poses_ = takes(3);
  takes_spatial_poses_ = takes(6);
  given_ = spec.steps;
}

void ChannelTerms::add_parameters() {
  const std::set<std::string> of_motion = names_in(steps_.motion);
  std::set<std::string> of_corrections = names_in(steps_.correct);
  for (const auto& [sender, own] : given_->senders) {
    of_corrections.merge(names_in(own.correct));
    for (const auto& [name, value] : own.parameters) steps_.parameters.try_emplace(name, NAN);
  }
  for (const auto& [name, value] : given_->parameters) {
    if (!of_motion.contains(name) && !of_corrections.contains(name))
      throw std::invalid_argument("no model has the parameter " + name);
    if (of_corrections.contains(name)) steps_.parameters[name] = value;
    if (!of_motion.contains(name)) continue;
    steps_.motion.parameters.push_back(name);
    steps_.motion_parameters.push_back(value);
  }
}

void ChannelTerms::add_senders() {
  if (given_->senders.empty()) return;
  SenderColumns& columns = steps_.calibration;
  for (const auto& [sender, own] : given_->senders) {
    steps_.senders.number(sender);
    if (steps_.dim == 0) steps_.dim = static_cast<int>(std::max(own.bias.size(), own.scale.size()));
    columns.mount_size = std::max(columns.mount_size, own.mount.size());
    if (!own.correct.empty()) columns.correct = {steps_.correct};
  }
  if (steps_.dim == 0)
    throw std::invalid_argument("these senders need names, which show how many axes there are");
  columns.dim = steps_.dim;
  steps_.add_rows();
  for (const auto& [sender, own] : given_->senders) {
    const std::size_t row = steps_.senders.number(sender);
    const auto fill = [&, &id = sender](const char* name, const std::vector<double>& from,
                                        std::vector<double>& to, std::size_t width) {
      if (!from.empty() && from.size() != width)
        throw std::invalid_argument("the " + (name + (" of '" + id)) + "' must have " +
                                    std::to_string(width) + " numbers");
      std::ranges::copy(from, to.data() + row * width);
    };
    fill("bias", own.bias, columns.bias, columns.dim);
    fill("scale", own.scale, columns.scale, columns.dim);
    fill("mount", own.mount, columns.mount, columns.mount_size);
    columns.delay[row] = own.delay;
    if (!own.correct.empty()) columns.correct[row] = own.correct;
    for (const auto& [name, value] : own.parameters) {
      columns.parameters[row * steps_.parameters.size() +
                         std::distance(steps_.parameters.begin(), steps_.parameters.find(name))] = value;
    }
    steps_.settle_parameters(static_cast<Index>(row));
  }
}

Status ChannelTerms::trial(const Runtime& runtime, std::size_t dim, std::size_t pose_size) {
  Estimate estimate{std::vector<double>(dim, 1), std::vector<double>(dim * dim)};
  for (std::size_t i = 0; i < dim; ++i) estimate.cov[i * dim + i] = 1;
  const std::vector<double> pose(pose_size, 0.5);
  const Index sender =
      given_->senders.empty() ? steps_.number("") : steps_.number(given_->senders.begin()->first);
  MessageColumns columns;
  columns.append(view_of(estimate), sensors_.axes, {sender, 0, {pose, {}}}, true);
  const std::vector<Index> group{0};
  const auto call = columns.call({.name = "fuse", .fusion = Rule::average, .sensors = sensors_}, &steps_,
                                 Precision::f64, {{"group", group}});
  const RouteScope on_the_host(runtime.context(), "cpu");
  return runtime.apply(call.operation, call.arrays).get<Status>("member_status").front();
}

Status ChannelTerms::admit(const InfoView& message) const {
  if (!view_of(message).well_formed() || (!steps_.motion.model.empty() && !message.time))
    return Status::malformed;
  if (!steps_.names.empty() && message.mean.size() != steps_.names.size()) return Status::dimension_mismatch;
  // A sender without a row may lack a parameter of the channel's model.
  const auto is_unset = [&](const auto& parameter) {
    return std::isnan(parameter.second) && names_in(steps_.correct).contains(parameter.first);
  };
  if (std::ranges::any_of(steps_.parameters, is_unset) && !given_->senders.contains(Id(message.sender)))
    return Status::unknown_sender;
  const std::size_t size = takes_planar_poses_ || takes_spatial_poses_ ? message.pose.size() : 0;
  if (size == 0) return steps_.poses && !message.time ? Status::no_pose : Status::ok;
  if ((size != 3 && size != 6) || (!message.pose_cov.empty() && message.pose_cov.size() != size * size))
    return Status::no_pose;
  const bool is_taken = size == 3 ? takes_planar_poses_ : takes_spatial_poses_;
  return is_taken ? Status::ok : Status::dimension_mismatch;
}

Circumstances ChannelTerms::circumstances(const InfoView& message) {
  const bool takes_poses = takes_planar_poses_ || takes_spatial_poses_;
  return {.sender = steps_.number(message.sender),
          .time = message.time.value_or(0),
          .pose = takes_poses && !message.pose.empty() ? EstimateView{message.pose, message.pose_cov}
                                                       : EstimateView()};
}

}  // namespace fusegrad::host
