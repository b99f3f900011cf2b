/// One call of an operation, on arrays of any number and in any memory.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "engine/memory/gpu.hpp"
#include "host/benchmark/workload.hpp"

namespace fusegrad::bench {

/// A job in one of its forms.
struct Variant {
  std::string name;
  const Job* job;
  Size size{};  ///< Without its d and its items
  bool states_largest_group = true;
};

std::vector<Variant> headline_jobs();

/// The main job in other forms, many tracks, and a large `pairwise`.
std::vector<Variant> variant_jobs();

/// Every other job that is no plain cost.
std::vector<Variant> other_jobs();

/// A job's inputs in pageable memory, with consecutive groups. Making them is slow, so all calls share one.
class NamedWorkload {
 public:
  /// The estimates take about `bytes`.
  NamedWorkload(const Variant& variant, int dim, std::size_t bytes);

  [[nodiscard]] const Operation& operation() const { return operation_; }
  [[nodiscard]] const std::vector<std::string>& wrt() const { return wrt_; }
  [[nodiscard]] const ArrayViews& arrays() const { return named_->arrays(); }
  [[nodiscard]] std::size_t count() const { return work_.size().items; }

 private:
  Workload work_;
  Operation operation_ = work_.operation();
  std::vector<std::string> wrt_;
  Inputs<double> wide_;
  Inputs<float> narrow_;
  std::unique_ptr<NamedInputs> named_;
};

enum class Memory : std::uint8_t { pageable, pinned, device };

class Call {
 public:
  /// The inputs must outlive it.
  Call(const NamedWorkload& inputs, const engine::Gpu& gpu, Memory place);

  /// Runs the call, and waits for the results.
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
