#include "host/cli/terms.hpp"

#include <algorithm>
#include <cmath>
#include <stdexcept>

#include <boost/algorithm/string/case_conv.hpp>
#include <boost/algorithm/string/trim.hpp>
#include <fmt/format.h>

#include "host/io/iso_time.hpp"
#include "host/wire/digits.hpp"

namespace fusegrad::cli {
namespace {

/// As a header's names are read.
std::string plain(const std::string& word) { return boost::to_lower_copy(boost::trim_copy(word)); }

std::vector<int> positions(std::string_view flag, const std::vector<std::string>& words,
                           const std::vector<std::string>& names) {
  std::vector<int> found;
  for (const std::string& word : words) {
    if (const auto named = std::ranges::find(names, plain(word)); named != names.end()) {
      found.push_back(static_cast<int>(named - names.begin()));
    } else if (const auto number = wire::parse_count(plain(word))) {
      found.push_back(static_cast<int>(std::min<std::uint64_t>(*number, kMaxDim)));
    } else {
      throw std::invalid_argument(fmt::format("{} has '{}', but {}", flag, word,
                                              names.empty()
                                                  ? "the axes are numbered from 0; --names gives them names"
                                                  : fmt::format("the axes are {}", fmt::join(names, ","))));
    }
  }
  return found;
}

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
    : options_(options), at_(time_in(options.steps.at)), sensors_(options.sensors) {
  const StepOptions& flags = options.steps;
  sensors_.check();
  const auto is_density = [](double value) { return value >= 0 && std::isfinite(value); };
  if (!std::ranges::all_of(flags.process_noise, is_density))
    throw std::invalid_argument("--process-noise must be finite, and 0 or more");
  // The engine refuses an unknown motion or period with no message to see, and so before a long read.
  result_names({.name = "track", .names = {"x"}, .motion = flags.motion});
  if (flags.every) replay({}, {}, {}, *flags.every);
  steps_.motion = flags.motion;
  steps_.process_noise = flags.process_noise;
  if (!flags.senders.empty()) senders_.emplace(flags.senders);
  if (!flags.poses.empty()) steps_.poses = host::read_poses(flags.poses, steps_.senders);
}

host::ReadOptions Terms::read_options() const {
  host::ReadOptions read{.keep = options_.steps.every ? host::Keep::all : options_.keep,
                         .wants_time = options_.steps.writes_times || steps_.uses_time()};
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
  sensors_.axes = positions("--axes", options_.axes, steps_.names);
  sensors_.check();
  if (!steps_.names.empty()) check_fit(sensors_, messages.first_dim());
  const std::vector<std::string> kept = steps_.kept_names(sensors_);
  sensors_.angles = positions("--angles", options_.angles, kept);
  sensors_.check();
  steps_.dim = sensors_.kept_dim(messages.first_dim());
  if (!senders_ || steps_.dim == 0) return;
  std::vector<std::string> dropped = steps_.names;
  std::erase_if(dropped, [&](const std::string& name) { return std::ranges::count(kept, name) > 0; });
  senders_->apply_to(steps_, kept, dropped);
}

host::Circumstances Terms::circumstances(const host::MessageTable& messages,
                                         const host::MessageTable::Row& row) {
  const bool tells_senders = steps_.poses || senders_;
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
