#include "host/cli/meetings.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "host/cli/matching.hpp"

namespace fusegrad::cli {
namespace {

using Row = BatchJob::Row;

constexpr std::size_t kRowsInAMeeting = 1 << 14;

Meeting all_together(std::span<const Row> rows, const auto& key_of) {
  Meeting meeting{rows};
  std::vector<Index> group_of_key;
  for (const Row& row : rows) {
    if (std::cmp_greater_equal(key_of(row), group_of_key.size())) group_of_key.resize(key_of(row) + 1, -1);
    Index& group = group_of_key[key_of(row)];
    if (group < 0) {
      group = static_cast<Index>(meeting.first.size());
      meeting.first.push_back(&row);
    }
    meeting.group.push_back(group);
  }
  return meeting;
}

/// Accounts for the rows that are there at no moment.
Replay replay_of(BatchJob& job, host::MessageTable& messages, const std::vector<Index>& group) {
  const BatchOptions& options = job.options();
  std::vector<double> time;
  std::vector<Index> sender;
  std::vector<Index> object;
  std::vector<std::uint64_t> rank;
  std::vector<std::uint64_t> epoch;
  for (const Row& row : messages.rows()) {
    time.push_back(job.terms().all_steps().corrected_time(job.terms().circumstances(messages, row)));
    sender.push_back(row.sender);
    object.push_back(row.object);
    rank.push_back(row.rank);
    epoch.push_back(row.epoch);
  }
  const Keys keys = options.keep == host::Keep::newest ? Keys{sender, object, rank, epoch} : Keys{};
  Replay moments = replay(time, group, keys, options.steps.every.value_or(0), options.steps.motion.max_age);

  std::vector<bool> is_there(time.size());
  for (const Index message : moments.message) is_there[message] = true;
  for (std::size_t i = 0; i < time.size(); ++i) {
    if (!std::isfinite(time[i])) {
      job.set_aside(messages, messages.rows()[i], Status::not_finite);
    } else if (!is_there[i] && messages.rows()[i].dim > 0) {
      messages.count_as_superseded(1);
    }
  }
  return moments;
}

void for_each_moment(BatchJob& job, host::MessageTable& messages, Meeting all,
                     const std::function<void(const Meeting&)>& visit) {
  if (const auto at = job.terms().at()) all.times.assign(all.first.size(), *at);
  if (!job.options().steps.every) return visit(all);

  const Replay moments = replay_of(job, messages, all.group);
  std::size_t next = 0;
  do {
    std::vector<Row> rows;
    Meeting meeting;
    for (; next < moments.message.size(); ++next) {
      const Index moment = moments.moment[next];
      if (rows.empty() || moment != moments.moment[next - 1]) {
        if (rows.size() >= kRowsInAMeeting) break;
        meeting.first.push_back(all.first[moments.group[moment]]);
        meeting.times.push_back(moments.time[moment]);
      }
      rows.push_back(messages.rows()[moments.message[next]]);
      meeting.group.push_back(static_cast<Index>(meeting.times.size() - 1));
    }
    meeting.rows = rows;
    visit(meeting);
    job.show_progress(messages,
                      messages.rows().size() * next / std::max<std::size_t>(moments.message.size(), 1));
  } while (next < moments.message.size());
}

}  // namespace

void for_each_meeting(BatchJob& job, host::MessageTable& messages, Index Row::* key,
                      const std::function<void(const Meeting&)>& visit) {
  if (!job.options().associate)
    return for_each_moment(job, messages,
                           all_together(messages.rows(), [&](const Row& row) { return row.*key; }), visit);
  Index groups = 0;
  const auto scene_of = [&](const Row& row) { return messages.scene_number(row); };
  for_each_moment(job, messages, all_together(messages.rows(), scene_of), [&](const Meeting& scenes) {
    Meeting meeting = associated(job, messages, scenes);
    meeting.first_number = std::exchange(groups, groups + static_cast<Index>(meeting.first.size()));
    visit(meeting);
  });
}

host::GroupBatches fused(BatchJob& job, const host::MessageTable& messages, const Meeting& meeting,
                         const Fusion& fusion, Precision precision) {
  Terms& terms = job.terms();
  host::GroupBatches results(fusion, terms.sensors(), precision, job.options().within, terms.steps());
  for (std::size_t i = 0; const Row& row : meeting.rows)
    results.add(meeting.group[i++], row.estimate(), nullptr, terms.circumstances(messages, row));
  results.set_times(meeting.times);
  results.fuse(job.runtime());
  return results;
}

}  // namespace fusegrad::cli
