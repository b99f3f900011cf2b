/// The steps that may come before an operation: `to_common`, which takes each message out of its sender's
/// frame, and `predict`, which brings a group's members to one time.
///
/// A run with such steps is a sequence of plain calls: each step, the operation, and each step's pull-back in
/// reverse. The arrays between the calls stay where the caller's arrays are.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "engine/execute/call.hpp"
#include "engine/execute/chunks.hpp"

namespace fusegrad {

/// Whether a run needs `to_common` may depend on its arrays, so a plan can hold its steps in both ways.
struct Plan::Steps {
  explicit Steps(Operation settings);

  /// The steps for a run with these arrays, which also wants the results in `wrt`.
  [[nodiscard]] std::span<const engine::Step> choose(const ArrayViews& arrays,
                                                     const std::vector<std::string>& wrt = {}) const;
  [[nodiscard]] const std::vector<engine::Step>& fewest() const {
    return direct.empty() ? converting : direct;
  }

  Operation operation;
  std::vector<engine::Step> direct;      ///< Empty if the settings need a conversion
  std::vector<engine::Step> converting;  ///< Empty if the operation takes no steps before it
};

namespace engine {

bool takes_preprocessing(const Declaration& declared);
/// The ports that an operation has beyond its own, by way of the preprocessing.
std::vector<kernels::Port> preprocessing_ports(const Declaration& declared);
/// Whether these settings need `to_common`, whatever the arrays are.
bool needs_conversion(const Operation& operation);

/// Whether a step predicts each group to the time of its latest member, for want of the input `at`.
inline bool finds_its_time(const Step& step, const ArrayViews& arrays) {
  return step.declaration->takes_motion && step.declaration->has_port("at") && arrays.contains("group") &&
         !arrays.contains("at");
}
/// Whether a run needs no `BoundSteps`.
inline bool is_one_call(std::span<const Step> steps, const ArrayViews& arrays) {
  return steps.size() == 1 && !finds_its_time(steps.front(), arrays);
}

/// One step with its share of a run's arrays.
struct BoundStep {
  const Step* step;
  ArrayViews arrays{};                ///< The step's inputs, and the results that the caller wants of it
  ArrayViews wanted{};                ///< The gradients at the step's inputs that the caller wants
  std::vector<std::string> passes{};  ///< The next step's inputs NAME, which are this step's outputs new_NAME
};

using RunStep = std::function<void(const Step&, const ArrayViews&)>;

/// The steps of one run.
struct BoundSteps {
  BoundSteps(std::span<const Step> plan, ArrayViews arrays);

  /// The type and shape of every result that the run could give.
  std::map<std::string, VarMeta> possible_results(GroupCount groups) &&;
  void run(const Destination& home, GroupCount groups, const RunStep& run_step) &&;

  std::vector<BoundStep> steps;
  ArrayViews between;  ///< The results that are arrays between two steps, such as `fused_time`
};

}  // namespace engine
}  // namespace fusegrad
