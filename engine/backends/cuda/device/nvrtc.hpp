#pragma once

#include <string>

namespace fusegrad::engine {

struct Cubin {
  std::string code;
  std::string symbol;
};

/// Whether its library is installed, and knows a card such as 90.
bool has_nvrtc_for(int capability);

/// Compiles a function of kernels/cuda/compiled.cuh. The card need not be present. Without NVRTC for it, the
/// code is empty.
Cubin compile_cubin(const std::string& function, int capability);

}  // namespace fusegrad::engine
