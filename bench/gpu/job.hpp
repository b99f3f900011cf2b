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
};

/// `kl`, `information`, `nll` through it, and `wasserstein`.
std::vector<Job> headline_jobs();

/// Every operation, rule and motion, with a few of the costs.
std::vector<Job> other_jobs();

enum class Memory : std::uint8_t { pageable, pinned, device };

/// A job's arrays in float64, with consecutive groups of 8.
class Call {
 public:
  /// The estimates take about `bytes`.
  Call(const Job& job, int dim, std::size_t bytes, const engine::Gpu& gpu, Memory place);

  /// It waits for the results.
  void run(const Runtime& runtime) const;

  /// Σ |x| over the real results.
  [[nodiscard]] double checksum() const;

  std::size_t count = 0;
  double bytes_in = 0;
  double bytes_out = 0;

 private:
  void* allocate(std::size_t bytes);

  Operation operation_;
  std::unique_ptr<engine::Queue> queue_;
  Memory place_;
  std::vector<engine::Buffer> owned_;
  ArrayViews arrays_;
};

}  // namespace fusegrad::bench
