#include "host/association/common_estimates.hpp"

#include <map>

#include "fusegrad/plan.hpp"
#include "host/arrays/array_rows.hpp"
#include "host/arrays/degrees.hpp"
#include "host/arrays/estimate_view.hpp"

namespace fusegrad::host {

CommonEstimates::CommonEstimates(const Runtime& runtime, const Operation& settings, const ArrayViews& inputs,
                                 bool must_invert) {
  static_cast<void>(values_of<double>(inputs, "cov"));
  const bool moves = !settings.motion.model.empty();
  if (const ArrayViews idle = only(inputs, {"at", "process_noise", "motion_params"}); !moves && !idle.empty())
    throw std::invalid_argument("`" + idle.begin()->first + "` was given, but no `motion`");
  if (moves && !inputs.contains("time"))
    throw std::invalid_argument("`motion` needs the time of each message");
  Operation operation{.name = moves ? "predict" : "to_common",
                      .sensors = settings.sensors,
                      .names = settings.names,
                      .motion = moves ? settings.motion : Motion(),
                      .poses = settings.poses,
                      .correct = settings.correct};
  operation.sensors.gate = 0;
  const Plan plan(std::move(operation));
  angles = plan.space().angles();
  orientation = plan.space().orientation();
  if (settings.sensors.axes.empty()) other_units = angular_axes(plan.space().common(), angles);
  for (int axis = 0; settings.sensors.axes.empty() && axis < std::ssize(plan.space().common()); ++axis) {
    if (plan.space().is_rate(axis)) other_units.push_back(axis);
  }

  ArrayViews arrays =
      only(inputs, {"mean", "cov", "sender", "time", "bias", "scale", "delay", "mount", "lever", "pose",
                    "pose_cov", "correct_params", "at", "process_noise", "motion_params"});
  const std::size_t count =
      Plan({.name = "to_common"}).shapes(only(inputs, {"mean", "cov"})).at("status").shape.front();
  sender = number_for_each(inputs, "sender", count);
  scene = number_for_each(inputs, "scene", count);
  std::vector<std::string> wanted;
  if (moves)
    wanted.emplace_back("log_det");  // So that the conversion screens the messages and takes `sender`
  const std::vector<Index> group = moves ? ranks_of({scene.begin(), scene.end()}) : std::vector<Index>();
  const auto run_on_scenes = [&](ArrayViews own) {
    own["group"] = group;
    Results found = plan.run(runtime, own, {"log_det", "fused_time"});
    time = picked(take<double>(found, "fused_time"), 1, group);
    return found;
  };
  // With `group`, a row of process noise would be a scene's and not a message's. So the times come first.
  if (moves && !arrays.contains("at") && values_of<double>(arrays, "process_noise").size() >= count) {
    ArrayViews with_shared_noise = arrays;
    const double any_noise = 1;
    with_shared_noise["process_noise"] = std::span(&any_noise, 1);
    run_on_scenes(std::move(with_shared_noise));
    arrays["at"] = std::as_const(time);
  }
  const bool finds_times = moves && !arrays.contains("at");
  Results common = finds_times ? run_on_scenes(arrays) : plan.run(runtime, arrays, wanted);
  if (finds_times) arrays["group"] = group;
  dim = plan.shapes(arrays, wanted).at("new_mean").shape.back();
  if (!finds_times) time = row_for_each(arrays, "at", count, 1);
  estimates = {take<double>(common, "new_mean"), take<double>(common, "new_cov")};
  status = take<Status>(common, "status");
  if (!must_invert || status.empty()) return;
  std::ranges::transform(status, screen(runtime, estimates, static_cast<int>(dim), true), status.begin(),
                         [](Status first, Status next) { return first != Status::ok ? first : next; });
}

std::vector<std::vector<Index>> CommonEstimates::sets() const {
  const auto is_before = [&](Index a, Index b) {
    const EstimateView first = (*this)[a];
    const EstimateView second = (*this)[b];
    if (!std::ranges::equal(first.mean, second.mean))
      return std::ranges::lexicographical_compare(first.mean, second.mean);
    return std::ranges::lexicographical_compare(first.cov, second.cov);
  };
  std::map<std::pair<Index, Index>, std::vector<Index>> by_key;
  for (Index i = 0; i < std::ssize(status); ++i) {
    if (status[i] == Status::ok) by_key[{scene[i], sender[i]}].push_back(i);
  }
  std::vector<std::vector<Index>> all;
  for (auto& [key, set] : by_key) std::ranges::stable_sort(all.emplace_back(std::move(set)), is_before);
  std::ranges::stable_sort(all, [&](const std::vector<Index>& a, const std::vector<Index>& b) {
    if (scene[a.front()] != scene[b.front()]) return scene[a.front()] < scene[b.front()];
    return a.size() != b.size() ? a.size() > b.size() : std::ranges::lexicographical_compare(a, b, is_before);
  });
  return all;
}

std::vector<Index> CommonEstimates::sort() {
  std::vector<Index> rows;
  for (const std::vector<Index>& set : sets()) rows.insert(rows.end(), set.begin(), set.end());
  estimates = {picked(estimates.mean, dim, rows), picked(estimates.cov, dim * dim, rows)};
  status = picked(status, 1, rows);
  sender = picked(sender, 1, rows);
  scene = picked(scene, 1, rows);
  return rows;
}

}  // namespace fusegrad::host
