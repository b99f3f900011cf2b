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
  if (a.size() == b.size() && std::memcmp(a.data(), b.data(), a.size() * sizeof(T)) == 0) {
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

template <class T>
bool all_nan(const std::vector<T>& values) {
  return std::ranges::all_of(values, [](T value) { return std::isnan(value); });
}

}  // namespace fusegrad::test
