/// What nvcc gives every source file, for g++. The build includes this ahead of each `.cu` file.
#pragma once

// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming): these are CUDA's names.
#define __global__
#define __device__
#define __host__
#define __shared__
#define __grid_constant__
#define __launch_bounds__(...)

struct EmulatedIndex {
  unsigned x = 0;
};

extern EmulatedIndex gridDim;
extern EmulatedIndex blockIdx;
extern EmulatedIndex blockDim;

EmulatedIndex emulated_thread_index();
#define threadIdx emulated_thread_index()

/// Waits for the whole warp, and aborts if some of it will never come.
void __syncwarp();

/// The threads of this warp that come to this very call before they wait elsewhere or end.
unsigned __activemask();

/// `mask` if the whole warp has this value, and otherwise 0.
unsigned __match_all_sync(unsigned mask, unsigned long value, int* same);

/// These copies happen only when their thread waits for them.
void __pipeline_memcpy_async(void* to, const void* from, unsigned long bytes);
inline void __pipeline_commit() {}
void __pipeline_wait_prior(unsigned batches);
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)
