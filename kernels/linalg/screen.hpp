/// Loads row-major estimates into lanes, and finds the bad ones on the way.
#pragma once

#include <cmath>
#include <cstddef>
#include <limits>

#include "kernels/linalg/estimate.hpp"
#include "kernels/linalg/rows.hpp"

namespace fusegrad::kernels {

/// Row-major estimates. A stride of 0 gives every row the same values.
template <class Real>
struct EstimateRows {
  const double* mean;
  const Real* cov;
  std::size_t mean_stride;
  std::size_t cov_stride;
};

inline constexpr double kAsymmetryLimit = 1e-4;

/// A variance from here up says that the sender did not measure the axis.
template <class Real>
inline constexpr Real kUnmeasuredVariance = std::numeric_limits<Real>::infinity();
template <>
inline constexpr double kUnmeasuredVariance<double> = 1e300;

/// What is wrong with one estimate. With `Unmeasured`, such axes are passed over.
template <bool Unmeasured, class Real>
FUSEGRAD_RARE Status diagnose(const double* mean, const Real* cov, int dim) {
  bool negative = false;
  bool asymmetric = false;
  FUSEGRAD_RARELY for (int i = 0; i < dim; ++i) {
    const double variance = cov[i * dim + i];
    if (variance >= kUnmeasuredVariance<Real>) {
      if (Unmeasured) continue;
      return Status::not_finite;
    }
    if (!std::isfinite(mean[i]) || !std::isfinite(variance)) return Status::not_finite;
    negative = negative || variance < 0;
    FUSEGRAD_RARELY for (int j = 0; j < i; ++j) {
      const double other_variance = cov[j * dim + j];
      if (other_variance >= kUnmeasuredVariance<Real>) continue;
      const double lower = cov[i * dim + j];
      const double upper = cov[j * dim + i];
      if (!std::isfinite(lower) || !std::isfinite(upper)) return Status::not_finite;
      const double limit = kAsymmetryLimit * std::sqrt(variance) * std::sqrt(other_variance);
      asymmetric = asymmetric || std::abs(lower - upper) > limit;
    }
  }
  if (negative) return Status::negative_variance;
  return asymmetric ? Status::asymmetric : Status::ok;
}

/// Gives each unmeasured axis the form that `Cholesky` takes: a variance of ∞ with zeros beside it.
template <class Lane, class Dim>
FUSEGRAD_KERNEL void isolate_unmeasured(Symmetric<Lane, Dim>& cov) {
  const auto unmeasured = [&](int i) { return cov(i, i) >= kUnmeasuredVariance<RealOf<Lane>>; };
  FUSEGRAD_SPREAD(i, 0, cov.dim())
    cov(i, i) = select(unmeasured(i), constant<Lane>(kInfinity<Lane>), cov(i, i));
  FUSEGRAD_SPREAD(i, 1, cov.dim()) {
    FUSEGRAD_FOR(j, 0, i) cov(i, j) = select(unmeasured(i) || unmeasured(j), Lane{}, cov(i, j));
  }
}

/// A cheap test, stricter than the real one, clears nearly every estimate. `diagnose` judges the rest.
template <class Lane, bool Unmeasured = false, InOneLane Dim>
FUSEGRAD_PRIMITIVE Estimate<Lane, Dim> load_screened(const EstimateRows<RealOf<Lane>>& from,
                                                     const Rows<Lane>& rows, Dim dim,
                                                     const Prefetch<Lane>* to_prefetch = nullptr) {
  Estimate<Lane, Dim> estimate{
      .mean = Vector<Wide<Lane>, Dim>(dim), .cov = Symmetric<Lane, Dim>(dim), .status = no_fault<Lane>()};
  if (to_prefetch != nullptr) prefetch<Lane>(from.mean, *to_prefetch, from.mean_stride, dim);
  if (to_prefetch == nullptr && Dim::kCapacity <= 4)
    prefetch_small<Lane>(from.mean, rows, from.mean_stride, dim);
  Transfer<Dim>::load(from.mean, rows, from.mean_stride, dim, &estimate.mean[0]);
  const Lane asymmetry = load_symmetric(from.cov, from.cov_stride, rows, estimate.cov, to_prefetch);

  Lane smallest = estimate.cov(0, 0);
  Lane total = narrow<Lane>(nan_unless_finite(estimate.mean));
  FUSEGRAD_FOR(i, 0, dim) {
    smallest = min(smallest, estimate.cov(i, i));
    total += estimate.cov(i, i);
  }
  const auto clear = smallest >= asymmetry * constant<Lane>(2 / kAsymmetryLimit) &&
                     total < kUnmeasuredVariance<RealOf<Lane>>;
  if (any(!clear)) [[unlikely]] {
    Lane statuses = no_fault<Lane>();  // Setting one lane of the estimate would keep all of it in memory.
    const Rows<Lane> at = rows;        // The same holds for the rows.
    for (int lane = 0; lane < kWidth<Lane>; ++lane) {
      if (Lanes<Mask<Lane>>::get(clear, lane)) continue;
      const Status status = diagnose<Unmeasured>(from.mean + at[lane] * from.mean_stride,
                                                 from.cov + at[lane] * from.cov_stride, dim);
      Lanes<Lane>::set(statuses, lane, static_cast<RealOf<Lane>>(status));
    }
    estimate.status = statuses;
    if constexpr (Unmeasured) isolate_unmeasured(estimate.cov);
  }
  return estimate;
}

}  // namespace fusegrad::kernels
