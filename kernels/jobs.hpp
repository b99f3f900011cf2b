/// The work that a back end is handed: plain pointers into its own memory, already checked.
#pragma once

#include <cstddef>
#include <cstdint>

#include "fusegrad/arrays.hpp"
#include "fusegrad/rule.hpp"

namespace fusegrad::kernels {

/// Row-major estimates. A stride of 0 gives every row the same values.
template <class Real>
struct EstimateRows {
  const double* mean;
  const Real* cov;
  std::size_t mean_stride;
  std::size_t cov_stride;
};

template <class Real>
struct GradientRows {
  Real* value;  ///< Null where there is no cost to report
  Real* grad_mean;
  Real* grad_cov;
  Status* status;
};

/// What is left of `Sensors` once the axes are chosen and the variances raised.
struct Screen {
  const std::uint8_t* is_angle;  ///< [d], or null if no axis is one
  double gate;                   ///< The largest q that passes, or 0 for no gate
};

template <class Real>
struct CostJob {
  std::size_t cost;  ///< A position in `costs()`
  double parameter;
  double offset;  ///< From the cost's `offset`
  int dim;
  Index count;
  EstimateRows<Real> estimates;
  const double* remainder;  ///< What rounding took from each mean, as in `FusedRows`; may be null
  EstimateRows<Real> targets;
  const Index* target_index;  ///< Each estimate's row of `targets`; null if it is its own number
  bool target_cov_given;      ///< The gate takes no notice of a cost's default T.
  Screen screen;
  GradientRows<Real> out;
};

/// Members sorted by group, and within a group in input order.
struct Groups {
  Index count;
  Index member_count;
  const Index* group_of;  ///< [member_count], in input order
  bool sorted;            ///< Whether `group_of` is known never to fall
  Index* order;           ///< [member_count]
  Index* offsets;         ///< [count + 1]: group g is `order[offsets[g]]` up to `order[offsets[g + 1]]`
};

template <class Real>
struct FusedRows {
  double* mean;
  Real* cov;
  Index* count;
  Status* status;
  Status* member_status;
  double* weight;  ///< For `intersection` only
  /// [G, d], or null: what rounding took from `mean`. At the radius of the Earth that is 1e-5 of a σ of
  /// 0.1 mm, too much to lose from the residuals that gradients are made of.
  double* remainder;
};

template <class Real>
struct FuseJob {
  Rule rule;
  Weights weights;
  double smoothing;
  int dim;
  EstimateRows<Real> members;
  Groups groups;
  Screen screen;
  FusedRows<Real> fused;
  double* slack;      ///< [N] with optimal weights: the multiplier of each wᵢ ≥ 0, kept for the pull-back
  double* unwrapped;  ///< [N, d] with angles: the members' means, on the same turn as the fused mean

  [[nodiscard]] constexpr bool by_information() const {
    return rule == Rule::information || rule == Rule::intersection;
  }
  [[nodiscard]] constexpr bool optimal_weights() const {
    return rule == Rule::intersection && weights != Weights::equal;
  }
};

/// A cost and its gradients for each group.
template <class Real>
struct Adjoints {
  const Real* value;  ///< May be null.
  const Real* grad_mean;
  const Real* grad_cov;
  const Status* status;  ///< May be null.
};

/// Follows the `FuseJob` that it extends.
template <class Real>
struct PullBackJob : FuseJob<Real> {
  bool disagreement;  ///< Then that is the cost, and there are no adjoints.
  Adjoints<Real> adjoints;
  GradientRows<Real> out;
};

}  // namespace fusegrad::kernels
