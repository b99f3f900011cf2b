/// How close estimates are to the truth. docs/calibration.md has the definitions.
#pragma once

#include <cstddef>
#include <limits>
#include <span>
#include <vector>

#include "host/association/common_estimates.hpp"

namespace fusegrad::host {

struct Score {
  static constexpr double kNone = std::numeric_limits<double>::quiet_NaN();

  std::size_t count = 0;
  double rmse = kNone;
  double nees = kNone;
  double nees_low = kNone;
  double nees_high = kNone;

  // For sets without ids
  double gospa = kNone;
  std::size_t missed = 0;
  std::size_t spurious = 0;
};

struct Scores {
  std::vector<Score> of_senders;
  Score of_all;
  std::vector<Status> status;  ///< Of each estimate
};

/// `truth` has a row for each estimate. An axis that is NaN there does not count, and a row that is all NaN
/// is `no_target`.
Scores score(const Runtime& runtime, const CommonEstimates& estimates, std::span<const double> truth);

/// Each sender's estimates in a scene are first matched to the true objects there, and only the pairs count
/// towards the errors. `truth` has a row for each object, and `scenes` says where each is, unless all are in
/// every scene. An axis that is NaN must be so in every row.
Scores score_sets(const Runtime& runtime, CommonEstimates estimates, std::vector<double> truth,
                  std::span<const Index> scenes, double cutoff);

}  // namespace fusegrad::host
