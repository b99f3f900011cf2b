#pragma once

#include "kernels/ops/rules/information.hpp"

namespace fusegrad::kernels {

/// Optimal weights, which weights/ finds, move with the members' covariances. With v the members' responses
/// (weights/respond.hpp), that adds a term to P̄ for the whole group, and one to each member's own gradient.
/// Both come from tᵢ = trace(Q Yᵢ), where Q is P/d for `det` and P²/trace P for `trace`.
struct OptimalWeights : InformationSum {
  Weights objective;
  const double* response;  ///< [N]
  const void* group_term;  ///< [G, d, d], in the job's precision

  /// The group's term, from Z = Σ vᵢYᵢ.
  template <class Lane, class Dim>
  static FUSEGRAD_NOINLINE Symmetric<Lane, Dim> term_of_group(Weights objective,
                                                              const Symmetric<Lane, Dim>& p,
                                                              const Symmetric<Lane, Dim>& z) {
    if (objective == Weights::det) return z / constant<Lane>(p.dim());
    const auto both_ways = plus_transposed(product(p / trace(p), z));
    return both_ways - (0.5F * dot(both_ways, p) / trace(p)) * identity<Lane>(p.dim());
  }

  /// A member's own term is −v Y Q Y.
  template <class Lane, class Dim>
  [[nodiscard]] FUSEGRAD_KERNEL Evaluation<Lane, Dim> pull_back(const Member<Lane, Dim>& member,
                                                                const Membership<Lane, Dim>& in,
                                                                Evaluation<Lane, Dim> loss) const {
    const auto& p = in.fused.cov;
    const auto& y = member.information;
    const Dim dim = p.dim();
    loss.grad_cov +=
        load_symmetric_part<Lane>(static_cast<const RealOf<Lane>*>(group_term), dim * dim, in.group, dim);
    auto result = InformationSum::pull_back(member, in, loss);
    const Lane v = gather<Lane>(response, in.member);
    const auto gain = product(y, p);
    result.grad_cov += objective == Weights::det
                           ? (-v / constant<Lane>(dim)) * product<SymmetricShape>(gain, y)
                           : (-v / trace(p)) * product<SymmetricShape>(gain, transposed(gain));
    return result;
  }
};

struct Intersection {
  static constexpr RuleInfo kInfo{.rule = Rule::intersection,
                                  .name = "intersection",
                                  .summary = "covariance intersection; safe under unknown correlation",
                                  .inverts_members = true,
                                  .weighs_members = true};
  static InformationSum method(const Fusion& fusion) {
    return {.equal_weights = fusion.weights == Weights::equal};
  }
};

}  // namespace fusegrad::kernels
