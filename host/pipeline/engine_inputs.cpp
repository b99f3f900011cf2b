#include "host/pipeline/engine_inputs.hpp"

#include <algorithm>
#include <cmath>
#include <stdexcept>
#include <utility>

#include "host/arrays/array_rows.hpp"
#include "host/arrays/degrees.hpp"

namespace fusegrad::host {

ArrayView EngineInputs::real(const std::string& name, std::span<const double> values) {
  if (precision_ == Precision::f64) return values;
  narrow_[name].assign(values.begin(), values.end());
  return std::as_const(narrow_[name]);
}

void EngineInputs::gather(Preprocessor& preprocessor, const MessageBatch& messages,
                          std::span<const Index> rows, std::size_t dim, Precision precision) {
  const Job& job = preprocessor.job();
  precision_ = precision;
  arrays.clear();
  add_estimates(preprocessor, messages, rows, dim);
  // A group of one sender's messages has nothing to pool, so there each counts as a sender of its own.
  const bool has_subgroups = job.within || (job.is_robust() && job.by == GroupBy::object);
  if (has_subgroups || preprocessor.tells_senders() || job.task == Task::track)
    add_senders(preprocessor, messages, rows);
  if (preprocessor.is_plain()) return;
  if (job.uses_time() || preprocessor.drifts()) {
    std::vector<double>& time = wide_["time"] = picked(messages.time, 1, rows);
    for (double& own : std::span(time).first(job.is_live || !job.uses_time() ? time.size() : 0))
      own = std::isnan(own) ? 0 : own / job.steps->ticks_in_a_second;
    arrays["time"] = {time, {rows.size()}};
  }
  preprocessor.add_tables(arrays);
  if (!messages.pose.values().empty()) add_poses(preprocessor.steps(), messages, rows);
}

void EngineInputs::add_senders(Preprocessor& preprocessor, const MessageBatch& messages,
                               std::span<const Index> rows) {
  if (arrays.contains("sender")) return;
  sender_.clear();
  for (const Index row : rows) sender_.push_back(preprocessor.sender_of(messages, row));
  arrays["sender"] = sender_;
}

void EngineInputs::add_estimates(const Preprocessor& preprocessor, const MessageBatch& messages,
                                 std::span<const Index> rows, std::size_t dim) {
  const std::vector<int>& axes = preprocessor.job().sensors.axes;
  const std::vector<int>& in_degrees = preprocessor.axes_in_degrees();
  const auto is_gap = [](Index row, Index next) { return next != row + 1; };
  EstimateView all;
  if (axes.empty() && in_degrees.empty() && !rows.empty() &&
      std::ranges::adjacent_find(rows, is_gap) == rows.end()) {
    all = {{messages.mean[rows[0]].data(), rows.size() * dim},
           {messages.cov[rows[0]].data(), rows.size() * dim * dim}};
  } else {
    estimates_.clear();
    estimates_.mean.reserve(rows.size() * dim);
    estimates_.cov.reserve(rows.size() * dim * dim);
    for (const Index row : rows) estimates_.append(view_of(messages, row), axes);
    scale_axes(estimates_.mean, estimates_.cov, dim, in_degrees, kDegree);
    all = {estimates_.mean, estimates_.cov};
  }
  arrays["mean"] = {all.mean, {rows.size(), dim}};
  arrays["cov"] = real("cov", all.cov);
}

/// A planar pose beside spatial ones becomes spatial. With a table of poses, a message that has none gets
/// NaN, and so the table's. Otherwise it gets zeros, which leave it as it is.
void EngineInputs::add_poses(const ChannelSteps& steps, const MessageBatch& messages,
                             std::span<const Index> rows) {
  const PoseTable* table = steps.poses.get();
  std::size_t widest = 0;
  bool has_cov = false;
  for (const Index row : rows) {
    widest = std::max(widest, messages.pose[row].size());
    has_cov = has_cov || (!messages.pose[row].empty() && !messages.pose_cov[row].empty());
  }
  if (widest == 0) return;
  const std::size_t size = table != nullptr ? table->size() : widest;
  if (widest > size)
    throw std::invalid_argument("the messages have poses in three dimensions, but `poses` in two");
  std::vector<double>& pose = wide_["pose"];
  std::vector<double>& cov = wide_["pose_cov"];
  pose.assign(rows.size() * size, 0);
  cov.assign(has_cov ? pose.size() * size : 0, 0);
  for (std::size_t at = 0; at < rows.size(); ++at) {
    const EstimateView own{messages.pose[rows[at]], messages.pose_cov[rows[at]]};
    const std::size_t count = own.mean.size();
    const auto place = [&](std::size_t axis) { return count < size && axis == 2 ? 5 : axis; };
    if (count == 0 && table != nullptr) pose[at * size] = NAN;
    for (std::size_t i = 0; i < count; ++i) {
      pose[at * size + place(i)] = own.mean[i];
      for (std::size_t j = 0; j < count && !own.cov.empty(); ++j)
        cov[(at * size + place(i)) * size + place(j)] = own.cov[i * count + j];
    }
  }
  if (steps.degrees) scale_axes(pose, cov, size, pose_angles(size), kDegree);
  arrays["pose"] = {pose, {rows.size(), size}};
  if (has_cov) arrays["pose_cov"] = real("pose_cov", cov);
}

std::optional<std::string> EngineInputs::add_extras(const Job& job, const std::string& operation,
                                                    Selection rows, Selection groups) {
  if (job.arrays.empty()) return {};
  std::optional<std::string> unknown;
  const std::vector<PortInfo> ports = ports_of(operation, precision_);
  for (const auto& [name, given] : job.arrays) {
    const auto port = std::ranges::find(ports, name, &PortInfo::name);
    if (port == ports.end()) {
      unknown = name;
    } else {
      add_extra(job, *port, rows, groups);
    }
  }
  return unknown;
}

void EngineInputs::add_extra(const Job& job, const PortInfo& port, Selection rows, Selection groups) {
  const std::string name(port.name);
  std::vector<std::size_t> shape = job.arrays.at(name).shape.value_or(std::vector<std::size_t>());
  std::span<const double> values = values_of<double>(job.arrays, name);
  if (std::cmp_greater(shape.size(), port.rank) && shape[0] == 1) shape.erase(shape.begin());
  if (std::cmp_greater(shape.size(), port.rank)) {
    const bool of_groups = port.rows == PortRows::group || (port.picked_by == "group" && groups.total > 0);
    if (of_groups && (job.associate > 0 || (job.every && !job.tracks())))
      throw std::invalid_argument("the groups are not known in advance here, so give one " + name +
                                  " for all");
    const auto& [wanted, total] = of_groups ? groups : rows;
    if (!wanted.empty() && shape[0] != total) {
      throw std::invalid_argument(name + " has " + std::to_string(shape[0]) + " rows, but there are " +
                                  std::to_string(total) + (of_groups ? " groups" : " kept messages"));
    }
    values = wide_[name] = picked(values, values.size() / std::max<std::size_t>(shape[0], 1), wanted);
    shape[0] = wanted.size();
  }
  ArrayView& view = arrays[name] = port.type == VarType::f32 ? real(name, values) : ArrayView(values);
  view.shape = shape;
}

}  // namespace fusegrad::host
