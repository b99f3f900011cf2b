#include "host/cli/terms.hpp"

#include <algorithm>
#include <cmath>
#include <stdexcept>

#include <boost/algorithm/string/case_conv.hpp>
#include <boost/algorithm/string/trim.hpp>
#include <fmt/format.h>

#include "host/batch/model_names.hpp"
#include "host/io/iso_time.hpp"
#include "host/wire/digits.hpp"

namespace fusegrad::cli {
namespace {

constexpr double kFirstGuess = 1;  // Of a parameter, which is most often a factor

/// As a header's names are read.
std::string plain(const std::string& word) { return boost::to_lower_copy(boost::trim_copy(word)); }

std::optional<double> time_in(const std::string& text) {
  if (text.empty()) return {};
  auto time = wire::parse_number(text);
  if (!time) time = host::read_iso_time(text);
  if (!time || !std::isfinite(*time))
    throw std::invalid_argument(fmt::format("--at takes seconds or an ISO 8601 time, not '{}'", text));
  return time;
}

}  // namespace

Terms::Terms(const BatchOptions& options)
    : options_(options),
      reading_({options.renames, options.axes, options.zero_is_unmeasured}),
      at_(time_in(options.steps.at)),
      sensors_(options.sensors) {
  const StepOptions& flags = options.steps;
  sensors_.check();
  const auto is_density = [](double value) { return value >= 0 && std::isfinite(value); };
  if (!std::ranges::all_of(flags.process_noise, is_density))
    throw std::invalid_argument("--process-noise must be finite, and 0 or more");
  // The engine refuses an unknown motion or period with no message to see, and so before a long read.
  if (host::names_in(flags.motion.model).empty())
    result_names({.name = "track", .names = {"x"}, .motion = {flags.motion.model}});
  if (flags.every && at_) throw std::invalid_argument("--at excludes --every");
  if (const auto gate = options.associate; gate && (*gate <= 0 || *gate >= 1))
    throw std::invalid_argument("an association's gate is a probability between 0 and 1, such as 0.999");
  if (flags.every) replay({}, {}, {}, *flags.every);
  steps_.motion = flags.motion;
  steps_.process_noise = flags.process_noise;
  std::ranges::transform(flags.motion.state, steps_.motion.state.begin(), plain);
  for (const auto& [name, value] : parse_assignments("--initial", flags.initial))
    steps_.motion.initial[plain(name)] = value;
  steps_.correct = flags.correct;
  if (!flags.senders.empty()) {
    std::set<std::string> parameters = host::names_in(flags.motion);
    parameters.merge(host::names_in(flags.correct));
    senders_.emplace(flags.senders, parameters, &reading_);
  }
  share_out_parameters();
  if (!flags.poses.empty()) steps_.poses = host::read_poses(flags.poses, steps_.senders, &reading_);
}

void Terms::share_out_parameters() {
  const std::set<std::string> of_motion = host::names_in(steps_.motion);
  std::set<std::string> of_corrections = host::names_in(steps_.correct);
  if (senders_) of_corrections.merge(senders_->names_in_models());
  for (const auto& [name, value] : parse_assignments("--set", options_.steps.parameters)) {
    if (of_corrections.contains(name)) steps_.parameters[name] = value;
    if (of_motion.contains(name)) {
      steps_.motion.parameters.push_back(name);
      steps_.motion_parameters.push_back(value);
    }
    const bool of_a_model = of_corrections.contains(name) || of_motion.contains(name);
    if (!of_a_model && !options_.steps.has_a_cost)
      throw std::invalid_argument(fmt::format("--set has {}, but no model has that parameter", name));
    if (!of_a_model) other_parameters_[name] = value;
    if (of_a_model && !std::isfinite(value))
      throw std::invalid_argument(fmt::format("--set must give {} a finite value", name));
  }
  for (const std::string& name : options_.steps.learn) {
    if (of_corrections.contains(name)) steps_.parameters.try_emplace(name, kFirstGuess);
  }
}

/// After the file of senders, whose values come first.
void Terms::start_learnt_parameters() {
  for (const std::string& name : options_.steps.learn) {
    if (!host::names_in(steps_.motion).contains(name) ||
        std::ranges::count(steps_.motion.parameters, name) > 0)
      continue;
    steps_.motion.parameters.push_back(name);
    steps_.motion_parameters.push_back(kFirstGuess);
  }
  steps_.calibration.dim = steps_.dim;
  steps_.add_rows();
}

std::vector<std::string> Terms::warnings() const {
  return reading_.warnings(steps_.poses != nullptr || (senders_ && senders_->has_mounts()));
}

host::ReadOptions Terms::read_options() {
  host::ReadOptions read{.keep = options_.steps.every ? host::Keep::all : options_.keep,
                         .wants_time = options_.steps.writes_times || steps_.uses_time(),
                         .scene = options_.scene,
                         .needs_ids = options_.needs_ids,
                         .reading = &reading_};
  std::ranges::transform(options_.names, std::back_inserter(read.names), plain);
  if (steps_.uses_time()) read.time_needed_by = steps_.motion.model.empty() ? "--poses" : "--motion";
  if (at_) {
    read.is_too_late = [this, at = *at_](std::string_view sender, double time) {
      return time - (senders_ ? senders_->delay_of(sender) : 0) > at;
    };
  }
  return read;
}

void Terms::settle(const host::MessageTable& messages) {
  if (std::exchange(is_settled_, true)) return;
  steps_.names = messages.names();
  if (messages.lost_ros_names() && options_.angles.empty())
    reading_.warn(
        "A file numbers its axes, so the ROS angles do not wrap. Add --names x,y,z,roll,pitch,yaw.");
  sensors_.axes = host::axis_positions("--axes", options_.axes, steps_.names);
  sensors_.check();
  if (!steps_.names.empty()) check_fit(sensors_, messages.first_dim());
  const std::vector<std::string> kept = steps_.kept_names(sensors_);
  sensors_.angles = host::axis_positions("--angles", options_.angles, kept);
  sensors_.check();
  steps_.dim = sensors_.kept_dim(messages.first_dim());
  if (steps_.dim == 0) return;
  std::vector<std::string> dropped = steps_.names;
  std::erase_if(dropped, [&](const std::string& name) { return std::ranges::count(kept, name) > 0; });
  if (senders_) senders_->apply_to(steps_, kept, dropped);
  if (!options_.steps.learn.empty()) start_learnt_parameters();
}

host::Circumstances Terms::circumstances(const host::MessageTable& messages,
                                         const host::MessageTable::Row& row) {
  const bool tells_senders = steps_.poses || steps_.calibration.dim > 0;
  return {.sender = tells_senders ? steps_.number(messages.sender(row)) : row.sender,
          .time = row.time,
          .pose = row.pose()};
}

std::vector<std::string> Terms::common_names(const Sensors& sensors) const {
  return result_names({.name = "to_common", .names = steps_.kept_names(sensors)});
}

void check_fit(const Sensors& sensors, int dim) {
  if (!sensors.fits(dim))
    throw std::invalid_argument(fmt::format("--axes and --angles must name axes from 0 to {}", dim - 1));
}

}  // namespace fusegrad::cli
