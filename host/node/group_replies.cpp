#include "host/node/group_replies.hpp"

#include <algorithm>

#include "host/node/time_clusters.hpp"
#include "host/pipeline/matching.hpp"

namespace fusegrad::host {

/// Adds a group or, under association, a scene. Its members keep the order in which they were heard.
/// Returns how many groups that makes, since clocks that are far apart split one.
std::size_t GroupReplies::add_group(Window& window, const GroupMemory::Place& place, SceneIndex* index) {
  GroupBatch& groups = window.results.groups;
  const auto first = static_cast<Index>(window.entries.size());
  if (index != nullptr) {
    index->append_neighbourhood(window.entries);
  } else if (window.pipeline->job().associate > 0) {
    for (const auto& [object, senders] : *place.objects) memory_.append_members(senders, window.entries);
  } else {
    memory_.append_members(*place.group, window.entries);
  }
  std::ranges::sort(std::span(window.entries).subspan(first), {}, &Entry::order);
  const Job& job = window.pipeline->job();
  const bool goes_by_time =
      job.has_motion() || (job.is_robust() && !window.pipeline->preprocessor().space().rates().empty());
  const std::vector<Index> parts =
      goes_by_time ? split_by_clock(std::span(window.entries).subspan(first), job.steps->ticks_in_a_second,
                                    place.entry->max_age, job.steps->motion.max_age)
                   : std::vector<Index>();
  const auto first_group = static_cast<Index>(groups.first.size());
  groups.first.resize(first_group + (parts.empty() ? 1 : std::ranges::max(parts) + 1), first);
  for (Index row = first; row < std::ssize(window.entries); ++row) {
    InfoView message = InfoView::of(window.entries[row]->message);
    message.object = {};  // The groups and their targets are known, so the id need not be numbered.
    window.messages.add(message);
    groups.rows.push_back(row);
    groups.group.push_back(first_group + (parts.empty() ? 0 : parts[row - first]));
  }
  return groups.first.size() - first_group;
}

std::size_t GroupReplies::add(const GroupMemory::Place& place, const Channel& channel,
                              const ChannelSpec& spec, SceneIndex* index) {
  const bool associates = spec.associate > 0;
  const std::pair<const Pipeline*, const void*> key(spec.pipeline.get(),
                                                    associates ? place.objects : nullptr);
  auto found = windows_.find(key);
  if (found == windows_.end())
    found =
        windows_.emplace(key, Window{spec.pipeline.get(), &channel, decltype(Window::ranges)(&arena_)}).first;
  Window& window = found->second;

  const auto* function = std::get_if<CostFunction>(&spec.cost);
  const bool has_target = !associates && function == nullptr && !std::get<Cost>(spec.cost).info().of_group;
  const Target target = has_target ? target_in(spec.targets.get(), place.entry->message.object) : Target();
  const void* loss = function != nullptr ? static_cast<const void*>(function) : target.estimate;
  const auto [entry, is_new] =
      window.ranges.try_emplace({associates ? nullptr : place.group, loss, target.missing});
  auto& [first, end] = entry->second;
  if (is_new) {
    first = static_cast<Index>(window.entries.size());
    const std::size_t added = add_group(window, place, index);
    end = static_cast<Index>(window.entries.size());
    std::vector<Target>& targets = window.results.groups.targets;
    if (has_target) targets.insert(targets.end(), added, target);
    if (function != nullptr)
      window.calls.insert(window.calls.end(), added, {function, place.entry, &channel});
  }
  const auto own = std::ranges::lower_bound(window.entries.begin() + first, window.entries.begin() + end,
                                            place.entry->order, {}, &Entry::order);
  replies_.emplace_back(&window, own - window.entries.begin());
  return replies_.size() - 1;
}

void GroupReplies::run(const Runtime& runtime, LossNodeStats& counts) {
  for (auto& [key, window] : windows_) {
    try {
      CostCalls calls;
      window.pipeline->run(runtime, window.messages, window.results, calls);
      counts.batches += calls.run(runtime);
    } catch (const AssociationError& fault) {
      counts.failed_calls += std::ranges::count(replies_, &window, &decltype(replies_)::value_type::first);
      counts.last_failure = "channel '" + window.channel->name + "' cannot associate: " + fault.what();
      continue;
    }
    const ResultBatch& results = window.results;
    window.members.assign(results.groups.size(), 0);
    for (std::size_t member = 0; member < results.of_members.size(); ++member) {
      window.members[results.groups.group[member]] += results.status(member) == Status::ok ? 1 : 0;
      window.entries[member]->crowds = results.of_members[member].status == Status::gated;
    }
    if (window.calls.empty()) continue;
    window.pipeline->pull_back(runtime, window.results, [&own = window, &counts](Index group) {
      auto& [function, asker, channel, outcome] = own.calls[group];
      if (const ResultView fused = own.results.group(group); fused.count > 0)
        outcome = call(*function, fused.estimate.copy(), InfoView::of(asker->message), *channel, counts);
      const auto* gradient = std::get_if<Gradient>(&outcome);
      return gradient != nullptr ? EstimateView{gradient->grad_mean, gradient->grad_cov} : EstimateView();
    });
  }
}

bool GroupReplies::fill(ReplyView& reply, std::size_t number) const {
  const auto [window, member] = replies_[number];
  if (window->members.empty()) {
    reply.status = Status::no_target;
    return true;
  }
  const Job& job = window->pipeline->job();
  const Index group = window->results.groups.group[member];
  host::fill(reply, window->results.member(member), job.uses_time());
  if (reply.status != Status::ok) return true;
  reply.members = window->members[group];
  if (!window->calls.empty()) {
    const Outcome& outcome = window->calls[group].outcome;
    const auto* at_fused = std::get_if<Gradient>(&outcome);
    if (at_fused == nullptr) return host::fill(reply, outcome);
    reply.cost = at_fused->cost;
  }
  if (!job.publish_fused) return true;
  const ResultView fused = window->results.group(group);
  reply.fused_mean = fused.estimate.mean;
  reply.fused_cov = fused.estimate.cov;
  if (job.has_motion()) reply.fused_time = fused.time;
  return true;
}

}  // namespace fusegrad::host
