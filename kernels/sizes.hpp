#pragma once

#include "kernels/linalg/array.hpp"

namespace fusegrad::kernels {

/// If `dim` has kernels of its own, calls `action(Fixed<dim>)`. Returns whether it did.
template <class Action>
bool with_fixed_size(int dim, const Action& action) {
  switch (dim) {
    case 3: action(Fixed<3>(dim)); return true;
#ifndef FUSEGRAD_ONE_SIZE  // Which is quicker to build under a sanitizer
    case 2: action(Fixed<2>(dim)); return true;
    case 4: action(Fixed<4>(dim)); return true;
    case 6: action(Fixed<6>(dim)); return true;
#endif
    default: return false;
  }
}

}  // namespace fusegrad::kernels
