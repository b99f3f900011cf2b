#include "host/pipeline/groups.hpp"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <set>
#include <utility>

#include "host/arrays/array_rows.hpp"

namespace fusegrad::host {
namespace {

constexpr std::size_t kNumbersInASlice = 1 << 16;
constexpr std::size_t kMembersInAReplayPart = 1 << 14;

/// The keys of a batch. With scenes, each label in each scene is an object of its own.
class BatchKeys {
 public:
  BatchKeys(const MessageBatch& messages, std::span<const Index> sender)
      : keys{sender.empty() ? messages.sender : sender, messages.object,
             messages.rank.empty() ? messages.counter : messages.rank, messages.epoch} {
    std::vector<std::int64_t> pairs;
    pairs.reserve(messages.scene.size());
    for (const Index scene : messages.scene)
      pairs.push_back(std::int64_t{scene} << 32 | messages.object[pairs.size()]);
    if (!pairs.empty()) keys.object = objects_ = ranks_of(pairs);
    if (!std::ranges::all_of(messages.time, [](double time) { return std::isnan(time); }))
      rank_times(messages.time);
  }

  Keys keys;

 private:
  /// A counter starts again when its sender does, so within an epoch the time comes first. That holds for the
  /// keys whose messages all have one.
  void rank_times(std::span<const double> time) {
    const auto key_of = [&](std::size_t row) { return std::pair(keys.sender[row], keys.object[row]); };
    std::set<std::pair<Index, Index>> untimed;
    for (std::size_t row = 0; row < time.size(); ++row) {
      if (!std::isfinite(time[row])) untimed.insert(key_of(row));
    }
    ages_.reserve(time.size());
    for (std::size_t row = 0; row < time.size(); ++row)
      ages_.push_back(!untimed.empty() && untimed.contains(key_of(row)) ? 0 : rank_of(time[row]));
    if (std::ranges::adjacent_find(keys.epoch, std::not_equal_to()) != keys.epoch.end()) {
      std::vector<std::pair<std::uint64_t, std::uint64_t>> pairs(time.size());
      for (std::size_t row = 0; row < time.size(); ++row) pairs[row] = {keys.epoch[row], ages_[row]};
      std::ranges::sort(pairs);
      for (std::size_t row = 0; row < time.size(); ++row)
        ages_[row] = std::ranges::lower_bound(pairs, std::pair(keys.epoch[row], ages_[row])) - pairs.begin();
    }
    keys.epoch = ages_;
  }

  std::vector<Index> objects_;
  std::vector<std::uint64_t> ages_;  ///< Sorts as the epoch and then the time do
};

Replay replay_of(Preprocessor& preprocessor, const MessageBatch& messages, const GroupBatch& all) {
  const Job& job = preprocessor.job();
  std::vector<double> time;
  time.reserve(all.rows.size());
  for (const Index row : all.rows) time.push_back(preprocessor.time_of(messages, row));
  const BatchKeys of_batch(messages, {});
  const auto own = [&]<class T>(std::span<const T> column) {
    return job.keep == Keep::newest ? picked(column, 1, all.rows) : std::vector<T>();
  };
  const auto& [sender, object, rank, epoch] = of_batch.keys;
  return replay(time, all.group, {own(sender), own(object), own(rank), own(epoch)}, job.every.value_or(0),
                job.steps->motion.max_age, job.until);
}

}  // namespace

void GroupBatch::group_by(std::span<const Index> key_of_message) {
  std::vector<Index> group_of_key;
  group.clear();
  first.clear();
  group.reserve(rows.size());
  for (const Index row : rows) {
    const std::size_t key = key_of_message.empty() ? 0 : key_of_message[row];
    if (key >= group_of_key.size()) group_of_key.resize(key + 1, -1);
    if (group_of_key[key] < 0) {
      group_of_key[key] = static_cast<Index>(first.size());
      first.push_back(row);
    }
    group.push_back(group_of_key[key]);
  }
}

void GroupBatch::clear() {
  for (std::vector<Index>* column : {&rows, &group, &first}) column->clear();
  times.clear();
  targets.clear();
}

std::vector<Index> newest_rows(const Runtime& runtime, const MessageBatch& messages,
                               std::span<const Index> sender) {
  return runtime.newest(BatchKeys(messages, sender).keys);
}

std::size_t slice_end(const Runtime& runtime, const MessageBatch& messages, std::span<const Index> rows,
                      std::size_t begin) {
  if (runtime.context().routes().cost == "cuda") return rows.size();
  std::size_t end = begin;
  for (std::size_t numbers = 0; end < rows.size() && numbers < kNumbersInASlice; ++end)
    numbers += messages.cov[rows[end]].size() + 4;
  return end;
}

std::vector<Index> for_each_moment(Preprocessor& preprocessor, const MessageBatch& messages,
                                   const GroupBatch& all, const std::function<void(GroupBatch&)>& visit) {
  const Replay moments = replay_of(preprocessor, messages, all);
  std::vector<bool> is_used(all.rows.size());
  GroupBatch part;
  for (std::size_t next = 0; next < moments.message.size(); ++next) {
    const Index moment = moments.moment[next];
    if (next == 0 || moment != moments.moment[next - 1]) {
      if (part.rows.size() >= kMembersInAReplayPart) {
        visit(part);
        part.clear();
      }
      part.first.push_back(all.first[moments.group[moment]]);
      part.times.push_back(moments.time[moment]);
    }
    is_used[moments.message[next]] = true;
    part.rows.push_back(all.rows[moments.message[next]]);
    part.group.push_back(static_cast<Index>(part.times.size() - 1));
  }
  visit(part);
  std::vector<Index> unused;
  for (std::size_t member = 0; member < is_used.size(); ++member) {
    if (!is_used[member]) unused.push_back(all.rows[member]);
  }
  return unused;
}

}  // namespace fusegrad::host
