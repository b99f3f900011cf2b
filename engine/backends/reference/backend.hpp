#pragma once

#include <memory>

#include "engine/backends/backend.hpp"

namespace fusegrad::engine {

/// The judge of the other back ends: plain formulas in Eigen, one item at a time, in `long double`
/// whatever the precision. It shares no maths with the kernels.
std::unique_ptr<Backend> make_reference_backend();

}  // namespace fusegrad::engine
