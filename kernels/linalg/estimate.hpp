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

/// A fused estimate, whose mean `centre + offset` has not been rounded yet.
template <class Lane, class Dim>
struct Centred {
  Vector<Wide<Lane>, Dim> centre;
  Vector<Lane, Dim> offset;
  Symmetric<Lane, Dim> cov;
  Lane status;
};

}  // namespace fusegrad::kernels
