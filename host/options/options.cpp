#include "host/options/options.hpp"

#include <algorithm>
#include <chrono>
#include <cmath>

#include <boost/algorithm/string/case_conv.hpp>
#include <boost/algorithm/string/trim.hpp>

#include "fusegrad/state_space.hpp"
#include "host/io/cells.hpp"
#include "host/io/header.hpp"
#include "host/io/input_error.hpp"
#include "host/wire/digits.hpp"

namespace fusegrad::host {
namespace {

std::string in_lower_case(const std::string& word) { return boost::to_lower_copy(boost::trim_copy(word)); }

double time_in(const std::string& text, double ticks_in_a_second) {
  auto time = wire::parse_number(text);
  time = time ? *time / ticks_in_a_second : read_iso_time(text);
  if (time && std::isfinite(*time)) return *time;
  throw OptionError("at", fmt::format("`at` takes seconds or an ISO 8601 time, not '{}'", text));
}

void check_each(const Options& options) {
  const std::vector<OptionInfo> all = options_for(options.use);
  for (const OptionInfo& option : all) {
    if (!options.has(option.name)) continue;
    // Calls on arrays may bring their own transitions in place of a motion, so the engine checks those.
    if (options.use != kForArrays && !options.has(option.needs) &&
        std::ranges::count(all, option.needs, &OptionInfo::name) > 0)
      throw OptionError(option.name, fmt::format("`{}` requires `{}`", option.name, option.needs));
    if (option.check != nullptr) at_option(option.name, [&] { option.check(options); });
  }
}

}  // namespace

Options::Options(Use its_use) : use(its_use) {
  if ((use & (kForTrack | kForTracker | kForTransform | kForCalibrate | kForScore)) != 0)
    job.keep = Keep::all;
  job.task = Task::transform;  // A calibration or a score takes messages into the common frame too.
  if ((use & (kForGradients | kForChannel)) != 0) job.task = Task::gradients;
  if (use == kForFuse) job.task = Task::fuse;
  if (use == kForFuse) fusion = Rule::robust;
  if (use == kForTrack || use == kForTracker) job.task = Task::track;
  if (use == kForAssociate) job.task = Task::associate;
}

void Choice::set(std::string_view word) const {
  const auto found = std::ranges::find(words, word);
  if (found == words.end())
    throw std::invalid_argument(fmt::format("{} is not one of {}", excerpt(word), fmt::join(words, ", ")));
  choose(found - words.begin());
}

void at_option(std::string_view name, const std::function<void()>& action) {
  try {
    action();
  } catch (const OptionError&) {
    throw;
  } catch (const std::invalid_argument& fault) {
    throw OptionError(name, fault.what());
  }
}

void resolve(Options& options) {
  if ((options.job.task == Task::track || options.cost == kInnovation) &&
      !options.job.arrays.contains("transition") && options.given.emplace("motion").second)
    options.steps.motion.model = kUsualMotion;
  check_each(options);
  Job& job = options.job;
  if (!options.rule.empty()) options.fusion.rule = rule_named(options.rule);
  if (!options.rule.empty() || job.task == Task::fuse) job.through = options.fusion;
  if (!options.within.empty()) job.within = rule_named(options.within);
  if (!options.at.empty()) job.at = time_in(options.at, options.ticks_in_a_second());
  job.publish_fused = !options.publish.empty();
  constexpr double kLongestSeconds = 1e9;
  job.max_age = std::chrono::round<std::chrono::nanoseconds>(
      std::chrono::duration<double>(std::min(options.window_seconds, kLongestSeconds)));

  Motion& motion = options.steps.motion;
  const bool tracks_live = options.use == kForChannel && options.cost == kInnovation;
  if (tracks_live && options.has("max_age"))
    motion.max_age = std::min(motion.max_age, options.window_seconds);
  for (std::vector<std::string>* names : {&options.steps.names, &motion.state})
    std::ranges::transform(*names, names->begin(), in_lower_case);
  for (const auto& [name, value] : std::exchange(motion.initial, {}))
    motion.initial[in_lower_case(name)] = value;
}

Sensors sensors_of(const Options& options, const std::vector<std::string>& names) {
  Sensors sensors = options.job.sensors;
  const auto check = [&] {
    sensors.check();
    if (!names.empty() && !sensors.fits(static_cast<int>(names.size())))
      throw std::invalid_argument(
          fmt::format("`axes` and `angles` must name axes from 0 to {}", names.size() - 1));
  };
  at_option("axes", [&] {
    sensors.axes = axis_positions("`axes`", options.axes, names);
    check();
  });
  if (options.angles.empty()) return sensors;
  at_option("angles", [&] {
    sensors.angles = axis_positions("`angles`", options.angles, StateSpace(names, sensors).kept());
    check();
  });
  return sensors;
}

}  // namespace fusegrad::host
