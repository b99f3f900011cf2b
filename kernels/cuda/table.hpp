/// All that the cuda back end sees of its kernels.
#pragma once

#include <cstddef>

#include "kernels/launch.hpp"

namespace fusegrad::kernels {

/// What every CUDA function is given.
struct GridArguments {
  static constexpr std::size_t kMostBytes = 1536;

  alignas(double) unsigned char kernel[kMostBytes];  ///< A copy of the kernel
  Items items;
  int dim;
  void* scratch;
  std::size_t scratch_each;  ///< In lanes, for each thread
};

/// A function that takes some threads for an item, and the shape of its blocks. If it has scratch, its
/// threads go round until the items are done.
struct GridFunction {
  void (*function)(GridArguments) = nullptr;
  unsigned threads = 0;
  unsigned threads_each = 1;
  std::size_t shared_bytes = 0;
  int capacity = 0;  ///< The largest d that its arrays hold
};

GridFunction function_for(const Launch& launch);

}  // namespace fusegrad::kernels
