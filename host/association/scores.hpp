/// How close estimates are to the truth. docs/calibration.md has the definitions.
#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <optional>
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

  // If both the results and the truth have ids all the same
  std::size_t switches = 0;
  double mota = kNone;
  double idf1 = kNone;
};

struct Scores {
  std::vector<Score> of_senders;
  Score of_all;
  std::vector<Status> status;  ///< One status for each estimate
};

/// `truth` has a row for each estimate. An axis that is NaN there does not count, and a row that is all NaN
/// is `no_target`. An estimate that has only infinite variances on the other axes is `ok`, and does not
/// count.
Scores score(const Runtime& runtime, const CommonEstimates& estimates, std::span<const double> truth);

/// Numbers from 0, which mean nothing from the results to the truth.
struct Identities {
  std::vector<Index> of_results;
  std::vector<Index> of_truth;
  std::vector<double> scene_times{};  ///< If empty, the scenes are in the order of their numbers.
};

/// If the senders take turns, each is not judged in a scene that only others have estimates in. Senders that
/// never share a scene always take turns.
enum class Turns : std::uint8_t { unknown, taken };

/// Each sender's estimates in a scene are first matched to the true objects there, and only the pairs count
/// towards the errors. `truth` has a row for each object, and `scenes` says where each is, unless all are in
/// every scene. An axis that is NaN must be so in every row.
Scores score_sets(const Runtime& runtime, CommonEstimates estimates, std::vector<double> truth,
                  std::span<const Index> scenes, double cutoff, const std::optional<Identities>& ids = {},
                  Turns turns = Turns::unknown);

}  // namespace fusegrad::host
