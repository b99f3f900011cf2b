#include "host/io/result_table.hpp"

#include <algorithm>
#include <array>
#include <tuple>

#include "host/arrays/array_rows.hpp"
#include "host/io/message_table.hpp"

namespace fusegrad::host {

std::string_view name_of(Label label) {
  constexpr std::array kNames{"sender", "receiver", "object",  "scene", "channel", "counter", "epoch",
                              "group",  "count",    "segment", "time",  "cost",    "object"};
  return kNames[static_cast<std::size_t>(label)];
}

ResultTable::ResultTable(const Job& job, bool has_epochs)
    : task_(job.task), has_group_rows_(job.task == Task::fuse || (job.task == Task::track && job.every)) {
  using enum Label;
  switch (job.task) {
    case Task::fuse:
      labels_ = {job.by == GroupBy::object ? object : sender, count};
      if (job.associate > 0) labels_ = {scene, group, count};
      if (job.has_motion()) labels_.push_back(time);
      break;
    case Task::track:
      labels_ = {job.associate > 0 ? track : object, segment, time, sender, counter};
      if (job.every) labels_.resize(3);
      break;
    case Task::transform:
      labels_ = {sender, object, counter, time};
      if (has_epochs) labels_.push_back(epoch);
      break;
    case Task::associate: labels_ = {scene, sender, object, group}; break;
    default:
      labels_ = {receiver, object, channel, counter, time, cost};
      if (!job.every) std::erase(labels_, time);
  }
}

std::vector<Index> ResultTable::order(const MessageBatch& messages, const ResultBatch& results) const {
  std::vector<Index> numbers =
      counting(has_group_rows_ ? results.of_groups.size() : results.of_members.size());
  if (task_ != Task::track) return numbers;
  std::vector<std::tuple<Index, double>> keys;
  keys.reserve(numbers.size());
  for (const Index number : numbers) {
    const ResultRow own = row(results, number);
    keys.emplace_back(labels_.front() == Label::track ? own.track : messages.object[own.message],
                      std::isnan(own.time) ? INFINITY : own.time);
  }
  std::ranges::stable_sort(numbers, {}, [&](Index number) { return keys[number]; });
  return numbers;
}

EstimateWriter::Cell cell_of(Label label, const MessageBatch& messages, const ResultRow& row) {
  switch (label) {
    case Label::sender:
    case Label::receiver: return messages.senders[messages.sender[row.message]];
    case Label::object: return messages.objects[messages.object[row.message]];
    case Label::scene: return scene_of(messages, row.message);
    case Label::counter: return messages.counter[row.message];
    case Label::epoch: return messages.epoch[row.message];
    case Label::group: return static_cast<std::uint64_t>(row.group);
    case Label::track: return static_cast<std::uint64_t>(row.track);
    case Label::count:
    case Label::segment: return static_cast<std::uint64_t>(row.result.count);
    case Label::time: return row.time;
    case Label::cost: return EstimateWriter::Number{row.result.cost};
    case Label::channel: break;
  }
  return std::string_view();
}

}  // namespace fusegrad::host
