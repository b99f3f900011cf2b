/// The Kalman update of a state that may have flat directions, one pivot at a time as in Durbin and Koopman.
#pragma once

#include "engine/backends/reference/autodiff.hpp"

namespace fusegrad::engine::reference {

/// The measurement e = H x + v of a state x = U δ + ε. ε has the covariance P, and v has R.
struct Measurement {
  Traced h;
  Traced error;
  Traced noise;
};

struct Conditioned {
  Traced gain;  ///< The mean changes by K e.
  Traced cov;
  Traced flat;
  Traced resolving_gain;  ///< The part of K that the pivots give
  Traced nis;
  Traced cost;
  Axes tested;       ///< The axes that are no pivots
  Vector variances;  ///< Each tested axis's, given those before it
  Vector whitened;
};

/// A B, in which an entry that cancels is 0.
Traced cancelling_product(Traced a, Traced b);

/// `least_pivot` is that of `ScanJob`. Throws `Fault` if the tested axes have a singular covariance.
Conditioned condition(Traced cov, Traced flat, const Measurement& seen, double least_pivot);

}  // namespace fusegrad::engine::reference
