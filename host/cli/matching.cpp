#include "host/cli/matching.hpp"

#include <algorithm>
#include <utility>

#include "host/io/input_error.hpp"

namespace fusegrad::cli {
namespace {

host::Candidates candidates_among(BatchJob& job, const host::MessageTable& messages,
                                  std::span<const BatchJob::Row> rows) {
  Terms& terms = job.terms();
  host::Candidates candidates(terms.sensors(), terms.all_steps());
  for (const BatchJob::Row& row : rows) candidates.add(row.estimate(), terms.circumstances(messages, row));
  return candidates;
}

}  // namespace

Meeting associated(BatchJob& job, const host::MessageTable& messages, const Meeting& scenes) {
  std::vector<double> at;
  for (const Index scene : std::span(scenes.group).first(scenes.times.empty() ? 0 : scenes.group.size()))
    at.push_back(scenes.times[scene]);
  Association found = candidates_among(job, messages, scenes.rows)
                          .associated(job.runtime(), scenes.group, at, job.options().associate.value_or(0));
  Meeting meeting{.rows = scenes.rows, .group = std::move(found.group), .status = std::move(found.status)};
  for (std::size_t row = 0; row < meeting.rows.size(); ++row) {
    if (std::cmp_less(meeting.group[row], meeting.first.size())) continue;
    meeting.first.push_back(&meeting.rows[row]);
    if (!found.time.empty()) meeting.times.push_back(found.time[row]);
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
  const host::Candidates candidates = candidates_among(job_, messages, messages.rows());
  if (candidates.positions().empty()) return targets;
  host::Numbering scenes;
  std::vector<Index> scene;
  scene.reserve(candidates.positions().size());
  for (const std::size_t row : candidates.positions())
    scene.push_back(scenes.number(messages.scene(messages.rows()[row])));
  host::MessageColumns::Call call = candidates.call();
  call.arrays["scene"] = scene;
  const std::optional<double> at = job_.terms().at();
  if (at) call.arrays["at"] = std::span(&*at, 1);
  const auto found = target_set(scenes).matched(job_.runtime(), call.operation, call.arrays, dim(),
                                                job_.options().associate.value_or(0));
  for (std::size_t next = 0; const host::Target& target : found)
    targets[candidates.positions()[next++]] = target;
  return targets;
}

std::vector<host::Target> UnlabelledTargets::of_groups(const host::MessageTable& messages,
                                                       const Meeting& meeting,
                                                       const host::GroupBatches& fused) const {
  if (for_all_ != nullptr || meeting.first.empty()) return {meeting.first.size(), host::Target{for_all_}};
  host::Numbering scenes;
  std::vector<Index> scene;
  scene.reserve(meeting.first.size());
  for (const BatchJob::Row* first : meeting.first) scene.push_back(scenes.number(messages.scene(*first)));
  return target_set(scenes).of_groups(job_.runtime(), fused, static_cast<Index>(scene.size()), scene,
                                      job_.terms().sensors(), job_.terms().all_steps(),
                                      job_.options().associate.value_or(0));
}

std::size_t UnlabelledTargets::dim() const {
  const host::Steps& steps = job_.terms().all_steps();
  return std::max(steps.common_dim(job_.terms().sensors(), steps.dim), 1);
}

host::TargetSet UnlabelledTargets::target_set(host::Numbering& scenes) const {
  host::TargetSet set;
  for (const host::TargetRows::Row& row : file_.rows) {
    if (row.estimate.mean.size() != dim()) {
      throw host::InputError(
          file_.path, row.line,
          fmt::format("this target has {} axes, but the messages have {}", row.estimate.mean.size(), dim()));
    }
    set.targets.push_back(&row.estimate);
    if (!row.scene.empty()) set.scene.push_back(scenes.number(row.scene));
  }
  return set;
}

}  // namespace fusegrad::cli
