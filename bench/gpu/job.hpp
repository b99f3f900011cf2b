/// One call of an operation, on arrays of any number and in any memory.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "engine/memory/gpu.hpp"
#include "fusegrad/runtime.hpp"

namespace fusegrad::bench {

struct Job {
  std::string name;
  Operation operation;
  std::vector<std::string> wrt{"mean", "cov"};
  Precision precision = Precision::f64;
  int group_size = 8;
  bool is_ragged = false;  ///< Whether the groups have from 1 to twice that many members
  bool states_largest_group = true;
  int targets = 8;  ///< Of `pairwise`
};

/// `nll` through `information`, which is the main job, and then `kl`, `information` and `wasserstein`.
std::vector<Job> headline_jobs();

/// The main job in other forms, many tracks, and a large `pairwise`.
std::vector<Job> variant_jobs();

/// Every operation, rule and motion, with a few of the costs.
std::vector<Job> other_jobs();

/// A job's inputs in pageable memory, with consecutive groups. Making them is slow, so all calls share one.
struct Inputs {
  /// The estimates take about `bytes`.
  Inputs(const Job& job, int dim, std::size_t bytes);
  Inputs(const Inputs&) = delete;
  Inputs& operator=(const Inputs&) = delete;

  Operation operation;
  std::vector<std::string> wrt;
  Results values;
  ArrayViews views;
  std::size_t count;  ///< Of estimates or, for `pairwise`, of pairs
};

enum class Memory : std::uint8_t { pageable, pinned, device };

class Call {
 public:
  /// The inputs must outlive it.
  Call(const Inputs& inputs, const engine::Gpu& gpu, Memory place);

  /// It waits for the results.
  void run(const Runtime& runtime) const;

  /// Σ |x| over the real results.
  [[nodiscard]] double checksum() const;

  double bytes_in = 0;
  double bytes_out = 0;

 private:
  void* allocate(std::size_t bytes);

  template <class Real>
  [[nodiscard]] double checksum_of(const ArrayView& array) const;

  const Operation& operation_;
  std::unique_ptr<engine::Queue> queue_;
  Memory place_;
  std::vector<engine::Buffer> owned_;
  ArrayViews arrays_;
};

}  // namespace fusegrad::bench
