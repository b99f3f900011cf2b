/// Inputs for the accuracy promise of docs/maths.md: ill-conditioned, in mixed units, and far from 0. The
/// judge is the reference back end, whose `long double` has 11 more bits than float64.
#pragma once

#include <algorithm>
#include <cmath>
#include <type_traits>
#include <vector>

#include <gtest/gtest.h>

#include "tests/support/gaussians.hpp"

namespace fusegrad::test {

using Values = std::vector<double>;

/// Calls `check(sampler, condition)` for each d up to `largest_dim` that has lanes and one that is large,
/// with condition numbers from 1 up to where u κ nears 0.01.
template <class Real, class Check>
void for_hard_inputs(const Check& check, int largest_dim = 33) {
  constexpr bool kSingle = std::is_same_v<Real, float>;
  for (int dim = 1; dim <= largest_dim; ++dim) {
    for (const int hardness : {0, 1, 2}) {
      if (dim > 8 && dim < 32 && hardness != dim % 3) continue;
      const double condition = std::pow(kSingle ? 1e5 : 1e12, hardness / 2.0);
      SCOPED_TRACE(testing::Message() << "d = " << dim << ", condition " << condition);
      Sampler sampler(dim, dim, kSingle ? 1e6 : 1e10, 1e6);
      check(sampler, condition);
    }
  }
}

template <class T>
Values values_of(const std::vector<T>& all, std::size_t index, std::size_t size) {
  const auto one = row(all, index, size);
  return {one.begin(), one.end()};
}

inline Values sigmas(const Values& cov, int dim) {
  Values result(dim);
  for (int i = 0; i < dim; ++i) result[i] = std::sqrt(cov[i * dim + i]);
  return result;
}

/// The largest |aᵢ − bᵢ|/unitᵢ of two vectors, or |aᵢⱼ − bᵢⱼ|/(unitᵢ unitⱼ) of two matrices. With no `b` it
/// is the size of `a`. NaN if there is one.
inline double distance(const Values& unit, bool matrix, const Values& a, const Values& b = {}) {
  double worst = 0;
  for (std::size_t k = 0; k < a.size(); ++k) {
    const double gap = std::abs(a[k] - (b.empty() ? 0 : b[k]));
    const double scaled = gap / unit[k % unit.size()] / (matrix ? unit[k / unit.size()] : 1);
    if (std::isnan(scaled)) return scaled;
    worst = std::max(worst, scaled);
  }
  return worst;
}

inline Values reciprocals(Values values) {
  for (double& value : values) value = 1 / value;
  return values;
}

}  // namespace fusegrad::test
