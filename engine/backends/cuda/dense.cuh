#pragma once

#include <cstddef>

#include "device.cuh"
#include "engine/backend.hpp"
#include "engine/backends/dense/dense.hpp"

namespace fusegrad::engine::cuda {

/// Takes each operation's matrices to the GPU, and its result back.
class GpuDense final : public Dense {
 public:
  [[nodiscard]] bool factorise(int dim, double* a) const override {
    const Matrix on_gpu(dim, a);
    const bool definite = Device::potrf(dim, on_gpu.data());
    on_gpu.copy_to(a);
    return definite;
  }

  void divide(int dim, const double* lower, double* b) const override {
    const Matrix quotient(dim, b);
    Device::trsm(dim, Matrix(dim, lower).data(), quotient.data());
    quotient.copy_to(b);
  }

  void multiply(int dim, const double* a, const double* b, double* c) const override {
    const Matrix product(dim, nullptr);
    Device::gemm(dim, Matrix(dim, a).data(), Matrix(dim, b).data(), product.data());
    product.copy_to(c);
  }

 private:
  class Matrix {
   public:
    Matrix(std::size_t dim, const double* values)
        : bytes_(dim * dim * sizeof(double)), buffer_(Device::allocate(bytes_), Device::release) {
      if (values != nullptr) Device::upload(data(), values, bytes_);
    }

    [[nodiscard]] double* data() const { return static_cast<double*>(buffer_.get()); }
    void copy_to(double* values) const { Device::download(values, data(), bytes_); }

   private:
    std::size_t bytes_;
    Buffer buffer_;
  };
};

}  // namespace fusegrad::engine::cuda
