#pragma once

#include <list>
#include <memory>
#include <mutex>
#include <optional>

#include "device.cuh"
#include "engine/memory/gpu.hpp"

namespace fusegrad::engine::cuda {

/// Keeps streams and memory between calls, since making them takes longer than most calls and makes the host
/// wait. Once it has seen a call's sizes, the same call again allocates nothing.
class Pool final : public Gpu {
 public:
  explicit Pool(const Device& device);
  ~Pool() override;

  [[nodiscard]] std::unique_ptr<Queue> queue(std::optional<void*> stream) const override;
  [[nodiscard]] Buffer allocate(std::size_t bytes) const override;
  [[nodiscard]] bool is_pinned(const void* memory) const override { return device_.is_pinned(memory); }
  void trim() const override;

 private:
  struct Kit;
  class Loan;

  const Device& device_;
  mutable std::mutex mutex_;
  mutable std::list<Kit> kits_;
};

}  // namespace fusegrad::engine::cuda
