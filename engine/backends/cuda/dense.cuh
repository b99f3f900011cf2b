#pragma once

#include <cstddef>
#include <mutex>

#include "device.cuh"
#include "engine/memory/gpu.hpp"
#include "kernels/dense.hpp"

namespace fusegrad::engine::cuda {

/// Takes each operation's matrices to the GPU, and its result back.
class GpuDense final : public kernels::Dense {
 public:
  GpuDense(Device& device, const Gpu& gpu) : device_(device), gpu_(gpu) {}

  [[nodiscard]] bool factorise(int dim, double* a) const override {
    int info = -1;
    overwrite(dim * dim, a, a, [&](Queue& queue, double* matrix) {
      auto* verdict = static_cast<int*>(queue.allocate(sizeof info));
      device_.potrf(queue, dim, matrix, verdict);
      queue.download(&info, verdict, sizeof info);
    });
    return info == 0;
  }

  void solve_lower(int dim, const double* lower, double* b) const override {
    overwrite(dim * dim, b, b, [&](Queue& queue, double* quotient) {
      device_.trsm(queue, dim, place(queue, dim * dim, lower), quotient);
    });
  }

  void multiply(kernels::ProductSizes sizes, const double* a, const double* b, double* c) const override {
    overwrite(sizes.height * sizes.width, nullptr, c, [&](Queue& queue, double* product) {
      device_.gemm(queue, sizes, place(queue, sizes.height * sizes.inner, a),
                   place(queue, sizes.inner * sizes.width, b), product);
    });
  }

 private:
  static std::size_t bytes(std::size_t entries) { return entries * sizeof(double); }

  static double* place(Queue& queue, int entries, const double* values) {
    void* matrix = queue.allocate(bytes(entries));
    if (values != nullptr) queue.upload(matrix, values, bytes(entries));
    return static_cast<double*>(matrix);
  }

  template <class Operation>
  void overwrite(int entries, const double* before, double* after, const Operation& operation) const {
    const std::scoped_lock lock(mutex_);
    const auto queue = gpu_.queue();
    double* matrix = place(*queue, entries, before);
    operation(*queue, matrix);
    queue->download(after, matrix, bytes(entries));
    queue->wait();
  }

  Device& device_;
  const Gpu& gpu_;
  mutable std::mutex mutex_;
};

}  // namespace fusegrad::engine::cuda
