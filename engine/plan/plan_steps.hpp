#pragma once

#include <span>
#include <string>
#include <vector>

#include "engine/plan/step.hpp"
#include "fusegrad/plan.hpp"

namespace fusegrad {

/// Whether a run needs `to_common` may depend on its arrays, so a plan can hold its steps in both ways.
struct Plan::Steps {
  /// The steps for a run with these arrays, which also wants the results in `wrt`.
  [[nodiscard]] std::span<const engine::Step> choose(const ArrayViews& arrays,
                                                     const std::vector<std::string>& wrt = {}) const;
  [[nodiscard]] const std::vector<engine::Step>& fewest() const {
    return direct.empty() ? converting : direct;
  }

  Operation operation;
  std::vector<engine::Step> direct{};      ///< Empty if the settings need a conversion
  std::vector<engine::Step> converting{};  ///< Empty if the operation takes no steps before it
};

}  // namespace fusegrad
