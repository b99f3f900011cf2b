#pragma once

#include <cstddef>
#include <functional>
#include <string>

#include <thrust/execution_policy.h>

namespace fusegrad::engine {

/// Stands in for the real `Device`, so that the CUDA sources run on the CPU, and is as unforgiving as a
/// CPU can be:
///
/// - A launch is queued, and runs only when a later call must wait for it.
/// - Device memory is unreadable outside kernels, copies and Thrust calls, starts full of NaN, and ends
///   just before a page that is never readable.
/// - Threads run from last to first, since no kernel may rely on their order.
///
/// It runs each thread to its end before the next, so it has no barriers or shuffles, and it cannot see
/// races or a GPU's own rounding.
class Device {
 public:
  static std::string describe() { return "an emulator on the CPU, for tests"; }

  static void* allocate(std::size_t bytes);
  static void release(void* memory) noexcept;
  static void upload(void* to, const void* from, std::size_t bytes);
  static void download(void* to, const void* from, std::size_t bytes);

  template <class... Arguments>
  static void launch(void (*kernel)(Arguments...), unsigned blocks, unsigned threads,
                     Arguments... arguments) {
    queue(blocks, threads, [=] { kernel(arguments...); });
  }

  template <class Algorithm>
  static auto with_thrust(const Algorithm& algorithm) {
    const Access access;
    return algorithm(thrust::host);
  }

  // Answered by Eigen.
  static bool potrf(int dim, double* a);
  static void trsm(int dim, const double* lower, double* b);
  static void gemm(int dim, const double* a, const double* b, double* c);

 private:
  /// Runs this thread's queue, and keeps its device memory readable until destroyed.
  class Access {
   public:
    Access();
    Access(const Access&) = delete;
    Access& operator=(const Access&) = delete;
    ~Access();
  };

  static void queue(unsigned blocks, unsigned threads, std::function<void()> thread);
};

}  // namespace fusegrad::engine
