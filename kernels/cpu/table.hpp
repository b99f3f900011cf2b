/// All that the rest of the program sees of the CPU kernels, which are compiled once for each
/// instruction set.
#pragma once

#include "kernels/jobs.hpp"

namespace fusegrad::kernels {

/// The most lanes that any instruction set has. A range that is not a job's last is a multiple of it.
inline constexpr Index kMostLanes = 16;

template <class Real>
struct CpuKernels {
  void (*evaluate)(const CostJob<Real>& job, Index begin, Index end);
  void (*fold)(const FuseJob<Real>& job, const Pass& pass, Index begin, Index end);
};

/// The kernels for one dimension on one instruction set.
struct CpuTable : CpuKernels<double>, CpuKernels<float> {};

// Calling one of these on a CPU that lacks its instruction set is an illegal instruction.
extern "C" {
const CpuTable* fusegrad_kernels_baseline(int dim);
const CpuTable* fusegrad_kernels_avx2(int dim);
const CpuTable* fusegrad_kernels_avx512(int dim);
}

}  // namespace fusegrad::kernels
