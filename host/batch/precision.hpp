/// The host keeps everything in float64. These cast around a call to the engine, for free if it is in
/// float64 too.
#pragma once

#include <type_traits>
#include <utility>
#include <vector>

#include "fusegrad/arrays.hpp"

namespace fusegrad::host {

template <class Real>
decltype(auto) as(const std::vector<double>& values) {
  if constexpr (std::is_same_v<Real, double>) {
    return values;
  } else {
    return std::vector<Real>(values.begin(), values.end());
  }
}

inline std::vector<double> widened(std::vector<double>&& values) { return std::move(values); }
inline std::vector<double> widened(const std::vector<float>& values) {
  return {values.begin(), values.end()};
}

template <class Real>
Gradients<double> widened(Gradients<Real> all) {
  return {widened(std::move(all.cost)), widened(std::move(all.grad_mean)), widened(std::move(all.grad_cov)),
          std::move(all.status)};
}

/// `call(Real{})`, widened.
template <class Call>
auto in_precision(Precision precision, const Call& call) {
  return precision == Precision::f64 ? widened(call(double{})) : widened(call(float{}));
}

}  // namespace fusegrad::host
