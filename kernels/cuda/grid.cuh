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

/// Waits at the start and the end of a loop of one turn.
template <class Threads>
class Meeting {
 public:
  __device__ __forceinline__ Meeting() { Threads::wait(); }
  Meeting(const Meeting&) = delete;
  Meeting& operator=(const Meeting&) = delete;
  __device__ __forceinline__ ~Meeting() { Threads::wait(); }

  __device__ __forceinline__ bool is_first_turn() { return turns_++ == 0; }

 private:
  int turns_ = 0;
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
