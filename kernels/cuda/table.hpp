/// All that the cuda back end sees of its kernels. Each takes one thread for an estimate, run or member.
#pragma once

#include <vector>

#include "kernels/jobs.hpp"

namespace fusegrad::kernels {

/// Two blocks of these fit on a multiprocessor even at 255 registers a thread.
inline constexpr unsigned kThreadsPerBlock = 128;

template <class Real>
struct CudaKernels {
  std::vector<void (*)(CostJob<Real>)> evaluate;    ///< In the order of `Costs`
  std::vector<void (*)(FuseJob<Real>, Pass)> fold;  ///< In the order of `Rules`
  void (*inherit)(FuseJob<Real>);
};

/// The kernels for one dimension.
struct CudaTable : CudaKernels<double>, CudaKernels<float> {};

CudaTable cuda_table(int dim);

}  // namespace fusegrad::kernels
