#pragma once

#include <cstddef>
#include <memory>
#include <stdexcept>
#include <string>

#include <cuda.h>
#include <cuda_runtime.h>

#include "engine/memory/gpu.hpp"
#include "kernels/cuda/table.hpp"
#include "kernels/cuda/tuning.hpp"
#include "libraries.cuh"
#include "nvrtc.hpp"

#define FUSEGRAD_DRIVER(function) FUSEGRAD_FUNCTION(driver_library(), function)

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
      if (other == index) {
        shares_managed_memory_ = gpu.concurrentManagedAccess != 0;
        capability_ = capability;
        threads_at_once_ =
            std::size_t{1} * gpu.multiProcessorCount * kernels::tuning::kCrewThreadsPerProcessor;
      }
      names_ += (other == 0 ? "" : "; ") + name + (other == index && count > 1 ? ", in use" : "");
    }
  }

  [[nodiscard]] std::string describe() const {
    return names_ + (has_nvrtc_for(capability_) ? "; with NVRTC" : "; without NVRTC") +
           (blas_library() != nullptr ? "; with cuBLAS" : "; without cuBLAS");
  }
  [[nodiscard]] std::size_t threads_at_once() const { return threads_at_once_; }

  // Freeing waits for the work that may still use the memory. A destructor has nobody to tell of a failure,
  // and one that matters shows again at the next checked call.

  [[nodiscard]] Buffer allocate(std::size_t bytes) const {
    void* memory = nullptr;
    call([&] { return cudaMalloc(&memory, bytes); },
         ("allocate " + std::to_string(bytes) + " bytes").c_str());
    return {memory, releasing([](void* block) { forget(cudaFree(block)); })};
  }

  /// For a stream that is being captured. The allocation and its end are nodes of the graph.
  [[nodiscard]] Buffer allocate_in_graph(void* stream, std::size_t bytes) const {
    void* memory = nullptr;
    call([&] { return cudaMallocAsync(&memory, bytes, as_stream(stream)); }, "allocate in a graph");
    return {memory, releasing([stream](void* block) { forget(cudaFreeAsync(block, as_stream(stream))); })};
  }

  [[nodiscard]] Buffer allocate_pinned(std::size_t bytes) const {
    void* memory = nullptr;
    call([&] { return cudaMallocHost(&memory, bytes); }, ("pin " + std::to_string(bytes) + " bytes").c_str());
    return {memory, releasing([](void* block) { forget(cudaFreeHost(block)); })};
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
          "such arrays to Runtime::on(stream)");
    }
    return attributes.type == cudaMemoryTypeHost;
  }

  [[nodiscard]] Buffer make_stream() const {
    cudaStream_t stream = nullptr;
    call([&] { return cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking); }, "make a stream");
    return {stream, releasing([](void* handle) { forget(cudaStreamDestroy(as_stream(handle))); })};
  }

  [[nodiscard]] Buffer make_event() const {
    cudaEvent_t event = nullptr;
    call([&] { return cudaEventCreateWithFlags(&event, cudaEventDisableTiming); }, "make an event");
    return {event, releasing([](void* handle) { forget(cudaEventDestroy(as_event(handle))); })};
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
    const Current current(index_);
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
  void launch(void* stream, void (*kernel)(Arguments...), unsigned blocks, kernels::BlockShape block,
              std::size_t shared_bytes, Arguments... arguments) const {
    void* pointers[] = {&arguments...};
    call(
        [&] {
          return cudaLaunchKernel(kernel, dim3(blocks), dim3(block.x, block.y, block.z), pointers,
                                  shared_bytes, as_stream(stream));
        },
        "launch a kernel");
  }

  /// Calls `algorithm(policy)`, where the Thrust policy queues its work and takes its memory from the queue.
  /// device/thrust.cuh has it.
  template <class Algorithm>
  void with_thrust(Queue& queue, const Algorithm& algorithm) const;

  /// Null if it is not installed.
  static void* blas_library() {
    static void* const kLibrary =
        dlopen(("libcublas.so." + std::to_string(CUDART_VERSION / 1000)).c_str(), RTLD_NOW | RTLD_LOCAL);
    return kLibrary;
  }

  /// Makes a `Library` for this GPU, from a file that is open.
  template <class Library>
  [[nodiscard]] Buffer start_library(void* file) const {
    const Current current(index_);
    return {new Library(file), releasing([](void* library) { delete static_cast<Library*>(library); })};
  }

  /// `queue_work` calls a library that queues its work on that stream.
  template <class Call>
  void call_library(void* /*stream*/, const Call& queue_work) const {
    const Current current(index_);
    queue_work();
  }

  struct Compiled {
    Buffer module{nullptr, nullptr};
    void* function = nullptr;
  };

  /// A function of kernels/cuda/compiled.cuh. It is null without NVRTC, or if it would take too much local
  /// memory.
  [[nodiscard]] Compiled compile(const std::string& name) const {
    const Cubin cubin = compile_cubin(name, capability_);
    if (cubin.code.empty()) return {};
    const Current current(index_);
    CUmodule module = nullptr;
    check(FUSEGRAD_DRIVER(cuModuleLoadData)(&module, cubin.code.data()), "load a compiled expression");
    Buffer owned(module, releasing([](void* handle) {
                   FUSEGRAD_DRIVER(cuModuleUnload)(static_cast<CUmodule>(handle));
                 }));
    CUfunction function = nullptr;
    int local_bytes = 0;
    check(FUSEGRAD_DRIVER(cuModuleGetFunction)(&function, module, cubin.symbol.c_str()),
          "find a compiled expression");
    check(FUSEGRAD_DRIVER(cuFuncGetAttribute)(&local_bytes, CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES, function),
          "describe a compiled expression");
    if (local_bytes > kernels::tuning::kMostLocalBytes) return {};
    return {std::move(owned), function};
  }

  void launch_compiled(void* stream, void* function, const kernels::Grid& grid,
                       kernels::GridArguments arguments) const {
    static const auto kLaunch = FUSEGRAD_DRIVER(cuLaunchKernel);
    const Current current(index_);
    void* pointers[] = {&arguments};
    check(kLaunch(static_cast<CUfunction>(function), grid.blocks, 1, 1, grid.block.x, grid.block.y,
                  grid.block.z, grid.shared_bytes, as_stream(stream), pointers, nullptr),
          "launch a compiled expression");
  }

 private:
  /// Makes a GPU the thread's current one while it lives. It puts back the thread's context, or its lack of
  /// one, because `cudaSetDevice` would open a context on GPU 0 for a thread that had never chosen.
  class Current {
   public:
    explicit Current(int index) {
      static const auto kGet = FUSEGRAD_DRIVER(cuCtxGetCurrent);
      check(kGet(&before_), "find the current context");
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

  /// Any thread may drop a buffer, and without `Current` one that is new to CUDA would open GPU 0 to do so.
  [[nodiscard]] Buffer::deleter_type releasing(Buffer::deleter_type release) const {
    return [index = index_, release = std::move(release)](void* handle) {
      try {
        const Current current(index);
        release(handle);
      } catch (
          const GpuFailure&) {  // NOLINT(bugprone-empty-catch): the driver is gone, and so is the handle.
      }
    };
  }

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

  static void check(CUresult result, const char* action) {
    if (result == CUDA_SUCCESS) return;
    const std::string message =
        std::string("CUDA could not ") + action + " (error " + std::to_string(result) + ")";
    if (result == CUDA_ERROR_OUT_OF_MEMORY) throw OutOfMemory(message);
    throw GpuFailure(message);
  }

  template <class Call>
  void call(const Call& cuda, const char* action) const {
    const Current current(index_);
    check(cuda(), action);
  }

  int index_;
  std::string names_;
  bool shares_managed_memory_ = false;
  int capability_ = 0;
  std::size_t threads_at_once_ = 0;
};

}  // namespace fusegrad::engine
