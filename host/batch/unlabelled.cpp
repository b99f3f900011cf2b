#include "host/batch/unlabelled.hpp"

#include <cmath>
#include <map>
#include <utility>

namespace fusegrad::host {

void Candidates::add(EstimateView estimate, const Circumstances& message) {
  if (status_.emplace_back(admit(estimate, sensors_, &steps_, message)) != Status::ok) return;
  position_.push_back(status_.size() - 1);
  sender_.push_back(message.sender);
  columns_.append(estimate, sensors_.axes, message, true);
}

MessageColumns::Call Candidates::call() const {
  return columns_.call({.name = {}, .sensors = sensors_}, &steps_, Precision::f64, {{"sender", sender_}});
}

Association Candidates::associated(const Runtime& runtime, std::span<const Index> scene,
                                   std::span<const double> at, double gate) const {
  std::vector<Index> own_scene;
  std::vector<double> own_at;
  for (const std::size_t row : position_) {
    own_scene.push_back(scene.empty() ? 0 : scene[row]);
    if (!at.empty()) own_at.push_back(at[row]);
  }
  Association found;
  if (!position_.empty()) {
    MessageColumns::Call own = call();
    own.arrays["scene"] = own_scene;
    if (!own_at.empty()) own.arrays["at"] = own_at;
    found = associate(runtime, own.operation, own.arrays, gate);
  }

  Association all{.group = {}, .status = status_, .time = {}};
  std::vector<Index> numbers;  // Of the groups that were found, since the other rows each take one too
  Index groups = 0;
  for (std::size_t row = 0, next = 0; row < status_.size(); ++row) {
    const bool is_candidate = status_[row] == Status::ok;
    if (is_candidate && std::cmp_equal(found.group[next], numbers.size())) numbers.push_back(groups++);
    all.group.push_back(is_candidate ? numbers[found.group[next]] : groups++);
    if (!found.time.empty())
      all.time.push_back(is_candidate && std::isfinite(found.time[next]) ? found.time[next] : 0);
    if (is_candidate) all.status[row] = found.status[next++];
  }
  return all;
}

std::vector<Target> TargetSet::matched(const Runtime& runtime, const Operation& settings, ArrayViews arrays,
                                       std::size_t dim, double gate) const {
  EstimateColumns columns;
  bool has_cov = false;
  for (const Estimate* target : targets) {
    columns.append(view_of(*target));
    columns.cov.resize(columns.mean.size() * dim);
    has_cov = has_cov || !target->cov.empty();
  }
  arrays["target_mean"] = columns.mean;
  if (has_cov) arrays["target_cov"] = columns.cov;
  if (!scene.empty()) arrays["target_scene"] = scene;
  const Association found = match(runtime, settings, arrays, gate);
  std::vector<Target> all(found.group.size());
  for (std::size_t at = 0; at < all.size(); ++at) {
    if (found.group[at] != kUnmatched) all[at].estimate = targets[found.group[at]];
    all[at].missing = found.group[at] == kUnmatched && found.status[at] == Status::ok;
  }
  return all;
}

std::vector<Target> TargetSet::of_groups(const Runtime& runtime, const GroupBatches& fused, Index groups,
                                         std::span<const Index> scene_of, const Sensors& sensors,
                                         const Steps& steps, double gate) const {
  std::vector<Target> all(groups, {.missing = true});
  const std::size_t dim = targets.empty() ? 0 : targets.front()->mean.size();
  EstimateColumns estimates;
  std::vector<Index> rows;
  std::vector<Index> scenes;
  std::map<double, Index> moments;
  std::vector<Index> sender;
  for (Index group = 0; group < groups; ++group) {
    const FusedView one = fused.group(group);
    if (one.count == 0) all[group] = {};
    if (one.count == 0 || one.estimate.mean.size() != dim) continue;
    estimates.append(one.estimate);
    rows.push_back(group);
    scenes.push_back(scene_of.empty() ? 0 : scene_of[group]);
    sender.push_back(moments.try_emplace(one.time, moments.size()).first->second);
  }
  if (rows.empty()) return all;
  const Operation settings = after_conversion(
      {.name = "to_common", .sensors = without_axes(sensors), .names = steps.kept_names(sensors)});
  const ArrayViews arrays{{"mean", {estimates.mean, {rows.size(), dim}}},
                          {"cov", estimates.cov},
                          {"sender", sender},
                          {"scene", scenes}};
  for (std::size_t next = 0; const Target& target : matched(runtime, settings, arrays, dim, gate))
    all[rows[next++]] = target;
  return all;
}

}  // namespace fusegrad::host
