#pragma once

#include <algorithm>
#include <cmath>
#include <cstring>
#include <vector>

#include <gtest/gtest.h>

#include "tests/support/gaussians.hpp"

namespace fusegrad::test {

/// For small, well-conditioned examples: within the promise, with the largest entry as the scale.
template <class Real, class T>
testing::AssertionResult matches(const std::vector<T>& got, const std::vector<double>& want) {
  double scale = 0;
  for (const double value : want) scale = std::max(scale, std::abs(value));
  const auto close = [&](double a, double b) { return std::abs(a - b) <= kPromise<Real> * scale; };
  if (std::ranges::equal(got, want, close)) return testing::AssertionSuccess();
  return testing::AssertionFailure() << testing::PrintToString(got) << " is not "
                                     << testing::PrintToString(want);
}

template <class T>
testing::AssertionResult same_bits(const std::vector<T>& a, const std::vector<T>& b) {
  if (a.size() == b.size() && (a.empty() || std::memcmp(a.data(), b.data(), a.size() * sizeof(T)) == 0)) {
    return testing::AssertionSuccess();
  }
  return testing::AssertionFailure() << testing::PrintToString(a) << " differs from "
                                     << testing::PrintToString(b);
}

/// Whether item `i` of `a` and item `j` of `b` are the same in every bit.
template <class Real>
testing::AssertionResult same_item(const Gradients<Real>& a, int i, const Gradients<Real>& b, int j,
                                   int dim) {
  if (a.status[i] != b.status[j]) return testing::AssertionFailure() << "the statuses differ";
  if (auto cost = same_bits(row(a.cost, i, 1), row(b.cost, j, 1)); !cost) return cost;
  if (auto mean = same_bits(row(a.grad_mean, i, dim), row(b.grad_mean, j, dim)); !mean) return mean;
  return same_bits(row(a.grad_cov, i, dim * dim), row(b.grad_cov, j, dim * dim));
}

template <class Real>
testing::AssertionResult same_item(const Fused<Real>& a, int i, const Fused<Real>& b, int j, int dim) {
  if (a.status[i] != b.status[j] || a.count[i] != b.count[j]) {
    return testing::AssertionFailure() << "the statuses or counts differ";
  }
  if (auto mean = same_bits(row(a.mean, i, dim), row(b.mean, j, dim)); !mean) return mean;
  return same_bits(row(a.cov, i, dim * dim), row(b.cov, j, dim * dim));
}

/// Whether two back ends agree on well-conditioned input: NaN in the same places, and otherwise within the
/// promise for this κ, with the largest entry as the scale.
template <class Real, class T>
testing::AssertionResult agree(const std::vector<T>& got, const std::vector<T>& want, double condition) {
  double scale = 0;
  for (const double value : want) scale = std::isinf(value) ? scale : std::fmax(scale, std::abs(value));
  if (got.size() != want.size()) return testing::AssertionFailure() << "the sizes differ";
  for (std::size_t k = 0; k < got.size(); ++k) {
    if (got[k] == want[k]) continue;
    if (std::isnan(want[k]) ? std::isnan(got[k])
                            : std::abs(got[k] - want[k]) <= kPromise<Real> * condition * scale)
      continue;
    return testing::AssertionFailure()
           << "entry " << k << " is " << got[k] << ", off by " << got[k] - want[k];
  }
  return testing::AssertionSuccess();
}

template <class Real>
testing::AssertionResult agree(const Gradients<Real>& got, const Gradients<Real>& want, double condition) {
  if (got.status != want.status) return testing::AssertionFailure() << "the statuses differ";
  if (auto cost = agree<Real>(got.cost, want.cost, condition); !cost) return cost << " in the cost";
  if (auto mean = agree<Real>(got.grad_mean, want.grad_mean, condition); !mean)
    return mean << " in grad_mean";
  return agree<Real>(got.grad_cov, want.grad_cov, condition);
}

template <class Real>
testing::AssertionResult same_bits(const Gradients<Real>& a, const Gradients<Real>& b) {
  if (a.status != b.status) return testing::AssertionFailure() << "the statuses differ";
  if (auto cost = same_bits(a.cost, b.cost); !cost) return cost;
  if (auto mean = same_bits(a.grad_mean, b.grad_mean); !mean) return mean;
  return same_bits(a.grad_cov, b.grad_cov);
}

template <class T>
bool all_nan(const std::vector<T>& values) {
  return std::ranges::all_of(values, [](T value) { return std::isnan(value); });
}

}  // namespace fusegrad::test
