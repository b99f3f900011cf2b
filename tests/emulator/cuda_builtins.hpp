/// What nvcc gives every source file, for g++. The build includes this ahead of each `.cu` file.
#pragma once

// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming): these are CUDA's names.
#define __global__
#define __device__
#define __host__
#define __launch_bounds__(...)

struct EmulatedIndex {
  unsigned x = 0;
};

inline thread_local EmulatedIndex blockIdx;
inline thread_local EmulatedIndex blockDim;
inline thread_local EmulatedIndex threadIdx;
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)
