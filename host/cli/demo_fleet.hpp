#pragma once

#include "fusegrad/runtime.hpp"

namespace fusegrad::cli {

/// Simulates robots with faulty cameras, calibrates them with no truth, and prints how much better they then
/// track.
void tell_of_a_calibration(const Runtime& runtime);

}  // namespace fusegrad::cli
