#pragma once

#include <memory>

#include "engine/backends/backend.hpp"

namespace fusegrad::engine {

/// Loads the plug-in that `FUSEGRAD_CUDA_PLUGIN` names, or else `libfusegrad_cuda.so` from the program's
/// library path. Throws `std::runtime_error` with one sentence if there is no plug-in, driver or GPU.
std::unique_ptr<Backend> load_cuda_backend(int device);

}  // namespace fusegrad::engine
