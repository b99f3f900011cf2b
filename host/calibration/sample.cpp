#include "host/calibration/sample.hpp"

#include <algorithm>
#include <cmath>

#include "fusegrad/plan.hpp"
#include "host/arrays/array_rows.hpp"

namespace fusegrad::host {

Sample Sample::read(const Runtime& runtime, const Operation& settings, const ArrayViews& inputs) {
  static_cast<void>(values_of<double>(inputs, "cov"));
  const Plan choose(
      {.name = "to_common",
       .sensors = {.axes = settings.sensors.axes, .min_variance = settings.sensors.min_variance}});
  const ArrayViews estimates = only(inputs, {"mean", "cov"});
  Results kept = choose.run(runtime, estimates);
  const std::size_t dim = choose.shapes(estimates).at("new_mean").shape.back();
  Sample all;
  all.status = take<Status>(kept, "status");
  const std::size_t count = all.status.size();
  all.mean = {take<double>(kept, "new_mean"), count, dim};
  all.cov = {take<double>(kept, "new_cov"), count, dim * dim};
  all.row = counting(count);
  all.doubt.assign(count, 1);
  all.sender = number_for_each(inputs, "sender", count);
  all.object = number_for_each(inputs, "group", count);
  all.group = ranks_of({all.object.begin(), all.object.end()});
  all.time = row_for_each(inputs, "time", count, 1);
  if (!inputs.contains("time") && (settings.poses || !settings.motion.model.empty()))
    throw std::invalid_argument(settings.poses ? "`poses` needs the time of each message"
                                               : "`motion` needs the time of each message");

  std::size_t size = 0;
  if (const auto pose = inputs.find("pose"); pose != inputs.end()) {
    const std::vector<std::size_t> shape = pose->second.shape.value_or(std::vector<std::size_t>());
    if (shape.empty()) throw std::invalid_argument("pose needs its shape");
    size = shape.back();
  }
  if (settings.poses) size = settings.poses->size();
  std::vector<double> pose = row_for_each(inputs, "pose", count, size);
  std::vector<double> pose_cov = row_for_each(inputs, "pose_cov", count, size * size);
  if (settings.poses) pose.resize(count * size, NAN);
  if (settings.poses && settings.poses->has_cov()) pose_cov.resize(pose.size() * size);
  const std::size_t cov_width = pose_cov.empty() ? 0 : size * size;
  all.pose = {std::move(pose), count, size};
  all.pose_cov = {std::move(pose_cov), count, cov_width};
  return all;
}

Sample Sample::subset(std::span<const Index> rows, std::vector<Index> groups) const {
  Sample some;
  some.mean = {picked(mean.values(), dim(), rows), rows.size(), dim()};
  some.cov = {picked(cov.values(), cov.width(), rows), rows.size(), cov.width()};
  some.pose = {picked(pose.values(), pose.width(), rows), rows.size(), pose.width()};
  some.pose_cov = {picked(pose_cov.values(), pose_cov.width(), rows), rows.size(), pose_cov.width()};
  some.sender = picked(sender, 1, rows);
  some.object = picked(object, 1, rows);
  some.time = picked(time, 1, rows);
  some.doubt = picked(doubt, 1, rows);
  some.sighting_error = picked(sighting_error, 3, rows);
  some.row = picked(row, 1, rows);
  some.group = std::move(groups);
  some.status = picked(status, 1, rows);
  return some;
}

bool Sample::has_times() const {
  return !time.empty() && std::ranges::all_of(time, [](double own) { return std::isfinite(own); });
}

void drop_loners(std::vector<Index>& rows, std::vector<std::int64_t>& keys) {
  const std::vector<Index> groups = ranks_of(keys);
  std::vector<Index> sizes(rows.size());
  for (const Index group : groups) ++sizes[group];
  std::vector<Index> kept;
  for (Index i = 0; i < std::ssize(rows); ++i) {
    if (sizes[groups[i]] > 1) kept.push_back(i);
  }
  rows = picked(rows, 1, kept);
  keys = picked(keys, 1, kept);
}

}  // namespace fusegrad::host
