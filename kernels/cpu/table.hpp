/// All that the rest of the program sees of the CPU kernels, which are compiled once for each
/// instruction set.
#pragma once

#include "kernels/dense.hpp"
#include "kernels/launch.hpp"

namespace fusegrad::kernels {

/// The most lanes that any instruction set has. A range that is not a launch's last is a multiple of it.
inline constexpr Index kMostLanes = 16;

/// Some of a launch's items, for one thread.
struct Range {
  const Launch& launch;
  Index begin;
  Index end;
  void* scratch;  ///< The launch's slots, in registers, for a capacity of `kMaxLaneDim`
};

struct CpuTable {
  void (*run)(const Range& range);
  int float64_lanes;
  int most_dim;  ///< The largest d that `run` takes for SIMD lanes. For scalar ones it is `kMaxLaneDim`.
  const Dense& (*dense)();
};

// Calling one of these on a CPU that lacks its instruction set is an illegal instruction.
extern "C" {
const CpuTable* fusegrad_kernels_baseline();
const CpuTable* fusegrad_kernels_avx2();
const CpuTable* fusegrad_kernels_avx512();
}

}  // namespace fusegrad::kernels
