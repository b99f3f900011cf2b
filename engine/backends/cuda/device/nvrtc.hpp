#pragma once

#include <string>

namespace fusegrad::engine {

struct Cubin {
  std::string code;
  std::string symbol;
};

/// Compiles a function of kernels/cuda/compiled.cuh for a card such as 90, which need not be present. The
/// code is empty if NVRTC is missing, or does not know that card.
Cubin compile_cubin(const std::string& function, int capability);

}  // namespace fusegrad::engine
