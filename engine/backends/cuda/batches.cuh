#pragma once

#include <cstdint>
#include <mutex>

#include "device.cuh"
#include "engine/backends/cuda/device/libraries.cuh"
#include "engine/memory/workspace.hpp"

namespace fusegrad::engine::cuda {

/// Runs kernels of a large d on cuBLAS, which is loaded at the first of them.
class Batches {
 public:
  explicit Batches(const Device& device) : device_(device) {}

  /// Returns whether the launch suits cuBLAS, and cuBLAS is there.
  [[nodiscard]] bool can_run(const kernels::Launch& launch, void* stream);

  /// Returns a flag for each item that crews still have to run, or null if none has.
  const std::uint8_t* run(const kernels::Launch& launch, Workspace& workspace) const;

 private:
  const Device& device_;
  bool turned_off_ = is_turned_off("FUSEGRAD_CUBLAS");
  std::mutex mutex_;
  Buffer cublas_{nullptr, nullptr};
};

}  // namespace fusegrad::engine::cuda
