/// From a loss's gradients x̄ and P̄ at a fused estimate (x, P) to its gradients at a member (m, S), whose
/// residual is r = m − x.
#pragma once

#include "fusegrad/rule.hpp"
#include "kernels/costs/cost.hpp"
#include "kernels/linalg/matrix_products.hpp"

namespace fusegrad::kernels {

/// For `average`, `mixture` and `sample`, with n members.
template <class Lane, class Dim>
FUSEGRAD_KERNEL Evaluation<Lane, Dim> pull_back_moments(Rule rule, Lane n, const Vector<Lane, Dim>& residual,
                                                        const Vector<Lane, Dim>& grad_mean,
                                                        const Symmetric<Lane, Dim>& grad_cov) {
  Evaluation<Lane, Dim> result{.value = constant<Lane>(0),
                               .grad_mean = grad_mean / n,
                               .grad_cov = (rule == Rule::sample ? Lane{} : 1 / n) * grad_cov,
                               .status = no_fault<Lane>()};
  if (rule != Rule::average)
    result.grad_mean += (2 / (rule == Rule::sample ? n - 1 : n)) * (grad_cov * residual);
  return result;
}

/// For `information` and `intersection`, with Y = S⁻¹ and weight w.
///
/// It goes by way of the gain G = P Y. Forming P P̄ P once for the group would be cheaper, but Y on both
/// sides would then multiply its rounding by κ².
template <class Lane, class Dim>
FUSEGRAD_KERNEL Evaluation<Lane, Dim> pull_back_information(const Symmetric<Lane, Dim>& y, Lane weight,
                                                            const Vector<Lane, Dim>& residual,
                                                            const Symmetric<Lane, Dim>& p,
                                                            const Vector<Lane, Dim>& grad_mean,
                                                            const Symmetric<Lane, Dim>& grad_cov) {
  const auto pull = weight * (y * (p * grad_mean));
  return {.value = constant<Lane>(0),
          .grad_mean = pull,
          .grad_cov = weight * sandwich(product(y, p), grad_cov) - outer(pull, y * residual),
          .status = no_fault<Lane>()};
}

// Optimal weights move too. With v the members' responses (weights/respond.hpp), that adds a term to P̄ for
// the whole group, and one to each member's own gradient. Both come from tᵢ = trace(Q Yᵢ), where Q is P/d for
// `det` and P²/trace P for `trace`.

/// The group's term, from Z = Σ vᵢYᵢ.
template <class Lane, class Dim>
FUSEGRAD_KERNEL Symmetric<Lane, Dim> shared_response(Weights objective, const Symmetric<Lane, Dim>& p,
                                                     const Symmetric<Lane, Dim>& z) {
  if (objective == Weights::det) return z / constant<Lane>(p.dim());
  const auto both_ways = plus_transposed(product(p / trace(p), z));
  return both_ways - (0.5F * dot(both_ways, p) / trace(p)) * identity<Lane>(p.dim());
}

/// A member's term: −v Y Q Y.
template <class Lane, class Dim>
FUSEGRAD_KERNEL Symmetric<Lane, Dim> own_response(Weights objective, const Symmetric<Lane, Dim>& p,
                                                  const Symmetric<Lane, Dim>& y, Lane response) {
  const auto gain = product(y, p);
  return objective == Weights::det ? (-response / constant<Lane>(p.dim())) * product<SymmetricShape>(gain, y)
                                   : (-response / trace(p)) * product<SymmetricShape>(gain, transposed(gain));
}

}  // namespace fusegrad::kernels
