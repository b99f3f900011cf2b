#pragma once

#include <cstddef>
#include <memory>

#include "kernels/cuda/batch/work.hpp"

namespace fusegrad::engine::cuda {

/// The two routines of cuBLAS that batches need. Its GPU must be the thread's current one in every call. Any
/// number of threads may call at once.
class Cublas {
 public:
  /// Where a call is queued, and the GPU's memory that it may use meanwhile.
  struct Place {
    void* stream;
    void* workspace;
    std::size_t bytes;
  };

  /// `library` is from `dlopen`.
  explicit Cublas(void* library);
  ~Cublas();

  void run(const Place& place, const kernels::Multiplication& work) const;
  void run(const Place& place, const kernels::Substitution& work) const;

 private:
  struct Handle;
  std::unique_ptr<Handle> handle_;
};

}  // namespace fusegrad::engine::cuda
