#include "host/node/group_answers.hpp"

#include <utility>

namespace fusegrad::host {

std::optional<Fusion> fusion_of(const ChannelCost& spec) {
  if (std::holds_alternative<std::monostate>(spec.cost)) return std::nullopt;
  const auto* cost = std::get_if<Cost>(&spec.cost);
  return cost != nullptr && cost->info().of_group ? spec.through.value_or(Rule::information) : spec.through;
}

std::size_t GroupAnswers::add(const InfoMessage& message, const Channel& channel, const ChannelCost& spec,
                              const Fusion& fusion) {
  const auto* function = std::get_if<CostFunction>(&spec.cost);
  Settings settings(std::nullopt, fusion, spec.sensors);
  if (function == nullptr) std::get<0>(settings) = std::get<Cost>(spec.cost);
  Job& job =
      jobs_.try_emplace(settings, GroupBatches(fusion, spec.sensors, options_.precision)).first->second;

  const bool has_none = function == nullptr && std::get<Cost>(spec.cost).info().of_group;
  const Target target = has_none ? Target() : target_in(spec.targets.get(), message.object);
  const void* loss = function != nullptr ? static_cast<const void*>(function) : target.estimate;
  const auto [entry, is_new] = job.group_numbers.try_emplace({channel, message.object, loss, target.missing},
                                                             static_cast<Index>(job.groups.size()));
  const Index number = entry->second;
  if (is_new) {
    Group& group = job.groups.emplace_back(&message, &channel, target, function);
    for (const InfoMessage* member : memory_.members(channel, message.object)) {
      group.member_of_sender[member->sender] =
          job.batches.add(number, view_of(member->estimate), target.estimate);
    }
  }
  places_.push_back(
      {.job = &job, .group = number, .member = job.groups[number].member_of_sender.at(message.sender)});
  return places_.size() - 1;
}

void GroupAnswers::run(AnswerCounts& counts) {
  for (auto& [settings, job] : jobs_) {
    if (const std::optional<Cost>& cost = std::get<0>(settings)) {
      job.batches.evaluate(options_.runtime, *cost, [&job](Index group) { return job.groups[group].target; });
      counts.batches += job.batches.batch_count();
    } else {
      run_functions(job, counts);
    }
  }
}

void GroupAnswers::run_functions(Job& job, AnswerCounts& counts) const {
  job.batches.fuse(options_.runtime);
  job.batches.pull_back(options_.runtime, [&](Index number) -> GradientView {
    Group& group = job.groups[number];
    const auto [count, fused, time] = job.batches.group(number);
    if (count > 0) group.at_fused = call(*group.function, fused.copy(), *group.asker, *group.channel, counts);
    const auto* gradient = std::get_if<Gradient>(&group.at_fused);
    if (gradient == nullptr) return {Status::ok};
    return {.status = Status::ok, .grad_mean = gradient->grad_mean, .grad_cov = gradient->grad_cov};
  });
}

Outcome GroupAnswers::operator[](std::size_t number) const {
  const AnswerRow& place = places_[number];
  const Group& group = place.job->groups[place.group];
  Outcome outcome = outcome_of(place.job->batches.member_gradient(place.member));
  auto* gradient = std::get_if<Gradient>(&outcome);
  if (group.function == nullptr || gradient == nullptr) return outcome;
  const auto* at_fused = std::get_if<Gradient>(&group.at_fused);
  if (at_fused == nullptr) return group.at_fused;
  gradient->cost = at_fused->cost;
  return outcome;
}

}  // namespace fusegrad::host
