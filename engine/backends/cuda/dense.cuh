#pragma once

#include <cstddef>
#include <mutex>

#include "device.cuh"
#include "engine/backends/dense/dense.hpp"
#include "engine/gpu.hpp"

namespace fusegrad::engine::cuda {

/// Takes each operation's matrices to the GPU, and its result back.
class GpuDense final : public Dense {
 public:
  GpuDense(Device& device, const Gpu& gpu) : device_(device), gpu_(gpu) {}

  [[nodiscard]] bool factorise(int dim, double* a) const override {
    int info = -1;
    overwrite(dim, a, a, [&](Queue& queue, double* matrix) {
      auto* verdict = static_cast<int*>(queue.allocate(sizeof info));
      device_.potrf(queue, dim, matrix, verdict);
      queue.download(&info, verdict, sizeof info);
    });
    return info == 0;
  }

  void divide(int dim, const double* lower, double* b) const override {
    overwrite(dim, b, b, [&](Queue& queue, double* quotient) {
      device_.trsm(queue, dim, place(queue, dim, lower), quotient);
    });
  }

  void multiply(int dim, const double* a, const double* b, double* c) const override {
    overwrite(dim, nullptr, c, [&](Queue& queue, double* product) {
      device_.gemm(queue, dim, place(queue, dim, a), place(queue, dim, b), product);
    });
  }

 private:
  static std::size_t bytes(std::size_t dim) { return dim * dim * sizeof(double); }

  static double* place(Queue& queue, int dim, const double* values) {
    void* matrix = queue.allocate(bytes(dim));
    if (values != nullptr) queue.upload(matrix, values, bytes(dim));
    return static_cast<double*>(matrix);
  }

  template <class Operation>
  void overwrite(int dim, const double* before, double* after, const Operation& operation) const {
    const std::scoped_lock lock(mutex_);
    const auto queue = gpu_.queue();
    double* matrix = place(*queue, dim, before);
    operation(*queue, matrix);
    queue->download(after, matrix, bytes(dim));
    queue->wait();
  }

  Device& device_;
  const Gpu& gpu_;
  mutable std::mutex mutex_;
};

}  // namespace fusegrad::engine::cuda
