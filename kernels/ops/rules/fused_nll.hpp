#pragma once

#include <numbers>

#include "kernels/ops/rules/information.hpp"

namespace fusegrad::kernels {

/// `nll` through `information` in closed form, for a target that has no covariance.
///
/// Let e be the fused mean less the target. The cost is ½ (eᵀP⁻¹e + log det 2πP), and P⁻¹ = Σ Yᵢ is at hand.
/// A member's gradients are Y e and ½ Y P Y − Y e (Y (r + e/2))ᵀ. That takes less than half the products of
/// the general pull-back, and P is never formed.
template <class Lane, class Dim>
struct FusedNll {
  Lane value;
  Vector<Lane, Dim> error;
  Vector<Lane, Dim> shift;  ///< (r + e/2)/2 for a member at the centre
  Lower<Lane, Dim> root;    ///< W, with WᵀW = P/2

  /// `fused` has Σ Yᵢ in place of its covariance.
  static FUSEGRAD_NOINLINE FusedNll of(const Centred<Lane, Dim>& fused, const Vector<Lane, Dim>& error) {
    const Cholesky sum(fused.cov);
    const Lane volume = constant<Lane>(error.dim() * kLog2Pi) - sum.log_det();
    return {.value = 0.5F * (dot(error, fused.cov * error) + volume),
            .error = error,
            .shift = 0.25F * error - 0.5F * fused.offset,
            .root = constant<Lane>(std::numbers::sqrt2 / 2) * sum.inverse_root()};
  }

  /// The gradients at a member with the information Y, whose mean is `offset` from the centre.
  [[nodiscard]] FUSEGRAD_NOINLINE Evaluation<Lane, Dim> pull_back(const Symmetric<Lane, Dim>& y,
                                                                  const Vector<Lane, Dim>& offset) const {
    const auto weighted_error = y * error;
    const auto half = product(root, y);
    return {.value = value,
            .grad_mean = weighted_error,
            .grad_cov = less_twice_outer(product<SymmetricShape>(transposed(half), half), weighted_error,
                                         y * (0.5F * offset + shift)),
            .status = no_fault<Lane>()};
  }
};

}  // namespace fusegrad::kernels
