/// What a cost is given and what it returns. A cost is a struct with
///
/// - `kInfo`, its name, its help text and the T that it assumes when a target has none;
/// - `operator()`, from a `Pair` to an `Evaluation`, written in the primitives of linalg/ alone;
/// - `to_target`, the same with the gradients at the target; or else `Mirror`, the cost that it becomes when
///   the estimate and the target change places;
/// - if it has a parameter, `parameter_gradient`, its derivative with respect to that;
/// - optionally `offset(parameter, dim)` and `offset_gradient`, a term that the host works out once for the
/// batch
///   and its derivative.
#pragma once

#include "fusegrad/cost.hpp"
#include "kernels/linalg/cholesky.hpp"
#include "kernels/linalg/estimate.hpp"
#include "kernels/linalg/products.hpp"

namespace fusegrad::kernels {

/// An estimate (m, S) and its target (t, T).
template <class Lane, class Dim>
struct Pair {
  Dim dim;
  const Vector<Wide<Lane>, Dim>& mean;
  const Symmetric<Lane, Dim>& cov;
  const Vector<Wide<Lane>, Dim>& target_mean;
  const Symmetric<Lane, Dim>& target_cov;
  Vector<Lane, Dim> error;  ///< e = m − t, subtracted in float64
  double parameter;
  double offset;   ///< What the cost's `offset` gave, if it has one
  bool wants_cov;  ///< If false, a cost may skip the work of the covariance's gradient.

  [[nodiscard]] FUSEGRAD_KERNEL Symmetric<Lane, Dim> zero_matrix() const { return {dim, Lane{}}; }

  [[nodiscard]] FUSEGRAD_KERNEL Pair mirrored() const {
    return {dim, target_mean, target_cov, mean, cov, -1.0F * error, parameter, offset, wants_cov};
  }
};

/// For a cost that takes no notice of its target.
struct WithoutTarget {};

}  // namespace fusegrad::kernels
