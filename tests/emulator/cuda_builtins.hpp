/// What nvcc gives every source file, for g++. The build includes this ahead of each `.cu` file.
#pragma once

// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming): these are CUDA's names.
#define __global__
#define __device__
#define __host__
#define __shared__
#define __grid_constant__
#define __forceinline__ inline
#define __align__(bytes) __attribute__((aligned(bytes)))
#define __launch_bounds__(...)

struct EmulatedIndex {
  unsigned x = 0;
  unsigned y = 0;
  unsigned z = 0;
};

extern EmulatedIndex gridDim;
extern EmulatedIndex blockIdx;
extern EmulatedIndex blockDim;
extern EmulatedIndex threadIdx;

[[noreturn]] void __trap();
inline int __clz(int bits) { return bits != 0 ? __builtin_clz(bits) : 32; }
inline int __ffs(int bits) { return __builtin_ffs(bits); }
inline int __popc(unsigned bits) { return __builtin_popcount(bits); }
inline int __ffsll(long long bits) { return __builtin_ffsll(bits); }
// NOLINTNEXTLINE(readability-non-const-parameter): the builtin writes to it.
inline int atomicOr(int* to, int bits) {
  return __atomic_fetch_or(to, bits, __ATOMIC_RELAXED);
}  // NOLINT(readability-non-const-parameter)

/// Waits for the block, and aborts if some threads of the block will never come.
void __syncthreads();

// Each of these waits for the threads in its mask, and aborts if some will never come with the same mask.
void __syncwarp(unsigned mask = ~0U);
unsigned __ballot_sync(unsigned mask, bool condition);

/// From the thread `from ^ (own & own_bits)` of this one's `width`. It also aborts if that is not in the
/// mask.
double emulated_shuffle(unsigned mask, double value, unsigned from, unsigned own_bits, unsigned width);

template <class Real>
Real __shfl_sync(unsigned mask, Real value, int from, unsigned width) {
  return static_cast<Real>(emulated_shuffle(mask, value, from, 0, width));
}

template <class Real>
Real __shfl_xor_sync(unsigned mask, Real value, int gap, unsigned width) {
  return static_cast<Real>(emulated_shuffle(mask, value, gap, ~0U, width));
}

/// The threads of this warp that come to this very call before they wait elsewhere or end.
unsigned __activemask();

/// `mask` if the whole warp has this value, and otherwise 0.
unsigned __match_all_sync(unsigned mask, unsigned long value, int* same);

/// These copies happen only when their thread waits for them.
void __pipeline_memcpy_async(void* to, const void* from, unsigned long bytes);
inline void __pipeline_commit() {}
void __pipeline_wait_prior(unsigned batches);
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)
