#pragma once

#include "kernels/linalg/array.hpp"

namespace fusegrad::kernels {

/// A Gaussian in each lane. The numbers of a lane with a fault mean nothing.
template <class Lane, class Dim>
struct Estimate {
  Vector<Wide<Lane>, Dim> mean;
  Symmetric<Lane, Dim> cov;
  Lane status;
};

}  // namespace fusegrad::kernels
