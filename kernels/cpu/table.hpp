/// All that the rest of the program sees of the CPU kernels, which are compiled once for each
/// instruction set.
#pragma once

#include <cstddef>

#include "kernels/tape/tape.hpp"
#include "kernels/work.hpp"

namespace fusegrad::kernels {

/// The most lanes that any instruction set has. A range that is not a job's last is a multiple of it.
inline constexpr Index kMostLanes = 16;

/// Each does the items from `begin` to `end`.
template <class Real>
struct CpuKernels {
  void (*evaluate)(const CostJob<Real>& job, Index begin, Index end);
  void (*step)(std::size_t step, const Work<Real>& work, Index begin, Index end);
  /// `room` has `tape_room` registers, for the largest d.
  void (*interpret)(const TapeJob<Real>& job, void* room, Index begin, Index end);
};

struct CpuTable : CpuKernels<double>, CpuKernels<float> {
  int float64_lanes;
};

// Calling one of these on a CPU that lacks its instruction set is an illegal instruction.
extern "C" {
const CpuTable* fusegrad_kernels_baseline();
const CpuTable* fusegrad_kernels_avx2();
const CpuTable* fusegrad_kernels_avx512();
}

}  // namespace fusegrad::kernels
