#pragma once

#include "kernels/cuda/in_registers.cuh"
#include "kernels/cuda/table.hpp"
#include "kernels/cuda/tuning.hpp"

namespace fusegrad::kernels {

/// For any form of `run_in_registers`.
inline Grid registers_grid(void (*function)(GridArguments), int dim, Index items) {
  const unsigned threads = tuning::threads_in_registers(dim);
  return {.function = function,
          .block = {threads},
          .blocks = blocks_for(items, threads),
          .shared_bytes = sizeof(double) * shared_per_thread(dim) * threads};
}

template <class Kernel, class Real, int D>
Grid at_size(Index items) {
  return registers_grid(run_in_registers<Kernel, Real, D, tuning::threads_in_registers(D)>, D, items);
}

}  // namespace fusegrad::kernels
