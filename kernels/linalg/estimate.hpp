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

/// A mean and a covariance with no status, or a loss's gradients at them.
template <class Lane, class Dim>
struct Gaussian {
  Vector<Wide<Lane>, Dim> mean;
  Symmetric<Lane, Dim> cov;

  FUSEGRAD_KERNEL void each_field(auto& cursor) { cursor(mean, cov); }

  FUSEGRAD_PRIMITIVE void set_where(Mask<Lane> lanes, const Gaussian& other) {
    mean = select(lanes, other.mean, mean);
    cov = select(lanes, other.cov, cov);
  }
};

/// A fused estimate, whose mean `centre + offset` has not been rounded yet.
template <class Lane, class Dim>
struct Centred {
  Vector<Wide<Lane>, Dim> centre;
  Vector<Lane, Dim> offset;
  Symmetric<Lane, Dim> cov;
  Lane status;
};

/// A group's estimate.
template <class Lane, class Dim>
struct FusedEstimate : Estimate<Lane, Dim> {
  /// What rounding, and the wrapping of angles, took from the mean. At the radius of the Earth rounding takes
  /// 1e-5 of a σ of 0.1 mm, too much to lose from the residuals that gradients are made of.
  Vector<Wide<Lane>, Dim> remainder;
  Lane count;  ///< The members used
};

/// A loss, and its gradients with respect to a Gaussian's mean and covariance.
template <class Lane, class Dim>
struct Evaluation {
  Lane value;
  Vector<Lane, Dim> grad_mean;
  Symmetric<Lane, Dim> grad_cov;
  Lane status;
};

}  // namespace fusegrad::kernels
