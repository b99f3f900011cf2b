/// What every CUDA function has to work with.
#pragma once

#include <cstddef>
#include <cstdint>

#ifdef __CUDACC__
#define FUSEGRAD_ROLLED _Pragma("unroll 1")
#define FUSEGRAD_BY_FOURS _Pragma("unroll 4")
#define FUSEGRAD_OUT_OF_LINE __device__ __noinline__
#else
#define FUSEGRAD_ROLLED
#define FUSEGRAD_BY_FOURS
#define FUSEGRAD_OUT_OF_LINE
#endif

extern __shared__ __align__(16) double fusegrad_shared_memory[];

namespace fusegrad::kernels {

inline constexpr int kWarpSize = 32;
inline constexpr unsigned kWholeWarp = ~0U;

/// Waits at the start and the end of a loop of one iteration.
template <class Threads>
class ScopedBarrier {
 public:
  __device__ __forceinline__ ScopedBarrier() { Threads::wait(); }
  ScopedBarrier(const ScopedBarrier&) = delete;
  ScopedBarrier& operator=(const ScopedBarrier&) = delete;
  __device__ __forceinline__ ~ScopedBarrier() { Threads::wait(); }

  __device__ __forceinline__ bool is_first_iteration() { return iterations_++ == 0; }

 private:
  int iterations_ = 0;
};

struct BlockShape {
  unsigned x;
  unsigned y = 1;
  unsigned z = 1;
};

/// How the pooled workspace is cut up among crews. Each has its kernel's scratch, and then a shelf of slots
/// for each size of array.
struct CrewMemory {
  static constexpr int kVectors = 0;
  static constexpr int kTriangles = 1;
  static constexpr int kSquares = 2;
  static constexpr int kShelves = 3;

  struct Shelf {
    unsigned offset;
    unsigned slot_bytes;
    unsigned slots;
  };

  void* start;
  std::size_t bytes_each;  ///< 0 for a function that has no crews
  Shelf shelves[kShelves];
};

}  // namespace fusegrad::kernels
