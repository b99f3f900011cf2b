#include "host/pipeline/matching.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <utility>

#include "fusegrad/tracker.hpp"
#include "host/arrays/array_rows.hpp"
#include "host/association/matcher.hpp"
#include "host/pipeline/admission.hpp"

namespace fusegrad::host {
namespace {

/// Returns the sender whose estimates cover the most: their number, times the geometric mean of their
/// volumes.
Index widest_sender(const ArrayViews& inputs, const std::vector<bool>& is_out) {
  const auto sender = values_of<Index>(inputs, "sender");
  const auto cov = values_of<double>(inputs, "cov");
  const std::size_t dim = inputs.at("mean").size / sender.size();
  std::map<Index, std::pair<double, double>> count_and_log_volume;
  for (std::size_t row = 0; row < sender.size(); ++row) {
    if (is_out[row]) continue;
    auto& [count, log_volume] = count_and_log_volume[sender[row]];
    ++count;
    for (std::size_t axis = 0; axis < dim; ++axis) {
      const double variance = cov[(row * dim + axis) * dim + axis];
      log_volume += variance > 0 ? std::log(std::min(variance, 1e300)) / 2 : 0;
    }
  }
  return std::ranges::max_element(count_and_log_volume, {},
                                  [](const auto& entry) {
                                    return std::log(entry.second.first) +
                                           entry.second.second / entry.second.first;
                                  })
      ->first;
}

/// `associate` or `match`.
using Search = Association(const Runtime&, const Operation&, const ArrayViews&, double);

/// A live job must answer the others, so there the senders who crowd the scene are left out, as `gated`. Any
/// other fault sets the whole scene aside.
Association attempt(Search& call, const Runtime& runtime, const Operation& settings, ArrayViews inputs,
                    const Job& job) {
  if (!job.is_live) return call(runtime, settings, inputs, job.associate);
  const auto sender = values_of<Index>(inputs, "sender");
  const auto given = values_of<double>(inputs, "mean");
  std::vector<double> mean(given.begin(), given.end());
  inputs["mean"].data = mean.data();
  for (std::vector<bool> is_out(sender.size());;) {
    try {
      Association found = call(runtime, settings, inputs, job.associate);
      for (std::size_t row = 0; row < is_out.size(); ++row)
        found.status[row] = is_out[row] ? Status::gated : found.status[row];
      return found;
    } catch (const TooCrowded&) {
      const Index widest = widest_sender(inputs, is_out);
      const std::size_t dim = mean.size() / sender.size();
      for (std::size_t row = 0; row < is_out.size(); ++row) {
        is_out[row] = is_out[row] || sender[row] == widest;
        if (is_out[row]) std::fill_n(&mean[row * dim], dim, NAN);
      }
    } catch (const std::invalid_argument& fault) {
      throw AssociationError(fault.what());
    }
  }
}

/// The targets that have no ids, as the inputs of `match`.
class Candidates {
 public:
  Candidates(const Job& job, const MessageBatch& messages) : job_(job) {
    if (job.unlabelled) {
      for (const Estimate& target : job.unlabelled->estimates) targets_.push_back(&target);
      for (const Id& scene : job.unlabelled->scenes) {
        const bool is_the_only_one = messages.scene.empty() && scene == "0";
        scenes_.push_back(is_the_only_one ? 0
                                          : messages.scenes.find(scene).value_or(messages.scenes.size() + 1));
      }
    } else {
      targets_ = job.targets->common_targets();
    }
    dim_ = targets_.empty() ? 0 : targets_.front()->mean.size();
    std::erase_if(targets_, [&](const Estimate* target) { return target->mean.size() != dim_; });
    for (const Estimate* target : targets_) {
      columns_.append(view_of(*target));
      columns_.cov.resize(columns_.mean.size() * dim_);
      has_cov_ = has_cov_ || !target->cov.empty();
    }
  }

  [[nodiscard]] std::size_t dim() const { return dim_; }

  /// Sets `targets[owners[i]]` for each estimate i. An estimate that is not valid gets the default target, so
  /// that its own fault is the one that is reported.
  void match(const Runtime& runtime, const Operation& settings, ArrayViews arrays,
             std::span<const Index> owners, std::vector<Target>& targets) const {
    arrays["target_mean"] = columns_.mean;
    if (has_cov_) arrays["target_cov"] = columns_.cov;
    if (!scenes_.empty()) arrays["target_scene"] = scenes_;
    const Association found = attempt(fusegrad::match, runtime, settings, arrays, job_);
    for (std::size_t at = 0; at < owners.size(); ++at) {
      targets[owners[at]] =
          found.group[at] != kUnmatched
              ? Target{targets_[found.group[at]]}
              : Target{.missing = found.status[at] == Status::ok || found.status[at] == Status::gated};
    }
  }

 private:
  const Job& job_;
  std::vector<const Estimate*> targets_;
  std::vector<Index> scenes_;
  EstimateColumns columns_;
  std::size_t dim_ = 0;
  bool has_cov_ = false;
};

/// Each time counts as a sender, so that a target is free again at the next.
void match_groups(const Runtime& runtime, const StateSpace& space, const Candidates& candidates,
                  const MessageBatch& messages, ResultBatch& results) {
  EstimateColumns estimates;
  std::vector<Index> owners;
  std::vector<Index> sender;
  std::map<double, Index> moments;
  for (Index group = 0; group < std::ssize(results.of_groups); ++group) {
    const ResultView fused = results.group(group);
    if (fused.count == 0) results.groups.targets[group] = {};
    if (fused.count == 0 || fused.estimate.mean.size() != candidates.dim()) continue;
    estimates.append(fused.estimate);
    owners.push_back(group);
    sender.push_back(
        moments.try_emplace(std::isnan(fused.time) ? 0 : fused.time, moments.size()).first->second);
  }
  if (owners.empty()) return;
  std::vector<Index> scene = picked(messages.scene, 1, picked(results.groups.first, 1, owners));
  scene.resize(owners.size());
  const Operation settings{.name = {}, .sensors = {.angles = space.angles()}, .names = space.common()};
  candidates.match(runtime, settings,
                   {{"mean", {estimates.mean, {owners.size(), candidates.dim()}}},
                    {"cov", estimates.cov},
                    {"sender", sender},
                    {"scene", scene}},
                   owners, results.groups.targets);
}

void gather_with_senders(Preprocessor& preprocessor, const MessageBatch& messages, int dim,
                         std::span<const Index> rows, EngineInputs& inputs) {
  inputs.gather(preprocessor, messages, rows, dim, Precision::f64);
  inputs.add_senders(preprocessor, messages, rows);
  const Job& job = preprocessor.job();
  const auto unknown =
      inputs.add_extras(job, job.has_motion() ? "predict" : "to_common", {rows, messages.size()});
  if (unknown && job.task == Task::associate) throw std::invalid_argument("this job takes no " + *unknown);
}

void set_aside_absurd(const Preprocessor& preprocessor, const MessageBatch& messages, ResultBatch& results) {
  if (!preprocessor.job().is_live) return;
  for (std::size_t member = 0; const Index row : results.groups.rows) {
    if (preprocessor.admit(messages, row) == Status::ok && is_absurd(messages[row], preprocessor.job()))
      results.of_members[member].status = Status::not_finite;
    ++member;
  }
}

}  // namespace

void find_groups(const Runtime& runtime, Preprocessor& preprocessor, const MessageBatch& messages,
                 ResultBatch& results) {
  const Job& job = preprocessor.job();
  GroupBatch& groups = results.groups;
  const std::vector<Index> scenes = std::exchange(groups.group, {});
  const std::vector<double> scene_times = std::exchange(groups.times, {});
  Slices slices;
  set_aside_absurd(preprocessor, messages, results);
  partition(runtime, preprocessor, messages, results, slices);

  // A group is known at first by its first member.
  std::vector<Index> leader = counting(groups.rows.size());
  std::vector<double> time(job.has_motion() ? leader.size() : 0);
  for (auto& [dim, slice] : slices) {
    gather_with_senders(preprocessor, messages, dim, slice.rows, slice.inputs);
    const std::vector<Index> scene = picked(scenes, 1, slice.members);
    const std::vector<double> at = picked(scene_times, 1, scene);
    slice.inputs.arrays["scene"] = scene;
    if (!at.empty()) slice.inputs.arrays["at"] = at;
    const Association found =
        attempt(associate, runtime, preprocessor.operation({}), slice.inputs.arrays, job);
    std::vector<Index> leaders;
    for (std::size_t row = 0; const Index member : slice.members) {
      if (std::cmp_equal(found.group[row], leaders.size())) leaders.push_back(member);
      leader[member] = leaders[found.group[row]];
      if (!time.empty() && std::isfinite(found.time[row])) time[member] = found.time[row];
      if (job.task == Task::associate || found.status[row] == Status::gated)
        results.of_members[member].status = found.status[row];
      ++row;
    }
  }
  groups.first.clear();
  for (Index member = 0; member < std::ssize(leader); ++member) {
    const bool is_first = leader[member] == member;
    groups.group.push_back(is_first ? static_cast<Index>(groups.first.size()) : groups.group[leader[member]]);
    if (is_first) groups.first.push_back(groups.rows[member]);
    if (is_first && !time.empty()) groups.times.push_back(time[member]);
  }
}

void group_by_track(const Runtime& runtime, Preprocessor& preprocessor, const MessageBatch& messages,
                    ResultBatch& results) {
  const Job& job = preprocessor.job();
  GroupBatch& groups = results.groups;
  groups.group.clear();
  results.tracks.assign(messages.size(), {});
  Slices slices;
  partition(runtime, preprocessor, messages, results, slices);
  std::vector<Index> leader = counting(groups.rows.size());
  for (auto& [dim, slice] : slices) {
    slice.inputs.gather(preprocessor, messages, slice.rows, dim, Precision::f64);
    slice.inputs.add_senders(preprocessor, messages, slice.rows);
    slice.inputs.add_extras(job, "track", {slice.rows, messages.size()});
    const FoundTracks found = find_tracks(runtime, preprocessor.operation("track"), slice.inputs.arrays,
                                          job.associate, job.tracking, Repeats::superseded);
    for (std::size_t row = 0; const Index member : slice.members) {
      if (found.first[row] != kUnmatched) {
        leader[member] = slice.members[found.first[row]];
        results.tracks[slice.rows[row]] = {slice.rows[found.object[row]], found.segment[row]};
      }
      results.of_members[member].status = found.status[row++];
    }
  }
  groups.first.clear();
  groups.group.resize(leader.size());
  for (Index member = 0; member < std::ssize(leader); ++member) {
    if (leader[member] != member) continue;
    groups.group[member] = static_cast<Index>(groups.first.size());
    groups.first.push_back(groups.rows[member]);
  }
  groups.group = picked(groups.group, 1, leader);
}

bool matches_targets(const Job& job) {
  return job.associate > 0 &&
         (job.unlabelled || (job.targets && job.targets->find(TargetTable::kAnyObject) == nullptr));
}

void match_targets(const Runtime& runtime, Preprocessor& preprocessor, const MessageBatch& messages,
                   const Slices& slices, ResultBatch& results) {
  const Job& job = preprocessor.job();
  const Candidates candidates(job, messages);
  results.groups.targets.assign(results.groups.size(), {.missing = true});
  if (!results.groups.group.empty())
    return match_groups(runtime, preprocessor.space(), candidates, messages, results);
  for (const auto& [dim, slice] : slices) {
    if (std::cmp_not_equal(preprocessor.space().common_dim(dim), candidates.dim())) continue;
    EngineInputs inputs;
    gather_with_senders(preprocessor, messages, dim, slice.rows, inputs);
    const std::vector<Index> scene = picked(messages.scene, 1, slice.rows);
    if (!scene.empty()) inputs.arrays["scene"] = scene;
    if (job.at) inputs.arrays["at"] = std::span(&*job.at, 1);
    candidates.match(runtime, preprocessor.operation({}), inputs.arrays, slice.members,
                     results.groups.targets);
  }
}

}  // namespace fusegrad::host
