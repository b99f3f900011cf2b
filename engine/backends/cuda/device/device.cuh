#pragma once

#include <cstddef>
#include <memory>
#include <stdexcept>
#include <string>

#include <cuda.h>
#include <cuda_runtime.h>

#include "engine/memory/gpu.hpp"
#include "vendor.cuh"

#define FUSEGRAD_DRIVER(function) FUSEGRAD_VENDOR(open_library("libcuda.so.1"), function)

namespace fusegrad::engine {

/// Every call into CUDA for one GPU, and the one class that tests replace with an emulator. Streams and
/// events are CUDA's own handles. No call changes the thread's current GPU for longer than it takes.
class Device {
 public:
  /// Throws, with a clause that says why, unless this GPU can run our kernels.
  explicit Device(int index) : index_(index) {
    int count = 0;
    const cudaError_t found = cudaGetDeviceCount(&count);
    if (found == cudaErrorInsufficientDriver) {
      throw std::runtime_error("this machine has no NVIDIA driver, or one too old for CUDA " +
                               std::to_string(CUDART_VERSION / 1000));
    }
    if (found == cudaErrorNoDevice) throw std::runtime_error("the NVIDIA driver finds no GPU");
    check(found, "start");
    if (index >= count) {
      throw std::runtime_error("there is no GPU " + std::to_string(index) + "; the last is " +
                               std::to_string(count - 1));
    }
    for (int other = 0; other < count; ++other) {
      cudaDeviceProp gpu{};
      check(cudaGetDeviceProperties(&gpu, other), "describe a GPU");
      const int capability = 10 * gpu.major + gpu.minor;
      const std::string name = std::string(gpu.name) + " (sm_" + std::to_string(capability) + ", " +
                               std::to_string(gpu.totalGlobalMem >> 20) + " MiB)";
      if (other == index && capability < 75) throw std::runtime_error(name + " is older than sm_75");
      if (other == index) shares_managed_memory_ = gpu.concurrentManagedAccess != 0;
      names_ += (other == 0 ? "" : "; ") + name + (other == index && count > 1 ? ", in use" : "");
    }
  }

  [[nodiscard]] std::string describe() const { return names_; }

  // Freeing waits for the work that may still use the memory. A destructor has nobody to tell of a failure,
  // and one that matters shows again at the next checked call.

  [[nodiscard]] Buffer allocate(std::size_t bytes) const {
    void* memory = nullptr;
    call([&] { return cudaMalloc(&memory, bytes); },
         ("allocate " + std::to_string(bytes) + " bytes").c_str());
    return {memory, [](void* block) { forget(cudaFree(block)); }};
  }

  [[nodiscard]] Buffer allocate_pinned(std::size_t bytes) const {
    void* memory = nullptr;
    call([&] { return cudaMallocHost(&memory, bytes); }, ("pin " + std::to_string(bytes) + " bytes").c_str());
    return {memory, [](void* block) { forget(cudaFreeHost(block)); }};
  }

  /// Says that a pooled block starts a new life, in which only `bytes` of it are in use. The emulator checks
  /// it.
  void reuse(void* /*stream*/, void* /*block*/, std::size_t /*bytes*/) const {}

  [[nodiscard]] bool is_pinned(const void* memory) const {
    cudaPointerAttributes attributes{};
    call([&] { return cudaPointerGetAttributes(&attributes, memory); }, "look up an address");
    if (attributes.type == cudaMemoryTypeDevice) {
      throw std::invalid_argument("an array is in device memory; pass such arrays to Runtime::on(stream)");
    }
    if (attributes.type == cudaMemoryTypeManaged && !shares_managed_memory_) {
      throw std::invalid_argument(
          "an array is in managed memory, which this machine's CPU may not touch while kernels run; pass "
          "such "
          "arrays to Runtime::on(stream)");
    }
    return attributes.type == cudaMemoryTypeHost;
  }

  [[nodiscard]] Buffer make_stream() const {
    cudaStream_t stream = nullptr;
    call([&] { return cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking); }, "make a stream");
    return {stream, [](void* handle) { forget(cudaStreamDestroy(as_stream(handle))); }};
  }

  [[nodiscard]] Buffer make_event() const {
    cudaEvent_t event = nullptr;
    call([&] { return cudaEventCreateWithFlags(&event, cudaEventDisableTiming); }, "make an event");
    return {event, [](void* handle) { forget(cudaEventDestroy(as_event(handle))); }};
  }

  [[nodiscard]] bool is_capturing(void* stream) const {
    cudaStreamCaptureStatus status{};
    call([&] { return cudaStreamIsCapturing(as_stream(stream), &status); }, "look at a stream");
    return status != cudaStreamCaptureStatusNone;
  }

  void record(void* stream, void* event) const {
    call([&] { return cudaEventRecord(as_event(event), as_stream(stream)); }, "record an event");
  }

  /// The stream waits, and the host does not.
  void wait_for(void* stream, void* event) const {
    call([&] { return cudaStreamWaitEvent(as_stream(stream), as_event(event)); }, "wait for an event");
  }

  [[nodiscard]] bool has_happened(void* event) const {
    const cudaError_t state = cudaEventQuery(as_event(event));
    if (state != cudaErrorNotReady) check(state, "finish its work");
    return state == cudaSuccess;
  }

  void synchronise(void* stream) const {
    call([&] { return cudaStreamSynchronize(as_stream(stream)); }, "finish its work");
  }

  void upload(void* stream, void* to, const void* from, std::size_t bytes) const {
    call([&] { return cudaMemcpyAsync(to, from, bytes, cudaMemcpyHostToDevice, as_stream(stream)); },
         "upload");
  }

  void download(void* stream, void* to, const void* from, std::size_t bytes) const {
    call([&] { return cudaMemcpyAsync(to, from, bytes, cudaMemcpyDeviceToHost, as_stream(stream)); },
         "download");
  }

  void copy(void* stream, void* to, const void* from, std::size_t bytes) const {
    call([&] { return cudaMemcpyAsync(to, from, bytes, cudaMemcpyDeviceToDevice, as_stream(stream)); },
         "copy");
  }

  template <class... Arguments>
  void launch(void* stream, void (*kernel)(Arguments...), unsigned blocks, unsigned threads,
              std::size_t shared_bytes, Arguments... arguments) const {
    void* pointers[] = {&arguments...};
    call(
        [&] {
          return cudaLaunchKernel(kernel, dim3(blocks), dim3(threads), pointers, shared_bytes,
                                  as_stream(stream));
        },
        "launch a kernel");
  }

  /// Calls `algorithm(policy)`, where the Thrust policy queues its work and takes its memory from the queue.
  /// device/thrust.cuh has it.
  template <class Algorithm>
  void with_thrust(Queue& queue, const Algorithm& algorithm) const;

  // As the operations of `Dense`, in device memory. One thread at a time may call these.

  /// `info` becomes 0 if A is positive definite.
  void potrf(Queue& queue, int dim, double* a, int* info) {
    with_vendor(queue, [&](const Vendor& vendor) {
      const int size = vendor.potrf_workspace_size(dim, a);
      vendor.potrf(dim, a, static_cast<double*>(queue.allocate((size + 1) * sizeof(double))), size, info);
    });
  }

  void trsm(Queue& queue, int dim, const double* lower, double* b) {
    with_vendor(queue, [&](const Vendor& vendor) { vendor.trsm(dim, lower, b); });
  }

  void gemm(Queue& queue, kernels::ProductSizes sizes, const double* a, const double* b, double* c) {
    with_vendor(queue, [&](const Vendor& vendor) { vendor.gemm(sizes, a, b, c); });
  }

 private:
  /// Makes a GPU the thread's current one while it lives. It puts back the thread's context, or its lack of
  /// one, because `cudaSetDevice` would open a context on GPU 0 for a thread that had never chosen.
  class Current {
   public:
    explicit Current(int index) {
      static const auto kGet = FUSEGRAD_DRIVER(cuCtxGetCurrent);
      if (kGet(&before_) != CUDA_SUCCESS) throw GpuFailure("CUDA could not find the current context");
      check(cudaSetDevice(index), "select a GPU");
    }
    Current(const Current&) = delete;
    Current& operator=(const Current&) = delete;
    ~Current() { set_(before_); }

   private:
    static auto setter() -> decltype(&cuCtxSetCurrent) {
      static const auto kSet = FUSEGRAD_DRIVER(cuCtxSetCurrent);
      return kSet;
    }

    decltype(&cuCtxSetCurrent) set_ = setter();
    CUcontext before_ = nullptr;
  };

  static cudaStream_t as_stream(void* handle) { return static_cast<cudaStream_t>(handle); }
  static cudaEvent_t as_event(void* handle) { return static_cast<cudaEvent_t>(handle); }

  /// Thrust would otherwise report the error as its own on its next call.
  static void forget(cudaError_t result) {
    if (result != cudaSuccess) cudaGetLastError();
  }

  static void check(cudaError_t result, const char* action) {
    if (result == cudaSuccess) return;
    forget(result);
    const std::string message =
        std::string("CUDA could not ") + action + " (" + cudaGetErrorString(result) + ")";
    if (result == cudaErrorMemoryAllocation) throw OutOfMemory(message);
    throw GpuFailure(message);
  }

  template <class Call>
  void call(const Call& cuda, const char* action) const {
    const Current current(index_);
    check(cuda(), action);
  }

  template <class Call>
  void with_vendor(Queue& queue, const Call& use) {
    const Current current(index_);
    if (!vendor_) vendor_ = std::make_unique<Vendor>();
    vendor_->set_stream(as_stream(queue.stream()));
    use(*vendor_);
  }

  int index_;
  std::string names_;
  bool shares_managed_memory_ = false;
  std::unique_ptr<Vendor> vendor_;
};

}  // namespace fusegrad::engine
