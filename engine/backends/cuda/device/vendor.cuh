#pragma once

#include <atomic>
#include <cstdlib>
#include <memory>
#include <stdexcept>
#include <string>

#include <cublas_v2.h>
#include <cuda_runtime.h>
#include <cusolverDn.h>
#include <dlfcn.h>

#include "engine/memory/gpu.hpp"
#include "kernels/dense.hpp"

/// A function of a library that is opened by hand, with the type that its header declares.
#define FUSEGRAD_VENDOR(library, function) \
  reinterpret_cast<decltype(&function)>(find_function(library, #function))

namespace fusegrad::engine {

inline void* open_library(const std::string& name) {
  void* library = dlopen(name.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr)
    throw GpuFailure(std::string("this job needs another of CUDA's libraries: ") + dlerror());
  return library;
}

inline void* find_function(void* library, const char* name) {
  void* function = dlsym(library, name);
  if (function == nullptr) throw GpuFailure(dlerror());
  return function;
}

/// The calls into cuBLAS and cuSOLVER, on matrices in device memory. Those libraries cost a fifth of a
/// second and 200 MB to load, so that waits for the first large d.
///
/// They are column-major, and see a row-major matrix as its transpose: our lower triangle is their upper,
/// and each product is turned round.
class Vendor {
 public:
  Vendor() {
    cublasHandle_t blas = nullptr;
    check(FUSEGRAD_VENDOR(blas_library_, cublasCreate_v2)(&blas));
    blas_ = {blas, FUSEGRAD_VENDOR(blas_library_, cublasDestroy_v2)};
    cusolverDnHandle_t solver = nullptr;
    check(FUSEGRAD_VENDOR(solver_library_, cusolverDnCreate)(&solver));
    solver_ = {solver, FUSEGRAD_VENDOR(solver_library_, cusolverDnDestroy)};
    std::atexit(
        [] { exiting_ = true; });  // Registered after the libraries' handlers, so it runs before them.
  }

  Vendor(const Vendor&) = delete;
  Vendor& operator=(const Vendor&) = delete;

  /// A static context outlives the libraries' exit handlers, after which their handles must be left alone.
  ~Vendor() {
    if (!exiting_) return;
    static_cast<void>(blas_.release());
    static_cast<void>(solver_.release());
  }

  void set_stream(cudaStream_t stream) const {
    check(FUSEGRAD_VENDOR(blas_library_, cublasSetStream_v2)(blas_.get(), stream));
    check(FUSEGRAD_VENDOR(solver_library_, cusolverDnSetStream)(solver_.get(), stream));
  }

  /// In doubles.
  int potrf_workspace_size(int dim, double* a) const {
    int size = 0;
    check(FUSEGRAD_VENDOR(solver_library_, cusolverDnDpotrf_bufferSize)(solver_.get(), CUBLAS_FILL_MODE_UPPER,
                                                                        dim, a, dim, &size));
    return size;
  }

  /// `info` is in device memory, and becomes 0 if A is positive definite.
  void potrf(int dim, double* a, double* workspace, int workspace_size, int* info) const {
    check(FUSEGRAD_VENDOR(solver_library_, cusolverDnDpotrf)(solver_.get(), CUBLAS_FILL_MODE_UPPER, dim, a,
                                                             dim, workspace, workspace_size, info));
  }

  void trsm(int dim, const double* lower, double* b) const {
    check(FUSEGRAD_VENDOR(blas_library_, cublasDtrsm_v2)(
        blas_.get(), CUBLAS_SIDE_RIGHT, CUBLAS_FILL_MODE_UPPER, CUBLAS_OP_N, CUBLAS_DIAG_UNIT, dim, dim,
        &one_, lower, dim, b, dim));
  }

  void gemm(kernels::ProductSizes sizes, const double* a, const double* b, double* c) const {
    check(FUSEGRAD_VENDOR(blas_library_, cublasDgemm_v2)(blas_.get(), CUBLAS_OP_N, CUBLAS_OP_N, sizes.width,
                                                         sizes.height, sizes.inner, &one_, b, sizes.width, a,
                                                         sizes.inner, &zero_, c, sizes.width));
  }

 private:
  static void check(cublasStatus_t status) {
    if (status != CUBLAS_STATUS_SUCCESS)
      throw std::runtime_error("cuBLAS failed with status " + std::to_string(status));
  }

  static void check(cusolverStatus_t status) {
    if (status != CUSOLVER_STATUS_SUCCESS)
      throw std::runtime_error("cuSOLVER failed with status " + std::to_string(status));
  }

  static inline std::atomic<bool> exiting_ = false;
  void* blas_library_ = open_library("libcublas.so." + std::to_string(CUBLAS_VER_MAJOR));
  void* solver_library_ = open_library("libcusolver.so." + std::to_string(CUSOLVER_VER_MAJOR));
  std::unique_ptr<cublasContext, decltype(&cublasDestroy_v2)> blas_{nullptr, nullptr};
  std::unique_ptr<cusolverDnContext, decltype(&cusolverDnDestroy)> solver_{nullptr, nullptr};
  double one_ = 1;
  double zero_ = 0;
};

}  // namespace fusegrad::engine
