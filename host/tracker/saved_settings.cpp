#include "host/tracker/saved_settings.hpp"

#include "host/storage/archive.hpp"

namespace fusegrad {

// NOLINTBEGIN(misc-use-internal-linkage): the archive finds them by their arguments.
template <bool Reads>
void each_field(host::Archive<Reads>& archive, SenderCalibration& own) {
  archive(own.bias, own.scale, own.delay, own.mount, own.correct, own.parameters, own.lever, own.drift,
          own.drift_time);
}

template <bool Reads>
void each_field(host::Archive<Reads>& archive, std::shared_ptr<const PoseTable>& table) {
  PoseTable::Given given = table ? table->given() : PoseTable::Given();
  archive(given.size, given.sender, given.time, given.pose, given.cov, given.max_gap);
  if (Reads && given.size > 0)
    table = std::make_shared<const PoseTable>(given.size, given.sender, given.time, given.pose, given.cov,
                                              given.max_gap);
}
// NOLINTEND(misc-use-internal-linkage)

namespace host {
namespace {

void each_setting(TrackerOptions& options, const auto& visit) {
  auto& [steps, sensors, tracking, associate, prior, prior_time, matrix, notes] = options;
  auto& [names, senders, correct, parameters, poses, pose_senders, motion, process_noise, degrees, ticks] =
      steps;
  auto& [model, max_age, initial_variance, restart_after, smooth, state, measure, listed, initial, outliers] =
      motion;
  auto& [axes, angles, gate, min_variance] = sensors;
  auto& [lag, confirm, max_tracks] = tracking;
  visit("names", names);
  visit("senders", senders, pose_senders);
  visit("correct", correct);
  visit("set", parameters, listed);
  visit("poses", poses);
  visit("motion", model);
  visit("process_noise", process_noise);
  visit("degrees", degrees);
  visit("time_unit", ticks);
  visit("max_age", max_age);
  visit("initial_variance", initial_variance);
  visit("restart_after", restart_after);
  visit("state", state);
  visit("measure", measure);
  visit("initial", initial);
  visit("outliers", outliers);
  visit("axes", axes);
  visit("angles", angles);
  visit("gate", gate);
  visit("min_variance", min_variance);
  visit("lag", lag);
  visit("confirm", confirm);
  visit("max_tracks", max_tracks);
  visit("associate", associate);
  visit("prior", prior.mean, prior.cov, prior_time);
  visit("matrix", matrix);
  visit("notes", notes);
}

}  // namespace

SavedSettings save_settings(const TrackerOptions& options) {
  SavedSettings saved;
  each_setting(const_cast<TrackerOptions&>(options), [&](const char* name, const auto&... values) {
    ArchiveWriter out;
    out(values...);
    saved[name] = std::move(out.bytes);
  });
  return saved;
}

TrackerOptions load_settings(const SavedSettings& saved) {
  TrackerOptions options;
  each_setting(options, [&](const char* name, auto&... values) {
    if (!saved.contains(name)) refuse_as_damaged();
    ArchiveReader{saved.at(name)}(values...);
  });
  return options;
}

std::string first_difference(const SavedSettings& one, const SavedSettings& other) {
  for (const auto& [name, bytes] : one) {
    if (name != "notes" && name != "max_tracks" && (!other.contains(name) || other.at(name) != bytes))
      return name;
  }
  return {};
}

}  // namespace host
}  // namespace fusegrad
