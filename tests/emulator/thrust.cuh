#pragma once

#include <cstdio>

#include <thrust/execution_policy.h>

#include "device.cuh"
#include "trace.hpp"

namespace fusegrad::engine {

template <class Algorithm>
void Device::with_thrust(Queue& queue, const Algorithm& algorithm) const {
  count_launch();
  enqueue(queue.stream(), [algorithm] {
    FUSEGRAD_TRACE(std::puts("thrust");)
    algorithm(thrust::host);
  });
}

}  // namespace fusegrad::engine
