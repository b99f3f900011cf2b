#include "host/association/common_estimates.hpp"

#include <cmath>
#include <map>
#include <numeric>

#include "host/batch/array_rows.hpp"
#include "host/batch/soundness.hpp"
#include "host/batch/steps.hpp"

namespace fusegrad::host {

CommonEstimates::CommonEstimates(const Runtime& runtime, const Operation& settings, const ArrayViews& inputs,
                                 bool must_invert) {
  static_cast<void>(values_of<double>(inputs, "cov"));
  Operation conversion{.name = "to_common",
                       .sensors = settings.sensors,
                       .names = settings.names,
                       .poses = settings.poses,
                       .correct = settings.correct};
  conversion.sensors.gate = 0;
  const ArrayViews given = only(inputs, {"mean", "cov", "sender", "time", "bias", "scale", "delay", "mount",
                                         "pose", "pose_cov", "correct_params"});
  Results common = runtime.apply(conversion, given);
  dim = results_of(conversion, given).at("new_mean").shape.back();
  estimates = {take<double>(common, "new_mean"), take<double>(common, "new_cov")};
  status = take<Status>(common, "status");
  sender = number_for_each(inputs, "sender", status.size());
  scene = number_for_each(inputs, "scene", status.size());

  Operation next = after_conversion(conversion);
  angles = next.sensors.angles;
  for (int axis = 0; const std::string& name : next.names) {
    if ((name == "roll" || name == "pitch" || name == "yaw" || name == "bearing") &&
        std::ranges::count(angles, axis) == 0)
      angles.push_back(axis);
    ++axis;
  }
  next.motion = settings.motion;
  if (!next.motion.model.empty()) {
    if (!inputs.contains("time")) throw std::invalid_argument("`motion` needs the time of each message");
    predict(runtime, next, inputs, common.get<double>("new_time"));
  } else if (const ArrayViews idle = only(inputs, {"at", "process_noise", "motion_params"}); !idle.empty()) {
    throw std::invalid_argument("`" + idle.begin()->first + "` was given, but no `motion`");
  }
  if (must_invert && !status.empty())
    note_faults(own_faults(runtime, Rule::information, estimates, static_cast<int>(dim)));
}

void CommonEstimates::predict(const Runtime& runtime, Operation operation, const ArrayViews& inputs,
                              const std::vector<double>& own_times) {
  time = row_for_each(inputs, "at", status.size(), 1);
  std::map<Index, double> latest;
  for (std::size_t i = 0; i < status.size(); ++i) {
    double& own = latest.try_emplace(scene[i], NAN).first->second;
    if (status[i] == Status::ok) own = std::fmax(own, own_times[i]);
  }
  for (const Index number : std::span(scene).subspan(time.size())) time.push_back(latest[number]);

  operation.name = "predict";
  ArrayViews arrays = only(inputs, {"process_noise", "motion_params"});
  arrays.insert({{"mean", {estimates.mean, {status.size(), dim}}},
                 {"cov", estimates.cov},
                 {"time", own_times},
                 {"at", time}});
  Results moved = runtime.apply(operation, arrays);
  estimates = {take<double>(moved, "new_mean"), take<double>(moved, "new_cov")};
  note_faults(moved.get<Status>("status"));
}

void CommonEstimates::note_faults(const std::vector<Status>& later) {
  std::ranges::transform(status, later, status.begin(),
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
