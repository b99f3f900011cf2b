/// The files of senders and poses, for a node's channel.
#include <algorithm>
#include <cmath>

#include "host/batch/model_names.hpp"
#include "host/io/input_error.hpp"
#include "host/io/sender_files.hpp"

namespace fusegrad::host {
namespace {

void add_calibrations(ChannelSteps& channel, const Sensors& sensors, const std::string& path) {
  std::set<std::string> parameters = names_in(channel.motion);
  parameters.merge(names_in(channel.correct));
  const SenderFile file(path, parameters);
  Steps steps;
  steps.names = channel.names;
  steps.motion = channel.motion;
  steps.process_noise = channel.process_noise;
  steps.correct = channel.correct;
  for (const auto& [name, value] : channel.parameters) {
    if (names_in(channel.correct).contains(name)) steps.parameters[name] = value;
  }
  steps.dim =
      sensors.kept_dim(channel.names.empty() ? file.stated_dim() : static_cast<int>(channel.names.size()));
  if (steps.dim == 0)
    throw InputError(path, "this does not show how many axes there are; give the channel names");
  const std::vector<std::string> kept = steps.kept_names(sensors);
  std::vector<std::string> dropped = channel.names;
  std::erase_if(dropped, [&](const std::string& name) { return std::ranges::count(kept, name) > 0; });
  file.apply_to(steps, kept, dropped);

  channel.process_noise = steps.process_noise;
  for (std::size_t k = 0; k < steps.motion.parameters.size(); ++k)
    channel.parameters.try_emplace(steps.motion.parameters[k], steps.motion_parameters[k]);
  const SenderColumns& columns = steps.calibration;
  for (Index sender = 0; sender < steps.senders.size(); ++sender) {
    const auto row = [&](const std::vector<double>& all, std::size_t width) {
      const auto own = row_of(all, sender, width);
      return std::vector(own.begin(), own.end());
    };
    SenderCalibration& own = channel.senders[steps.senders[sender]];
    own = {row(columns.bias, columns.dim), row(columns.scale, columns.dim), columns.delay[sender],
           row(columns.mount, columns.mount_size), columns.correct.empty() ? "" : columns.correct[sender]};
    for (std::size_t at = sender * steps.parameters.size(); const auto& [name, ignored] : steps.parameters) {
      if (const double value = columns.parameters[at++]; !std::isnan(value)) own.parameters[name] = value;
    }
  }
}

}  // namespace

ChannelSteps with_files(ChannelSteps steps, const Sensors& sensors, const std::string& senders_path,
                        const std::string& poses_path) {
  if (!senders_path.empty()) add_calibrations(steps, sensors, senders_path);
  if (poses_path.empty()) return steps;
  Numbering senders;
  steps.poses = read_poses(poses_path, senders);
  for (Index sender = 0; sender < senders.size(); ++sender) steps.pose_senders.push_back(senders[sender]);
  return steps;
}

}  // namespace fusegrad::host
