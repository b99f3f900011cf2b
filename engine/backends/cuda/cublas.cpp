/// cuBLAS sees a row-major matrix as its transpose, so each operation is written transposed.
#include "engine/backends/cuda/cublas.hpp"

#include <memory>
#include <mutex>
#include <string>

#include <cublas_v2.h>

#include "engine/backends/cuda/device/libraries.cuh"

namespace fusegrad::engine::cuda {
namespace {

void check(cublasStatus_t status, const char* action) {
  if (status == CUBLAS_STATUS_SUCCESS) return;
  const std::string message =
      std::string("cuBLAS could not ") + action + " (status " + std::to_string(status) + ")";
  if (status == CUBLAS_STATUS_ALLOC_FAILED) throw OutOfMemory(message);
  throw GpuFailure(message);
}

cublasOperation_t operation_of(bool transposes) { return transposes ? CUBLAS_OP_T : CUBLAS_OP_N; }

long long stride_of(const kernels::Matrices& matrices) { return static_cast<long long>(matrices.stride); }

}  // namespace

/// The plain names of some functions are macros, and the library exports those that end in `_v2`.
struct Cublas::Handle {
  void* library;
  decltype(&cublasSetStream_v2) set_stream = FUSEGRAD_FUNCTION(library, cublasSetStream_v2);
  decltype(&cublasSetWorkspace_v2) set_workspace = FUSEGRAD_FUNCTION(library, cublasSetWorkspace_v2);
  decltype(&cublasDgemmStridedBatched) multiply = FUSEGRAD_FUNCTION(library, cublasDgemmStridedBatched);
  decltype(&cublasDtrsmBatched) substitute = FUSEGRAD_FUNCTION(library, cublasDtrsmBatched);
  decltype(&cublasDestroy_v2) destroy = FUSEGRAD_FUNCTION(library, cublasDestroy_v2);
  cublasHandle_t own = nullptr;
  std::mutex mutex{};

  /// Streams may share a handle if each has its own workspace, which setting the stream forgets.
  [[nodiscard]] std::unique_lock<std::mutex> move_to(Place place) {
    constexpr std::size_t kAlignment = 256;
    std::unique_lock lock(mutex);
    std::align(kAlignment, 0, place.workspace, place.bytes);
    check(set_stream(own, static_cast<cudaStream_t>(place.stream)), "take a stream");
    check(set_workspace(own, place.workspace, place.bytes), "take a workspace");
    return lock;
  }
};

Cublas::Cublas(void* library) : handle_(new Handle{library}) {
  check(FUSEGRAD_FUNCTION(library, cublasCreate_v2)(&handle_->own), "start");
}

Cublas::~Cublas() { handle_->destroy(handle_->own); }

void Cublas::run(const Place& place, const kernels::Multiplication& work) const {
  const auto& [a, b, c, size, inner, count, subtracts] = work;
  const double of_product = subtracts ? -1 : 1;
  const double of_c = subtracts ? 1 : 0;
  const auto lock = handle_->move_to(place);
  check(handle_->multiply(handle_->own, operation_of(b.is_transposed), operation_of(a.is_transposed),
                          size.width, size.height, inner, &of_product, b.first, b.pitch, stride_of(b),
                          a.first, a.pitch, stride_of(a), &of_c, c.first, c.pitch, stride_of(c), count),
        "multiply");
}

void Cublas::run(const Place& place, const kernels::Substitution& work) const {
  const double one = 1;
  const auto lock = handle_->move_to(place);
  check(
      handle_->substitute(handle_->own, CUBLAS_SIDE_RIGHT, CUBLAS_FILL_MODE_UPPER,
                          operation_of(work.transposes), CUBLAS_DIAG_UNIT, work.size.width, work.size.height,
                          &one, work.lower, work.lower_pitch, work.b, work.b_pitch, work.count),
      "solve");
}

}  // namespace fusegrad::engine::cuda
