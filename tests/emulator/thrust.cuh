#pragma once

#include <thrust/execution_policy.h>

#include "device.cuh"

namespace fusegrad::engine {

template <class Algorithm>
void Device::with_thrust(Queue& queue, const Algorithm& algorithm) const {
  enqueue(queue.stream(), [algorithm] { algorithm(thrust::host); });
}

}  // namespace fusegrad::engine
