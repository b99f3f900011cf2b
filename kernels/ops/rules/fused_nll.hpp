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
  Vector<Lane, Dim> half_error;
  Vector<Lane, Dim> shift;  ///< r + e/2 for a member at the centre
  Lower<Lane, Dim> root;    ///< W, with WᵀW = P/2

  /// `fused` has Σ Yᵢ in place of its covariance.
  static FUSEGRAD_NOINLINE FusedNll of(const Centred<Lane, Dim>& fused, const Vector<Lane, Dim>& error) {
    const Cholesky sum(fused.cov);
    const Lane volume = constant<Lane>(error.dim() * kLog2Pi) - sum.log_det();
    return {.value = 0.5F * (dot(error, fused.cov * error) + volume),
            .half_error = 0.5F * error,
            .shift = 0.5F * error - fused.offset,
            .root = constant<Lane>(std::numbers::sqrt2 / 2) * sum.inverse_root()};
  }

  /// The gradients at a member with the information Y, whose mean is `offset` from the centre.
  [[nodiscard]] FUSEGRAD_NOINLINE Evaluation<Lane, Dim> pull_back(const Symmetric<Lane, Dim>& y,
                                                                  const Vector<Lane, Dim>& offset) const {
    const auto whitened = product(root, y);
    const auto half = y * half_error;
    const auto weighted = y * (offset + shift);
    return {
        .value = value,
        .grad_mean = half + half,
        .grad_cov = less_twice_outer(product<SymmetricShape>(transposed(whitened), whitened), half, weighted),
        .status = no_fault<Lane>()};
  }
};

}  // namespace fusegrad::kernels
