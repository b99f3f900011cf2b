#include "host/cli/matching.hpp"

#include <algorithm>
#include <cmath>
#include <map>

#include "fusegrad/associate.hpp"
#include "host/io/input_error.hpp"

namespace fusegrad::cli {
namespace {

/// The rows that can go to the engine together, with their senders.
struct Candidates {
  Candidates(BatchJob& job, const host::MessageTable& messages, std::span<const BatchJob::Row> rows) {
    Terms& terms = job.terms();
    for (const BatchJob::Row& row : rows) {
      const host::Circumstances message = terms.circumstances(messages, row);
      if (status.emplace_back(host::admit(row.estimate(), terms.sensors(), &terms.all_steps(), message)) !=
          Status::ok)
        continue;
      position.push_back(status.size() - 1);
      sender.push_back(message.sender);
      columns.append(row.estimate(), terms.sensors().axes, message, true);
    }
    call = columns.call({.name = {}, .sensors = terms.sensors()}, &terms.all_steps(), Precision::f64,
                        {{"sender", sender}});
  }

  std::vector<Status> status;  ///< Of every row
  std::vector<std::size_t> position;
  std::vector<Index> sender;
  host::MessageColumns columns;
  host::MessageColumns::Call call;
};

}  // namespace

Meeting associated(BatchJob& job, const host::MessageTable& messages, const Meeting& scenes) {
  Candidates candidates(job, messages, scenes.rows);
  std::vector<Index> scene;
  std::vector<double> at;
  for (const std::size_t row : candidates.position) {
    scene.push_back(scenes.group[row]);
    if (!scenes.times.empty()) at.push_back(scenes.times[scene.back()]);
  }
  ArrayViews& arrays = candidates.call.arrays;
  arrays["scene"] = scene;
  if (!at.empty()) arrays["at"] = at;
  const Association found =
      associate(job.runtime(), candidates.call.operation, arrays, job.options().associate.value_or(0));

  Meeting meeting{.rows = scenes.rows, .status = candidates.status};
  std::vector<Index> numbers;  // Of the association's groups, since the other rows each take one too
  for (std::size_t row = 0, next = 0; row < meeting.rows.size(); ++row) {
    const bool is_candidate = candidates.status[row] == Status::ok;
    const auto fresh = static_cast<Index>(meeting.first.size());
    if (is_candidate && std::cmp_equal(found.group[next], numbers.size())) numbers.push_back(fresh);
    if (meeting.group.emplace_back(is_candidate ? numbers[found.group[next]] : fresh) == fresh) {
      meeting.first.push_back(&meeting.rows[row]);
      if (!found.time.empty())
        meeting.times.push_back(is_candidate && std::isfinite(found.time[next]) ? found.time[next] : 0);
    }
    if (is_candidate) meeting.status[row] = found.status[next++];
  }
  return meeting;
}

UnlabelledTargets::UnlabelledTargets(BatchJob& job, const std::string& path)
    : job_(job),
      file_(path, {.names = job.terms().common_names(job.terms().sensors()),
                   .needs_ids = false,
                   .scene = job.options().scene,
                   .reading = &job.terms().reading()}) {
  const auto found = std::ranges::find(file_.rows, TargetTable::kAnyObject, &host::TargetRows::Row::object);
  if (found != file_.rows.end()) for_all_ = &found->estimate;
}

std::vector<host::Target> UnlabelledTargets::of_rows(const host::MessageTable& messages) const {
  std::vector<host::Target> targets(messages.rows().size(), {for_all_});
  if (for_all_ != nullptr) return targets;
  Candidates candidates(job_, messages, messages.rows());
  std::vector<std::string_view> scenes;
  scenes.reserve(candidates.position.size());
  for (const std::size_t row : candidates.position) scenes.push_back(messages.scene(messages.rows()[row]));
  const std::optional<double> at = job_.terms().at();
  if (at) candidates.call.arrays["at"] = std::span(&*at, 1);
  for (std::size_t next = 0;
       const host::Target& target : matched(candidates.call.operation, candidates.call.arrays, scenes))
    targets[candidates.position[next++]] = target;
  return targets;
}

std::vector<host::Target> UnlabelledTargets::of_groups(const host::MessageTable& messages,
                                                       const Meeting& meeting,
                                                       const host::GroupBatches& fused) const {
  std::vector<host::Target> targets(meeting.first.size(), {for_all_});
  if (for_all_ != nullptr) return targets;
  const host::Steps& steps = job_.terms().all_steps();
  const Sensors& sensors = job_.terms().sensors();
  const int dim = steps.common_dim(sensors, steps.dim);
  host::EstimateColumns estimates;
  std::vector<std::size_t> groups;
  std::vector<std::string_view> scenes;
  std::map<double, Index> moments;  // Each counts as a sender, so that a target is free again at the next.
  std::vector<Index> sender;
  for (Index group = 0; group < std::ssize(targets); ++group) {
    const host::FusedView one = fused.group(group);
    if (one.count == 0 || one.estimate.dim() != dim) continue;
    estimates.append(one.estimate);
    groups.push_back(group);
    scenes.push_back(messages.scene(*meeting.first[group]));
    sender.push_back(moments.try_emplace(one.time, moments.size()).first->second);
  }
  if (groups.empty()) return targets;
  const Operation settings = host::after_conversion(
      {.name = "to_common", .sensors = host::without_axes(sensors), .names = steps.kept_names(sensors)});
  const ArrayViews arrays{{"mean", {estimates.mean, {groups.size(), static_cast<std::size_t>(dim)}}},
                          {"cov", estimates.cov},
                          {"sender", sender}};
  for (std::size_t next = 0; const host::Target& target : matched(settings, arrays, scenes))
    targets[groups[next++]] = target;
  return targets;
}

/// An estimate that is not sound gets the default target, so that its own fault is the one that is reported.
std::vector<host::Target> UnlabelledTargets::matched(const Operation& settings, ArrayViews arrays,
                                                     std::span<const std::string_view> scenes) const {
  const host::Steps& steps = job_.terms().all_steps();
  const std::size_t dim = std::max(steps.common_dim(job_.terms().sensors(), steps.dim), 1);
  host::Numbering numbers;
  std::vector<Index> scene;
  for (const std::string_view name : scenes) scene.push_back(numbers.number(name));
  host::EstimateColumns targets;
  std::vector<Index> target_scene;
  bool has_cov = false;
  for (const host::TargetRows::Row& row : file_.rows) {
    if (!scenes.empty() && row.estimate.mean.size() != dim)
      throw host::InputError(
          file_.path, row.line,
          fmt::format("this target has {} axes, but the messages have {}", row.estimate.mean.size(), dim));
    targets.append(host::view_of(row.estimate));
    targets.cov.resize(targets.mean.size() * dim);
    has_cov = has_cov || !row.estimate.cov.empty();
    if (!row.scene.empty()) target_scene.push_back(numbers.number(row.scene));
  }
  if (scenes.empty()) return {};
  arrays.insert({{"scene", scene}, {"target_mean", targets.mean}});
  if (has_cov) arrays["target_cov"] = targets.cov;
  if (!target_scene.empty()) arrays["target_scene"] = target_scene;
  const Association found = match(job_.runtime(), settings, arrays, job_.options().associate.value_or(0));
  std::vector<host::Target> all(scenes.size());
  for (std::size_t at = 0; at < all.size(); ++at) {
    if (found.group[at] != kUnmatched) all[at].estimate = &file_.rows[found.group[at]].estimate;
    all[at].missing = found.group[at] == kUnmatched && found.status[at] == Status::ok;
  }
  return all;
}

}  // namespace fusegrad::cli
