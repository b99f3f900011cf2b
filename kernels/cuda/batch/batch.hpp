/// Above d = 32, a kernel runs on the host, once for many items. Its lane is then an `Entries`, which holds
/// no numbers and only queues work on the GPU. So the formulas are the usual ones, and their cubic steps
/// reach cuBLAS a whole batch at a time.
#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/cuda/batch/work.hpp"
#include "kernels/launch.hpp"

namespace fusegrad::kernels {

/// Whether `run_in_batches` takes this launch.
bool suits_batches(const Launch& launch);

/// How much of the GPU's memory each item of a batch needs.
std::size_t batch_doubles_for_each(int dim);

/// Returns whether some items may still have to be run in crews. `flags` then has a 1 for each of those.
bool run_in_batches(const Launch& launch, BatchQueue& queue, Index batch_size, double* memory,
                    std::uint8_t* flags);

}  // namespace fusegrad::kernels
