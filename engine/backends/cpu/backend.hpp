#pragma once

#include <memory>
#include <string_view>

#include "engine/backend.hpp"

namespace fusegrad::engine {

/// SIMD across the batch, on oneTBB's threads. The arguments are those of `RuntimeOptions`.
std::unique_ptr<Backend> make_cpu_backend(std::string_view instruction_set, int threads);

}  // namespace fusegrad::engine
