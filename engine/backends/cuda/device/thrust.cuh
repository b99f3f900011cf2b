/// `Device::with_thrust`, by itself because Thrust is slow to compile.
#pragma once

#include <thrust/system/cuda/execution_policy.h>
#include <thrust/system_error.h>

#include "device.cuh"

namespace fusegrad::engine {

struct QueueAllocator {
  using value_type = char;
  Queue* queue;

  char* allocate(std::ptrdiff_t bytes) const { return static_cast<char*>(queue->allocate(bytes)); }
  void deallocate(char* /*memory*/, std::size_t /*bytes*/) const {}
};

template <class Algorithm>
void Device::with_thrust(Queue& queue, const Algorithm& algorithm) const {
  const Current current(index_);
  QueueAllocator allocator{&queue};
  try {
    algorithm(thrust::cuda::par_nosync(allocator).on(as_stream(queue.stream())));
  } catch (const thrust::system_error& failure) {
    throw GpuFailure(failure.what());
  }
}

}  // namespace fusegrad::engine
