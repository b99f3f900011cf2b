#include "host/node/answer.hpp"

#include <algorithm>
#include <cmath>
#include <unordered_map>
#include <utility>
#include <variant>

#include <boost/algorithm/string/join.hpp>
#include <boost/algorithm/string/predicate.hpp>

namespace fusegrad::host {
namespace {

/// Returns a flag for each row that a newer one hides from channels that keep only the newest. It returns
/// none if the inbox has dropped those rows already.
std::vector<bool> superseded_among(const MessageBatch& messages, std::span<const Index> rows,
                                   std::span<const std::shared_ptr<const Channels>> channels) {
  if (std::ranges::none_of(channels, [](const auto& list) { return list && keep_of(*list) != Keep::newest; }))
    return {};
  std::unordered_map<std::int64_t, std::size_t> newest(rows.size());
  for (std::size_t at = 0; const Index row : rows) {
    std::size_t& held =
        newest.try_emplace(std::int64_t{messages.sender[row]} << 32 | messages.object[row], at).first->second;
    if (messages[row].is_newer_than(messages[rows[held]])) held = at;
    ++at;
  }
  std::vector<bool> is_superseded(rows.size(), true);
  for (const auto& [pair, at] : newest) is_superseded[at] = false;
  return is_superseded;
}

bool states_its_frame(const MessageBatch& messages, Index row) {
  return !messages.pose[row].empty() || (!messages.names.empty() && !messages[row].names.empty());
}

/// Whether a channel can use all that a message says of its frame: its own names for the axes, and its pose.
bool fits_frame(const ChannelSpec& channel, const InfoView& message) {
  if (!channel.steps || channel.steps->names.empty()) return false;
  std::string listed(message.names);
  std::erase(listed, ' ');
  return listed.empty() || boost::iequals(listed, boost::join(channel.steps->names, ","));
}

}  // namespace

/// Lists a request for each row and channel, and remembers what the groups need.
void Answerer::list_requests(const MessageBatch& messages, std::span<const Index> rows,
                             std::span<const std::shared_ptr<const Channels>> channels,
                             LossNodeStats& counts) {
  requests_.clear();
  places_.clear();
  const std::vector<bool> is_superseded = superseded_among(messages, rows, channels);
  for (std::size_t at = 0; at < rows.size(); ++at) {
    const Index row = rows[at];
    const bool has_newer = !is_superseded.empty() && is_superseded[at];
    const bool too_large =
        std::cmp_greater(messages.mean[row].size(), options_.max_dim) && view_of(messages, row).well_formed();
    const bool has_frame = states_its_frame(messages, row);
    for (const auto& [channel, spec] : *channels[messages.sender[row]]) {
      if (std::holds_alternative<std::monostate>(spec->cost) || (has_newer && spec->keep == Keep::newest))
        continue;
      const bool is_unfit = too_large || (has_frame && !fits_frame(*spec, messages[row]));
      Request request{row, is_unfit ? Status::dimension_mismatch : Status::ok, &channel, spec.get(),
                      places_.size()};
      if (spec->has_groups && !is_unfit) {
        const GroupMemory::Place& place =
            places_.emplace_back(memory_.remember(channel, messages[row], spec->keep, spec->max_age));
        if (place.superseded) {
          request.refusal = Status::superseded;
        } else if (place.entry == nullptr) {
          ++counts.unremembered;
          continue;
        }
      }
      enlist(messages, request);
      requests_.push_back(request);
    }
  }
}

/// Hands a request to its channel's tracker, if it has one.
void Answerer::enlist(const MessageBatch& messages, Request& request) {
  if (!request.spec->tracker || request.refusal != Status::ok) return;
  request.number = request.spec->tracker->rows().size();
  request.refusal = request.spec->tracker->enlist(messages, request.row, memory_.now());
}

void Answerer::run_groups(GroupReplies& groups, LossNodeStats& counts) {
  const auto is_in_a_group = [](const Request& request) {
    return request.spec->has_groups && request.refusal == Status::ok;
  };
  const auto key_of = [](const Request& request) {
    return std::pair(*request.channel, request.spec->pipeline.get());
  };
  const std::span<Request> requests = std::span(requests_).first(places_.empty() ? 0 : requests_.size());
  std::erase_if(indexes_, [&](const auto& entry) {
    return entry.second.is_unused() || memory_.size() < SceneIndex::kSmallestScene;
  });
  for (const Request& request : requests) {
    if (is_in_a_group(request) && request.spec->associate > 0 && memory_.size() >= SceneIndex::kSmallestScene)
      indexes_.try_emplace(key_of(request), request.spec->pipeline, memory_,
                           *places_[request.number].objects);
  }
  for (auto& [key, index] : indexes_) {
    if (const auto arrivals = memory_.arrivals().find(key.first); arrivals != memory_.arrivals().end())
      index.update(options_.runtime, arrivals->second);
  }
  for (Request& request : requests) {
    if (!is_in_a_group(request)) continue;
    const auto index = request.spec->associate > 0 ? indexes_.find(key_of(request)) : indexes_.end();
    request.number = groups.add(places_[request.number], *request.channel, *request.spec,
                                index != indexes_.end() ? &index->second : nullptr);
  }
  groups.run(options_.runtime, counts);
}

/// Runs the requests that have a `Cost` and no group.
void Answerer::run_alone(const MessageBatch& messages, std::span<Request> requests, LossNodeStats& counts) {
  for (auto& [pipeline, results] : alone_) results.groups.clear();
  auto latest = alone_.end();
  for (Request& request : requests) {
    const ChannelSpec& spec = *request.spec;
    if (!spec.pipeline || spec.has_groups || request.refusal != Status::ok) continue;
    if (latest == alone_.end() || latest->first != spec.pipeline.get())
      latest = alone_.try_emplace(spec.pipeline.get()).first;
    GroupBatch& members = latest->second.groups;
    request.results = &latest->second;
    request.number = members.rows.size();
    members.rows.push_back(request.row);
    if (!spec.targets && members.targets.empty()) continue;
    members.targets.resize(request.number);
    members.targets.push_back(target_in(spec.targets.get(), messages.senders[messages.sender[request.row]],
                                        messages.objects[messages.object[request.row]]));
  }
  std::erase_if(alone_, [](const auto& entry) { return entry.second.groups.rows.empty(); });
  CostCalls calls;
  for (auto& [pipeline, results] : alone_) pipeline->run(options_.runtime, messages, results, calls);
  counts.batches += calls.run(options_.runtime);
}

/// Returns whether all is still finite: a cost function or the weight may have spoilt it.
bool Answerer::weigh(ReplyView& reply, double weight) {
  bool finite = true;
  const auto weighed = [&](double value) {
    finite = finite && std::isfinite(value * weight);
    return value * weight;
  };
  weighed_.resize(reply.grad_mean.size() + reply.grad_cov.size());
  std::ranges::transform(reply.grad_cov,
                         std::ranges::transform(reply.grad_mean, weighed_.begin(), weighed).out, weighed);
  reply.grad_cov = std::span(weighed_).subspan(reply.grad_mean.size());
  reply.grad_mean = std::span(weighed_).first(reply.grad_mean.size());
  if (reply.cost) reply.cost = weighed(*reply.cost);
  if (reply.grad_time) reply.grad_time = weighed(*reply.grad_time);
  return finite;
}

void Answerer::reply_to(const InfoView& message, const Request& request, const GroupReplies& groups,
                        LossNodeStats& counts) {
  const ChannelSpec& spec = *request.spec;
  const auto head = [&](Status status) {
    return ReplyView{message.sender,        message.object,        message.counter, message.epoch,
                     request.channel->name, request.channel->mode, status};
  };
  ReplyView reply = head(request.refusal);
  const auto* function = std::get_if<CostFunction>(&spec.cost);
  Outcome outcome;
  if (request.refusal != Status::ok) {
    ++counts.rejections;
    return replies_.add(reply);
  }
  if (spec.has_groups) {
    if (!groups.fill(reply, request.number)) return;
  } else if (spec.tracker) {
    spec.tracker->fill(reply, request.number, spec.publish_fused);
    counts.refused_tracks += reply.status == Status::over_limit ? 1 : 0;
  } else if (function != nullptr) {
    estimate_.mean.assign(message.mean.begin(), message.mean.end());
    estimate_.cov.assign(message.cov.begin(), message.cov.end());
    outcome = call(*function, estimate_, message, *request.channel, counts);
    if (!fill(reply, outcome)) return;
  } else {
    fill(reply, request.results->member(request.number), spec.pipeline->job().uses_time());
  }
  if (reply.status == Status::ok && (spec.weight != 1 || function != nullptr) && !weigh(reply, spec.weight))
    reply.status = Status::not_finite;
  ++(reply.status == Status::ok ? counts.gradients : counts.rejections);
  replies_.add(reply.status == Status::ok ? reply : head(reply.status));
}

void Answerer::restore(const StateFile::Trackers& trackers, GroupMemory::Time now) {
  if (state_file_ || options_.state_file.empty()) return;
  memory_.advance_to(now);
  state_file_.emplace(options_.state_file, trackers, memory_);
}

const ReplyBatch& Answerer::answer(const MessageBatch& messages, std::span<const Index> rows,
                                   std::span<const std::shared_ptr<const Channels>> channels,
                                   const StateFile::Trackers& trackers, GroupMemory::Time now,
                                   LossNodeStats& counts) {
  memory_.advance_to(now);
  replies_.clear();
  for (const auto& tracker : trackers) tracker->forget_rows();
  list_requests(messages, rows, channels, counts);
  GroupReplies groups(memory_);
  run_groups(groups, counts);
  for (const auto& tracker : trackers) {
    if (!tracker->rows().empty()) tracker->run(messages, now);
  }
  if (state_file_) state_file_->add_step(trackers, messages);

  std::span<Request> rest = requests_;
  for (std::size_t next = 0; !rest.empty();) {
    std::size_t count = 0;
    for (const std::size_t end = slice_end(options_.runtime, messages, rows, next); next < end; ++next) {
      while (count < rest.size() && rest[count].row == rows[next]) ++count;
    }
    run_alone(messages, rest.first(count), counts);
    for (const Request& request : rest.first(count)) reply_to(messages[request.row], request, groups, counts);
    rest = rest.subspan(count);
  }
  return replies_;
}

}  // namespace fusegrad::host
