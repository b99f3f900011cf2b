#include "host/node/group_answers.hpp"

#include <algorithm>
#include <stdexcept>
#include <utility>

#include "host/batch/unlabelled.hpp"

namespace fusegrad::host {

GroupAnswers::Job& GroupAnswers::job_for(const GroupMemory::Place& place, const ChannelSpec& spec) {
  if (latest_job_ != nullptr && &latest_job_->spec == &spec) return *latest_job_;
  const Fusion fusion = spec.fusion.value_or(Rule::information);
  Settings settings(std::nullopt, fusion, spec.sensors, spec.terms.get(), spec.associate, {});
  if (const auto* cost = std::get_if<Cost>(&spec.cost)) std::get<0>(settings) = *cost;
  if (spec.associate > 0) std::get<5>(settings) = {place.objects, spec.targets.get()};
  auto found = jobs_.find(settings);
  if (found == jobs_.end()) {
    const Steps* steps = spec.steps ? &spec.terms->steps() : nullptr;
    Job job{spec, GroupBatches(fusion, spec.sensors, options_.precision, {}, steps),
            decltype(Job::ranges)(&arena_)};
    found = jobs_.emplace(std::move(settings), std::move(job)).first;
  }
  return *(latest_job_ = &found->second);
}

void GroupAnswers::add_member(Job& job, const Entry& entry, Index group) {
  const InfoView message = InfoView::of(entry.message);
  ChannelTerms* terms = job.spec.terms.get();
  const Status refusal = terms != nullptr ? terms->admit(message) : Status::ok;
  const bool joins = refusal == Status::ok;
  // One that is refused still takes a place, so that its group has one.
  const std::size_t number =
      job.batches.add(group, joins ? view_of(message) : EstimateView(), job.groups[group].target.estimate,
                      joins && terms != nullptr ? terms->circumstances(message) : Circumstances());
  job.members.push_back({&entry, group, refusal, number});
}

/// Estimates of each dimension are associated by themselves.
void GroupAnswers::add_scene(Job& job, const GroupMemory::Objects& objects, const Channel& channel) {
  for (const auto& [object, senders] : objects) memory_.append_members(senders, entries_);
  std::ranges::sort(entries_, {}, &Entry::order);
  ChannelTerms& terms = *job.spec.terms;
  std::map<int, std::vector<std::size_t>> by_dim;
  for (std::size_t at = 0; at < entries_.size(); ++at) {
    const InfoView message = InfoView::of(entries_[at]->message);
    by_dim[terms.admit(message) == Status::ok ? job.spec.sensors.kept_dim(view_of(message).dim()) : 0]
        .push_back(at);
  }
  std::vector<Index> group_of(entries_.size());
  std::vector<double> times;
  for (const auto& [dim, places] : by_dim) {
    Association found{std::vector<Index>(places.size()), {}, {}};
    if (dim > 0) {
      Candidates candidates(job.spec.sensors, terms.steps());
      for (const std::size_t at : places) {
        const InfoView message = InfoView::of(entries_[at]->message);
        candidates.add(view_of(message), terms.circumstances(message));
      }
      try {
        found = candidates.associated(options_.runtime, {}, {}, job.spec.associate);
      } catch (const std::invalid_argument& fault) {
        job.failure = fault.what();
      }
    }
    const auto first = static_cast<Index>(job.groups.size());
    for (std::size_t k = 0; k < places.size(); ++k) {
      group_of[places[k]] = first + found.group[k];
      if (std::cmp_less(group_of[places[k]], job.groups.size())) continue;
      job.groups.push_back({entries_[places[k]], &channel, {}, nullptr});
      times.push_back(found.time.empty() ? 0 : found.time[k]);
    }
  }
  for (std::size_t at = 0; at < entries_.size(); ++at) add_member(job, *entries_[at], group_of[at]);
  if (!terms.steps().motion.model.empty()) job.batches.set_times(std::move(times));
}

std::size_t GroupAnswers::add(const GroupMemory::Place& place, const Channel& channel,
                              const ChannelSpec& spec) {
  Job& job = job_for(place, spec);
  job.publishes = job.publishes || spec.publish_fused;
  const auto* function = std::get_if<CostFunction>(&spec.cost);
  const bool has_none =
      spec.associate > 0 || (function == nullptr && std::get<Cost>(spec.cost).info().of_group);
  const Target target = has_none ? Target() : target_in(spec.targets.get(), place.entry->message.object);
  const void* loss = function != nullptr ? static_cast<const void*>(function) : target.estimate;
  const auto [found, is_new] =
      job.ranges.try_emplace({spec.associate > 0 ? nullptr : place.group, loss, target.missing});
  Range& range = found->second;
  if (is_new) {
    range.first = job.members.size();
    entries_.clear();
    if (spec.associate > 0) {
      add_scene(job, *place.objects, channel);
    } else {
      job.groups.push_back({place.entry, &channel, target, function});
      memory_.append_members(*place.group, entries_);
      std::ranges::sort(entries_, {}, &Entry::order);
      for (const Entry* entry : entries_) add_member(job, *entry, static_cast<Index>(job.groups.size() - 1));
    }
    range.end = job.members.size();
  }
  const auto members = std::span(job.members).subspan(range.first, range.end - range.first);
  const auto own = std::ranges::lower_bound(members, place.entry->order, {},
                                            [](const Member& member) { return member.entry->order; });
  answers_.push_back({&job, range.first + (own - members.begin()), spec.publish_fused});
  return answers_.size() - 1;
}

/// A group takes the target `*`, or else the one that it is matched to.
void GroupAnswers::match_targets(Job& job) const {
  const TargetTable& table = *job.spec.targets;
  std::vector<Target> targets(job.groups.size(), target_in(&table, Id(TargetTable::kAnyObject)));
  if (targets.front().missing) {
    TargetSet set{table.common_targets()};
    const std::size_t dim = set.targets.empty() ? 0 : set.targets.front()->mean.size();
    std::erase_if(set.targets, [&](const Estimate* target) { return target->mean.size() != dim; });
    targets = set.of_groups(options_.runtime, job.batches, static_cast<Index>(targets.size()), {},
                            job.spec.sensors, job.spec.terms->steps(), job.spec.associate);
  }
  for (std::size_t group = 0; group < targets.size(); ++group) job.groups[group].target = targets[group];
}

void GroupAnswers::run(AnswerCounts& counts) {
  for (auto& [settings, job] : jobs_) {
    const std::optional<Cost>& cost = std::get<0>(settings);
    const bool matches = job.spec.associate > 0 && job.spec.targets;
    if (!cost || job.publishes || matches) job.batches.fuse(options_.runtime);
    try {
      if (matches && job.failure.empty()) match_targets(job);
    } catch (const std::invalid_argument& fault) {
      job.failure = fault.what();
    }
    if (!job.failure.empty()) {
      counts.failed_calls += std::ranges::count(answers_, &job, &Answer::job);
      counts.last_failure =
          "channel '" + job.groups.front().channel->name + "' cannot associate: " + job.failure;
    } else if (cost) {
      job.batches.evaluate(options_.runtime, *cost,
                           [&own = job](Index group) { return own.groups[group].target; });
      counts.batches += job.batches.batch_count();
    } else {
      run_functions(job, counts);
    }
  }
}

void GroupAnswers::run_functions(Job& job, AnswerCounts& counts) const {
  job.batches.pull_back(options_.runtime, [&](Index number) -> GradientView {
    Group& group = job.groups[number];
    const auto [count, fused, time] = job.batches.group(number);
    if (count > 0)
      group.at_fused =
          call(*group.function, fused.copy(), InfoView::of(group.asker->message), *group.channel, counts);
    const auto* gradient = std::get_if<Gradient>(&group.at_fused);
    if (gradient == nullptr) return {Status::ok};
    return {.status = Status::ok, .grad_mean = gradient->grad_mean, .grad_cov = gradient->grad_cov};
  });
}

bool GroupAnswers::fill(ReplyView& reply, std::size_t number) const {
  const auto& [job, at, publishes] = answers_[number];
  if (!job->failure.empty()) return false;
  const Member& member = job->members[at];
  const Group& group = job->groups[member.group];
  const Steps* steps = job->spec.steps ? &job->spec.terms->steps() : nullptr;
  host::fill(reply,
             member.refusal == Status::ok ? job->batches.member_gradient(member.number)
                                          : GradientView{member.refusal},
             steps != nullptr && steps->uses_time());
  if (reply.status != Status::ok) return true;
  if (group.function != nullptr) {
    const auto* at_fused = std::get_if<Gradient>(&group.at_fused);
    if (at_fused == nullptr) return host::fill(reply, group.at_fused);
    reply.cost = at_fused->cost;
  }
  if (!publishes) return true;
  const auto [count, fused, time] = job->batches.group(member.group);
  reply.fused_mean = fused.mean;
  reply.fused_cov = fused.cov;
  if (steps != nullptr && !steps->motion.model.empty()) reply.fused_time = time;
  return true;
}

}  // namespace fusegrad::host
