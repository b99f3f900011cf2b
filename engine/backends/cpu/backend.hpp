#pragma once

#include <memory>
#include <string_view>

#include "engine/backends/backend.hpp"

namespace fusegrad::engine {

/// How many threads the cpu back end takes for `RuntimeOptions::threads`.
int usable_threads(int asked);

/// SIMD across the batch, on oneTBB's threads. The arguments are those of `RuntimeOptions`.
std::unique_ptr<Backend> make_cpu_backend(std::string_view instruction_set, int threads);

}  // namespace fusegrad::engine
