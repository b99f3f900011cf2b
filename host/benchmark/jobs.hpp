/// The jobs that `fusegrad bench`, `make bench` and the GPU bundle time.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "fusegrad/fields.hpp"

namespace fusegrad::bench {

/// What a job has beside its estimates and their groups.
enum class Extra : std::uint8_t {
  targets,       ///< One for each estimate or, for `pairwise`, as many as a group would have members
  senders,       ///< Two for each group
  times,         ///< With a process noise
  drift,         ///< With times
  measurements,  ///< One for each estimate
  map,           ///< A matrix and an offset for each estimate
  poses,         ///< In the plane or, from d = 3, in space
};

struct Job {
  std::string name;
  std::string summary;
  Operation operation;  ///< A workload continues its names with plain ones, up to its d.
  std::vector<Extra> extras{};
  std::vector<std::string> wrt{"mean", "cov"};
  int group_size = 0;  ///< The usual one, or 0 if the job has no groups
  int least_dim = 1;
  int most_dim = kMaxDim;

  [[nodiscard]] bool suits(int dim) const { return dim >= least_dim && dim <= most_dim; }
  [[nodiscard]] bool has(Extra extra) const;
};

/// The first `kHeadlineJobs` are `through`, which is the main job, `kl`, `information` and `wasserstein`.
const std::vector<Job>& jobs();
inline constexpr int kHeadlineJobs = 4;

/// Throws `std::invalid_argument`, with the known names, for any other name.
const Job& job_named(std::string_view name);

}  // namespace fusegrad::bench
