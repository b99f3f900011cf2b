/// All that one_kernel.cu asks of CUDA. The tests put the emulator in its place.
#pragma once

#include <cstddef>
#include <stdexcept>
#include <string>

#include <cuda_runtime.h>

#include "kernels/cuda/table.hpp"

namespace fusegrad::card {

inline void check(cudaError_t result) {
  if (result != cudaSuccess) throw std::runtime_error(std::string("CUDA: ") + cudaGetErrorString(result));
}

/// Returns device memory that lasts until the program ends.
inline void* allocate(std::size_t bytes) {
  void* memory = nullptr;
  check(cudaMalloc(&memory, bytes));
  return memory;
}

/// In any direction.
inline void copy(void* to, const void* from, std::size_t bytes) {
  check(cudaMemcpy(to, from, bytes, cudaMemcpyDefault));
}

inline void launch(const kernels::Grid& grid, kernels::GridArguments arguments) {
  void* pointers[] = {&arguments};
  check(cudaLaunchKernel(grid.function, dim3(grid.blocks), dim3(grid.block.x, grid.block.y, grid.block.z),
                         pointers, grid.shared_bytes, nullptr));
}

inline void wait() { check(cudaDeviceSynchronize()); }

}  // namespace fusegrad::card
