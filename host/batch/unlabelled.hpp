/// Groups and targets for messages whose senders share no ids.
#pragma once

#include <span>
#include <vector>

#include "fusegrad/associate.hpp"
#include "host/batch/group_batches.hpp"

namespace fusegrad::host {

/// The messages of one dimension that can go to the engine together.
class Candidates {
 public:
  /// Both must outlive it.
  Candidates(const Sensors& sensors, const Steps& steps) : sensors_(sensors), steps_(steps) {}

  void add(EstimateView estimate, const Circumstances& message);

  /// For each message that was added: `ok`, or why it is no candidate.
  [[nodiscard]] const std::vector<Status>& statuses() const { return status_; }
  /// For each candidate, its place among those.
  [[nodiscard]] const std::vector<std::size_t>& positions() const { return position_; }
  [[nodiscard]] MessageColumns::Call call() const;

  /// It has a row for each message that was added, and one that is no candidate is alone in its group. So
  /// have `scene` and `at`, unless they are empty.
  [[nodiscard]] Association associated(const Runtime& runtime, std::span<const Index> scene,
                                       std::span<const double> at, double gate) const;

 private:
  const Sensors& sensors_;
  const Steps& steps_;
  std::vector<Status> status_;
  std::vector<std::size_t> position_;
  std::vector<Index> sender_;
  MessageColumns columns_;
};

/// Targets with no ids. Their scenes are empty if each is in every scene.
struct TargetSet {
  std::vector<const Estimate*> targets;
  std::vector<Index> scene{};

  /// For each estimate in `arrays`, of this dimension in the common terms. One that is not sound gets the
  /// default target, so that its own fault is the one that is reported.
  [[nodiscard]] std::vector<Target> matched(const Runtime& runtime, const Operation& settings,
                                            ArrayViews arrays, std::size_t dim, double gate) const;

  /// For each of the groups, which have been fused. `scene_of` has their scenes, unless it is empty. Each
  /// time counts as a sender, so that a target is free again at the next.
  [[nodiscard]] std::vector<Target> of_groups(const Runtime& runtime, const GroupBatches& fused, Index groups,
                                              std::span<const Index> scene_of, const Sensors& sensors,
                                              const Steps& steps, double gate) const;
};

}  // namespace fusegrad::host
