/// The arrays that go into the engine and come out of it. All are row-major.
///
/// `Real`, the type of the covariances, is the precision of the arithmetic. Means are float64 in
/// both, and are subtracted from each other before any cast, so that float32 still resolves a
/// millimetre at the radius of the Earth.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <type_traits>
#include <vector>

#include "fusegrad/numbers.hpp"
#include "fusegrad/status.hpp"

namespace fusegrad {

/// A view of N Gaussian estimates.
template <FloatingPoint Real = double>
struct Estimates {
  int dim = 0;
  std::span<const double> mean{};  ///< [N, d]
  std::span<const Real> cov{};     ///< [N, d, d]
};

/// A view of what a cost compares the estimates with.
///
/// `mean` and `cov` each hold one target for all, or one for each estimate, or nothing: then t = 0,
/// and T is the cost's own default. With `index` they hold any number K, and estimate i is compared
/// with target `index[i]`.
template <FloatingPoint Real = double>
struct Targets {
  std::span<const double> mean{};  ///< [d], [N, d] or [K, d]
  std::span<const Real> cov{};     ///< [d, d], [N, d, d] or [K, d, d]
  std::span<const Index> index{};  ///< [N]
};

/// A view of who sent each message, about what, and when.
struct Keys {
  std::span<const Index> sender{};
  std::span<const Index> object{};
  std::span<const std::uint64_t> counter{};
  std::span<const std::uint64_t> epoch{};  ///< Compared before the counter. Empty means all 0.
};

/// A view of which group each estimate is in.
struct Grouping {
  std::span<const Index> group{};  ///< [N]: numbers from 0, in any order
  /// G. Host arrays may leave it 0 for max(group) + 1.
  Index count = 0;
  /// A promise that the numbers never fall, which spares device arrays a sort.
  bool sorted = false;
  /// A promise that no group has more members, or 0. It spares device arrays the launches for longer groups.
  Index largest = 0;
};

/// Your own memory for a `Gradients`.
template <FloatingPoint Real = double>
struct GradientSpans {
  std::span<Real> cost{};
  std::span<Real> grad_mean{};
  std::span<Real> grad_cov{};
  std::span<Status> status{};
  double* total_cost =
      nullptr;  ///< May be null. It is NaN for arrays on a GPU, which would have to be waited for.
};

/// Your own memory for a `Fused`.
template <FloatingPoint Real = double>
struct FusedSpans {
  std::span<double> mean{};
  std::span<Real> cov{};
  std::span<Index> count{};
  std::span<Status> status{};
  std::span<Status> member_status{};
  std::span<double> weight{};
  std::span<double> agreement{};  ///< May be empty.
};

/// A cost and its derivatives for each estimate, in input order.
template <FloatingPoint Real = double>
struct Gradients {
  std::vector<Real> cost;       ///< [N]
  std::vector<Real> grad_mean;  ///< [N, d]
  std::vector<Real> grad_cov;   ///< [N, d, d]: the symmetric G with d cost = trace(G dS)
  std::vector<Status> status;   ///< [N]
  /// The sum of `cost` over the estimates that were used. Through a fusion, each group counts once.
  double total_cost = 0;

  GradientSpans<Real> spans() { return {cost, grad_mean, grad_cov, status, &total_cost}; }
};

/// One estimate for each of G groups.
template <FloatingPoint Real = double>
struct Fused {
  std::vector<double> mean;    ///< [G, d]
  std::vector<Real> cov;       ///< [G, d, d]
  std::vector<Index> count;    ///< [G]: the members used
  std::vector<Status> status;  ///< [G]
  /// [N]: a member's own fault or, if it has none, its group's.
  std::vector<Status> member_status;
  /// [N]: each member's weight under `intersection`, and 0 if it was set aside. Empty for other rules.
  std::vector<double> weight{};
  /// [G]: Σ rᵢᵀSᵢ⁻¹rᵢ over the members' residuals rᵢ from the fused mean. Honest members give about (n − 1)
  /// d, and far more means that they contradict each other. Only for `robust`, `information` and
  /// `intersection`.
  std::vector<double> agreement{};

  FusedSpans<Real> spans() {
    if (!agreement.empty()) agreement.resize(status.size());
    return {mean, cov, count, status, member_status, weight, agreement};
  }
};

/// A view of the gradient of some loss with respect to each of G fused estimates.
template <FloatingPoint Real = double>
struct FusedGradients {
  std::span<const Real> grad_mean{};  ///< [G, d]
  std::span<const Real> grad_cov{};   ///< [G, d, d]. Only its symmetric part counts.
};

/// A view of the map from x to A x + w, with w ~ N(b, Q). Each part is one for all estimates, or one for
/// each.
template <FloatingPoint Real = double>
struct LinearMap {
  int dim = 0;                       ///< k, the dimension of the result. 0 means d.
  std::span<const Real> matrix{};    ///< A: [k, d] or [N, k, d]. Empty means the identity.
  std::span<const double> offset{};  ///< b: [k] or [N, k]. Empty means 0.
  std::span<const Real> noise{};     ///< Q: [k, k] or [N, k, k]. Empty means 0.
};

/// What each of N estimates has become.
template <FloatingPoint Real = double>
struct NewEstimates {
  int dim = 0;
  std::vector<double> mean;
  std::vector<Real> cov;
  std::vector<Real> cost;  ///< [N] from `update`, and otherwise empty
  std::vector<Status> status;
  double total_cost = 0;  ///< Over the estimates that were used

  [[nodiscard]] Estimates<Real> estimates() const { return {dim, mean, cov}; }
};

template <FloatingPoint Real = double>
struct PairCosts {
  std::vector<Real> cost;      ///< [N, M]
  std::vector<Status> status;  ///< [N, M]
  double total_cost = 0;       ///< Over the pairs that were used
};

}  // namespace fusegrad
