#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "fusegrad/runtime.hpp"
#include "host/batch/steps.hpp"

namespace fusegrad::host {

struct FusedView {
  Index count = 0;  ///< The members used: 0 if the group was set aside, and then there is no estimate.
  EstimateView estimate{};
  double time = 0;  ///< Under a motion
};

/// A χ² statistic of how far apart a group's members are.
struct Agreement {
  double statistic;
  Index freedom;
};

/// Collects the members of groups of any dimension, and runs them in one batch for each d.
class GroupBatches {
 public:
  /// `steps` may be null.
  GroupBatches(const Fusion& fusion, Sensors sensors, Precision precision, std::optional<Rule> within = {},
               const Steps* steps = nullptr);

  /// Returns the member's number. A group has the dimension of its target, if it has one, and else of its
  /// first sound member.
  std::size_t add(Index group, EstimateView member, const Estimate* target = nullptr,
                  const Circumstances& message = {});

  /// Under a motion, each group's common time. Without these, it is the group's latest.
  void set_times(std::vector<double> times) { times_ = std::move(times); }

  void fuse(const Runtime& runtime);

  /// After `fuse`.
  [[nodiscard]] FusedView group(Index group) const;
  [[nodiscard]] Status member_status(std::size_t member) const;

  /// After `fuse` or `evaluate`, in no set order. It is always that of `information`, since only the
  /// residuals from that mean have a χ² distribution. Rules that ignore the covariances have none.
  [[nodiscard]] std::vector<Agreement> agreements(const Runtime& runtime) const;

  /// The cost of each group's fused estimate.
  void evaluate(const Runtime& runtime, const Cost& cost,
                const std::function<Target(Index group)>& target_of);

  /// After `fuse`: some other loss, whose gradients at each fused estimate are given. An empty one is 0.
  void pull_back(const Runtime& runtime, const std::function<GradientView(Index group)>& gradient_of);

  /// After `evaluate` or `pull_back`.
  [[nodiscard]] GradientView member_gradient(std::size_t member) const;

  [[nodiscard]] std::size_t batch_count() const { return batches_.size(); }

 private:
  /// How a group's target suited the cost.
  struct Outcome {
    Status fit = Status::ok;
    bool without_cov = false;
  };

  struct GroupColumns {
    int dim = 0;
    MessageColumns members;
    std::vector<Index> group_of;
    std::vector<Index> groups;  ///< The caller's number for each of the batch's
    Fused<double> fused;
    std::vector<double> time;
    std::vector<Index> freedom;  ///< Of `fused.agreement`
    TimedGradients gradients;
    TimedGradients gradients_without_cov;
    std::vector<Outcome> outcomes;  ///< After `evaluate`
  };

  /// Where a group or a member is. One that never reached a batch has a status instead.
  struct GroupRow {
    Status status = Status::too_few;
    Index row = 0;
    GroupColumns* batch = nullptr;
  };

  GroupRow place_member(Index group, EstimateView member, const Circumstances& message);
  [[nodiscard]] int common_dim(int kept_dim) const { return common_dim_ > 0 ? common_dim_ : kept_dim; }
  void settle_dimensions(const Runtime& runtime);

  /// Runs an operation on the members, and on further inputs.
  [[nodiscard]] Results run(const Runtime& runtime, Operation operation, const GroupColumns& batch,
                            const std::vector<std::string>& wrt, ArrayViews arrays = {},
                            RealArrays reals = {}) const;

  Fusion fusion_;
  std::optional<Rule> within_;
  Sensors sensors_;
  Precision precision_;
  const Steps* steps_;
  int common_dim_;  ///< 0 if it is each batch's own
  std::vector<double> times_;
  std::map<int, GroupColumns> batches_;
  std::vector<GroupRow> groups_;
  std::vector<GroupRow> members_;
  /// By group and dimension: the members that are not of the group's first, until one is known to be sound.
  std::map<std::pair<Index, int>, GroupRow> rivals_;
};

}  // namespace fusegrad::host
