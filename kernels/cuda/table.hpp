/// All that the cuda back end sees of its kernels.
#pragma once

#include <cstddef>

#include "kernels/tape/tape.hpp"
#include "kernels/work.hpp"

namespace fusegrad::kernels {

/// A kernel that takes one thread for an item, and the shape of its blocks.
template <class... Arguments>
struct Kernel {
  void (*function)(Arguments...) = nullptr;
  unsigned threads = 0;
  std::size_t shared_bytes = 0;
  int capacity = 0;  ///< The d that its arrays have room for
};

template <class Real>
using CostKernel = Kernel<CostJob<Real>>;

template <class Real>
using StepKernel = Kernel<Work<Real>, Index>;

/// Its threads go round until the items are done. Each has so many values of the room.
template <class Real>
using TapeKernel = Kernel<TapeJob<Real>, Real*, std::size_t>;

template <class Real>
CostKernel<Real> cost_kernel(std::size_t cost, int dim);

template <class Real>
StepKernel<Real> step_kernel(std::size_t step, int dim);

template <class Real>
TapeKernel<Real> tape_kernel(int dim);

}  // namespace fusegrad::kernels
