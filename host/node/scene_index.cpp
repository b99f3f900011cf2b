#include "host/node/scene_index.hpp"

#include <algorithm>
#include <cmath>
#include <unordered_set>

#include "host/arrays/array_rows.hpp"
#include "host/arrays/chi_squared.hpp"
#include "host/association/common_estimates.hpp"
#include "host/pipeline/admission.hpp"

namespace fusegrad::host {

const SceneIndex::Entry* SceneIndex::entry_of(const Item& item) const {
  const auto handle = item.entry.lock();
  return handle && !memory_.expired(**handle) ? *handle : nullptr;
}

/// Returns the message's time in seconds, less its sender's delay, or 0 without a motion.
double SceneIndex::time_of(const Entry& entry) const {
  if (!pipeline_->job().has_motion()) return 0;
  const ChannelSteps& steps = pipeline_->preprocessor().steps();
  const auto sender = steps.senders.find(entry.message.sender);
  return entry.message.time.value_or(NAN) / steps.ticks_in_a_second -
         (sender != steps.senders.end() ? sender->second.delay : 0);
}

void SceneIndex::update(const Runtime& runtime, std::span<const Entry* const> arrivals) {
  arrivals_.assign(arrivals.begin(), arrivals.end());
  first_new_ = std::ssize(items_);
  const auto is_beyond = [&](const Entry* entry) { return time_of(*entry) > until_; };
  const Entry* latest = latest_ >= 0 ? entry_of(items_[latest_]) : nullptr;
  const bool has_latest =
      !pipeline_->job().has_motion() || (latest != nullptr && time_of(*latest) >= latest_time_);
  const bool lasts = has_latest && items_.size() + arrivals.size() < 2 * built_;
  if (!lasts || std::ranges::any_of(arrivals, is_beyond)) return rebuild(runtime);
  add(runtime, arrivals);
}

/// The boxes last for half the messages' usual age, in which a fair share of them are replaced.
void SceneIndex::rebuild(const Runtime& runtime) {
  std::vector<const Entry*> all;
  for (const auto& [object, senders] : scene_) memory_.append_members(senders, all);
  std::vector<double> times;
  for (const Entry* entry : all) {
    if (std::isfinite(time_of(*entry))) times.push_back(time_of(*entry));
  }
  if (times.empty()) times.push_back(0);
  std::ranges::nth_element(times, times.begin() + std::ssize(times) / 2);
  from_ = std::ranges::max(times);
  until_ = from_ + (from_ - times[times.size() / 2]) / 2;
  items_.clear();
  boxes_.clear();
  latest_ = -1;
  first_new_ = 0;
  add(runtime, all);
  built_ = all.size();
}

void SceneIndex::add(const Runtime& runtime, std::span<const Entry* const> entries) {
  const Job& job = pipeline_->job();
  MessageBatch messages;
  std::map<int, std::vector<Index>> rows;
  for (Index row = 0; const Entry* entry : entries) {
    InfoView message = InfoView::of(entry->message);
    message.object = {};
    messages.add(message);
    if (pipeline_->preprocessor().admit(messages, row) == Status::ok && !is_absurd(message, job))
      rows[job.sensors.kept_dim(static_cast<int>(message.mean.size()))].push_back(row);
    ++row;
  }
  for (const auto& [dim, own] : rows) add(runtime, entries, messages, own, dim);
}

void SceneIndex::add(const Runtime& runtime, std::span<const Entry* const> entries,
                     const MessageBatch& messages, std::span<const Index> rows, int dim) {
  Preprocessor& preprocessor = pipeline_->preprocessor();
  const Job& job = pipeline_->job();
  EngineInputs inputs;
  inputs.gather(preprocessor, messages, rows, dim, Precision::f64);
  inputs.add_senders(preprocessor, messages, rows);
  Operation settings = preprocessor.operation({});
  settings.motion.max_age = INFINITY;
  // A message may be later than the start of the stretch, so the first estimate is of its own time.
  const std::vector<Index> each_alone = counting(rows.size());
  if (job.has_motion()) inputs.arrays["scene"] = each_alone;
  std::vector<double> at(rows.size());
  std::vector<CommonEstimates> along;
  const double end = job.every ? next_multiple(until_, *job.every) : until_;
  for (const double share : job.has_motion() && end > from_ ? std::vector{0.0, 0.5, 1.0} : std::vector{0.0}) {
    for (std::size_t i = 0; i < rows.size(); ++i)
      at[i] = std::fmax(from_ + share * (end - from_), time_of(*entries[rows[i]]));
    if (job.has_motion()) inputs.arrays["at"] = at;
    along.emplace_back(runtime, settings, inputs.arrays, true);
  }

  const CommonEstimates& first = along.front();
  const std::size_t d = first.dim;
  const double limit = gate_limits(job.associate, d).back();
  Boxes& boxes = boxes_[dim];
  const std::size_t old = boxes.items.size();
  for (std::size_t i = 0; i < rows.size(); ++i) {
    if (first.status[i] != Status::ok) continue;
    boxes.estimates.append(first[i]);
    for (const CommonEstimates& later : std::span(along).subspan(1)) {
      if (later.status[i] == Status::ok) cover_too(later[i], limit, boxes.estimates, boxes.items.size());
    }
    const Entry& entry = *entries[rows[i]];
    const auto item = static_cast<Index>(items_.size());
    if (!entry.handle) entry.handle = std::make_shared<const Entry* const>(&entry);
    items_.push_back({entry.handle, dim, boxes.items.size()});
    boxes.items.push_back(item);
    if (latest_ < 0 || time_of(entry) >= latest_time_)
      std::tie(latest_, latest_time_) = std::pair(item, time_of(entry));
  }
  if (!boxes.index)
    boxes.index = std::make_unique<Neighbourhoods>(boxes.estimates, d, turning_axes(first), limit);
  for (std::size_t row = old; row < boxes.items.size(); ++row) {
    boxes.index->place(static_cast<Index>(row), 0,
                       {row_of(boxes.estimates.mean, row, d), row_of(boxes.estimates.cov, row, d * d)});
  }
  boxes.index->pack(0);
}

void SceneIndex::append_overlapping(Index item, bool is_new, std::vector<Index>& items) {
  constexpr std::size_t kMostOverlaps = 256;
  Item& own = items_[item];
  if (own.is_vague && !is_new) return;
  const Boxes& boxes = boxes_.at(own.dim);
  const std::size_t d = boxes.estimates.mean.size() / boxes.items.size();
  std::vector<Index> rows;
  boxes.index->find(
      0, {row_of(boxes.estimates.mean, own.row, d), row_of(boxes.estimates.cov, own.row, d * d)}, rows);
  own.is_vague = rows.size() > kMostOverlaps;
  if (own.is_vague && !is_new) return;
  for (const Index row : rows) items.push_back(boxes.items[row]);
}

void SceneIndex::append_neighbourhood(std::vector<const Entry*>& members) {
  constexpr int kOverlaps = 3;
  if (4 * arrivals_.size() > built_) {
    for (const auto& [object, senders] : scene_) memory_.append_members(senders, members);
    return;
  }
  std::unordered_set<const Entry*> found(arrivals_.begin(), arrivals_.end());
  std::vector<Index> edge;
  for (auto item = std::ssize(items_); item-- > first_new_;) {
    if (found.contains(entry_of(items_[item]))) edge.push_back(static_cast<Index>(item));
  }
  std::unordered_set<Index> seen(edge.begin(), edge.end());
  std::vector<Index> next;
  for (int overlap = 0; overlap < kOverlaps; ++overlap) {
    for (const Index item : std::exchange(edge, {})) {
      next.clear();
      append_overlapping(item, overlap == 0, next);
      for (const Index other : next) {
        const Entry* entry = seen.insert(other).second ? entry_of(items_[other]) : nullptr;
        if (entry == nullptr || entry->crowds) continue;
        found.insert(entry);
        edge.push_back(other);
      }
    }
  }
  if (latest_ >= 0 && pipeline_->job().has_motion()) found.insert(entry_of(items_[latest_]));
  members.insert(members.end(), found.begin(), found.end());
}

}  // namespace fusegrad::host
