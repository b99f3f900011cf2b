#include "host/calibration/sightings.hpp"

#include <cmath>
#include <numeric>

#include "host/batch/array_rows.hpp"
#include "host/batch/steps.hpp"

namespace fusegrad::host {

std::vector<Index> ranks_of(const std::vector<std::int64_t>& keys) {
  std::vector<std::int64_t> distinct = keys;
  std::ranges::sort(distinct);
  distinct.erase(std::ranges::unique(distinct).begin(), distinct.end());
  std::vector<Index> ranks;
  ranks.reserve(keys.size());
  for (const std::int64_t key : keys)
    ranks.push_back(static_cast<Index>(std::ranges::lower_bound(distinct, key) - distinct.begin()));
  return ranks;
}

Sightings Sightings::read(const Runtime& runtime, const Operation& settings, const ArrayViews& inputs) {
  static_cast<void>(values_of<double>(inputs, "cov"));
  const Operation choose{
      .name = "to_common",
      .sensors = {.axes = settings.sensors.axes, .min_variance = settings.sensors.min_variance}};
  const ArrayViews estimates = only(inputs, {"mean", "cov"});
  Results kept = runtime.apply(choose, estimates);
  Sightings all;
  all.dim = results_of(choose, estimates).at("new_mean").shape.back();
  all.status = take<Status>(kept, "status");
  all.mean = take<double>(kept, "new_mean");
  all.cov = take<double>(kept, "new_cov");
  const std::size_t count = all.status.size();
  all.row.resize(count);
  std::iota(all.row.begin(), all.row.end(), 0);
  all.sender = number_for_each(inputs, "sender", count);
  all.object = number_for_each(inputs, "group", count);
  all.group = ranks_of({all.object.begin(), all.object.end()});
  all.time = row_for_each(inputs, "time", count, 1);
  if (!inputs.contains("time") && (settings.poses || !settings.motion.model.empty()))
    throw std::invalid_argument(settings.poses ? "`poses` needs the time of each message"
                                               : "`motion` needs the time of each message");

  if (const auto pose = inputs.find("pose"); pose != inputs.end()) {
    const std::vector<std::size_t> shape = pose->second.shape.value_or(std::vector<std::size_t>());
    if (shape.empty()) throw std::invalid_argument("pose needs its shape");
    all.pose_size = shape.back();
  }
  if (settings.poses) all.pose_size = settings.poses->size();
  all.pose = row_for_each(inputs, "pose", count, all.pose_size);
  all.pose_cov = row_for_each(inputs, "pose_cov", count, all.pose_size * all.pose_size);
  if (settings.poses) all.pose.resize(count * all.pose_size, NAN);
  if (settings.poses && settings.poses->has_cov()) all.pose_cov.resize(all.pose.size() * all.pose_size);
  return all;
}

Sightings Sightings::subset(std::span<const Index> rows, std::vector<Index> groups) const {
  return {.dim = dim,
          .pose_size = pose_size,
          .row = picked(row, 1, rows),
          .sender = picked(sender, 1, rows),
          .object = picked(object, 1, rows),
          .group = std::move(groups),
          .status = picked(status, 1, rows),
          .mean = picked(mean, dim, rows),
          .cov = picked(cov, dim * dim, rows),
          .time = picked(time, 1, rows),
          .pose = picked(pose, pose_size, rows),
          .pose_cov = picked(pose_cov, pose_size * pose_size, rows)};
}

}  // namespace fusegrad::host
