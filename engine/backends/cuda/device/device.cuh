#pragma once

#include <cstddef>
#include <memory>
#include <stdexcept>
#include <string>

#include <cuda_runtime.h>
#include <thrust/system/cuda/execution_policy.h>

#include "vendor.cuh"

namespace fusegrad::engine {

/// Every call into CUDA, and the one class that tests replace with an emulator. Work goes to the calling
/// thread's current GPU, in order, on that thread's own stream.
class Device {
 public:
  /// Names the GPUs. Throws, with a clause that says why, unless the current one can run our kernels.
  static std::string describe() {
    int count = 0;
    const cudaError_t found = cudaGetDeviceCount(&count);
    if (found == cudaErrorInsufficientDriver) {
      throw std::runtime_error("this machine has no NVIDIA driver, or one too old for CUDA " +
                               std::to_string(CUDART_VERSION / 1000));
    }
    if (found == cudaErrorNoDevice) throw std::runtime_error("the NVIDIA driver finds no GPU");
    check(found, "start");
    int current = 0;
    check(cudaGetDevice(&current), "find the current GPU");

    std::string names;
    for (int index = 0; index < count; ++index) {
      cudaDeviceProp gpu{};
      check(cudaGetDeviceProperties(&gpu, index), "describe a GPU");
      const int capability = 10 * gpu.major + gpu.minor;
      const std::string name = std::string(gpu.name) + " (sm_" + std::to_string(capability) + ", " +
                               std::to_string(gpu.totalGlobalMem >> 20) + " MiB)";
      if (index == current && capability < 75) throw std::runtime_error(name + " is older than sm_75");
      names += (index == 0 ? "" : "; ") + name + (index == current && count > 1 ? ", in use" : "");
    }
    return names;
  }

  static void* allocate(std::size_t bytes) {
    void* memory = nullptr;
    check(cudaMalloc(&memory, bytes), "allocate " + std::to_string(bytes) + " bytes");
    return memory;
  }

  /// Waits for the work that may still use it. A failure of that work shows at the next checked call.
  static void release(void* memory) noexcept {
    cudaStreamSynchronize(cudaStreamPerThread);
    cudaFree(memory);
  }

  /// Waits, since a copy from a caller's page-locked memory would otherwise outlast this call.
  static void upload(void* to, const void* from, std::size_t bytes) {
    check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyHostToDevice, cudaStreamPerThread), "upload");
    check(cudaStreamSynchronize(cudaStreamPerThread), "finish its work");
  }

  static void download(void* to, const void* from, std::size_t bytes) {
    check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDeviceToHost, cudaStreamPerThread), "download");
    check(cudaStreamSynchronize(cudaStreamPerThread), "finish its work");
  }

  template <class... Arguments>
  static void launch(void (*kernel)(Arguments...), unsigned blocks, unsigned threads,
                     Arguments... arguments) {
    void* pointers[] = {&arguments...};
    check(cudaLaunchKernel(kernel, dim3(blocks), dim3(threads), pointers, 0, cudaStreamPerThread),
          "launch a kernel");
  }

  /// Returns `algorithm(policy)`, where the Thrust policy runs after the work queued so far.
  template <class Algorithm>
  static auto with_thrust(const Algorithm& algorithm) {
    return algorithm(thrust::cuda::par.on(cudaStreamPerThread));
  }

  // As the operations of `Dense`, in device memory.

  static bool potrf(int dim, double* a) {
    const Vendor& vendor = Vendor::of_this_thread();
    const int size = vendor.potrf_room(dim, a);
    const std::unique_ptr<void, decltype(&release)> buffer(allocate((size + 1) * sizeof(double)), release);
    auto* room = static_cast<double*>(buffer.get());
    int info = 0;
    vendor.potrf(dim, a, room, size, reinterpret_cast<int*>(room + size));
    download(&info, room + size, sizeof info);
    return info == 0;
  }

  static void trsm(int dim, const double* lower, double* b) { Vendor::of_this_thread().trsm(dim, lower, b); }

  static void gemm(int dim, const double* a, const double* b, double* c) {
    Vendor::of_this_thread().gemm(dim, a, b, c);
  }

 private:
  static void check(cudaError_t result, const std::string& action) {
    if (result == cudaSuccess) return;
    cudaGetLastError();  // Thrust would otherwise report this error again on its next call.
    throw std::runtime_error("CUDA could not " + action + " (" + cudaGetErrorString(result) + ")");
  }
};

}  // namespace fusegrad::engine
