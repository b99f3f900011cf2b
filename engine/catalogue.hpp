#pragma once

#include "fusegrad/cost.hpp"

namespace fusegrad::engine {

/// The part of a cost that depends only on its parameter and the dimension.
double offset_of(const Cost& cost, int dim);

}  // namespace fusegrad::engine
