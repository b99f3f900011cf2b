/// The lane type of a batch, with what linalg/lane.hpp asks of one.
#pragma once

#include <type_traits>

#include "kernels/cuda/batch/entries.hpp"
#include "kernels/linalg/fault.hpp"
#include "kernels/linalg/normal_tail.hpp"

namespace fusegrad::kernels {

/// The arithmetic is in float64. `Real` sets the thresholds, and what counts as an overflow. With `bool` it
/// is a mask.
template <class Real>
struct Batched : Entries {
  Batched(double constant = 0) : Entries(constant) {}
  explicit Batched(const Entries& entries) : Entries(entries) {}

  template <class Result = Real>
  static Batched<Result> of(EntryOp step, const auto&... operands) {
    return Batched<Result>(apply(step, {operands...}));
  }

  friend Batched operator+(const Batched& a, const Batched& b) { return of(EntryOp::add, a, b); }
  friend Batched operator-(const Batched& a, const Batched& b) { return of(EntryOp::subtract, a, b); }
  friend Batched operator*(const Batched& a, const Batched& b) { return of(EntryOp::multiply, a, b); }
  friend Batched operator/(const Batched& a, const Batched& b) { return of(EntryOp::divide, a, b); }
  friend Batched operator-(const Batched& a) { return -1 * a; }
  void operator+=(const Batched& other) { *this = *this + other; }
  void operator*=(const Batched& other) { *this = *this * other; }

  friend Batched<bool> operator<(const Batched& a, const Batched& b) { return of<bool>(EntryOp::less, a, b); }
  friend Batched<bool> operator>(const Batched& a, const Batched& b) { return b < a; }
  friend Batched<bool> operator<=(const Batched& a, const Batched& b) {
    return of<bool>(EntryOp::less_or_equal, a, b);
  }
  friend Batched<bool> operator>=(const Batched& a, const Batched& b) { return b <= a; }
  friend Batched<bool> operator==(const Batched& a, const Batched& b) {
    return of<bool>(EntryOp::equal, a, b);
  }

  friend Batched operator&&(const Batched& a, const Batched& b) { return a * b; }
  friend Batched operator||(const Batched& a, const Batched& b) { return max(a, b); }
  friend Batched operator!(const Batched& a) { return 1 - a; }

  friend Batched max(const Batched& a, const Batched& b) { return of(EntryOp::max, a, b); }
  friend Batched min(const Batched& a, const Batched& b) { return -max(-a, -b); }

  friend Batched select(const Batched<bool>& condition, const Batched& yes, const Batched& no) {
    return of(EntryOp::select, condition, yes, no);
  }

  friend Batched nan_unless_finite(const Batched& x) {
    return (std::is_same_v<Real, float> ? of(EntryOp::to_float32, x) : x) * 0;
  }

  friend NormalTail<Batched> normal_tail(const Batched& z) {
    return {of(EntryOp::minus_log_cdf, z), of(EntryOp::hazard, z)};
  }

  /// A column as a row, or a matrix's transpose.
  [[nodiscard]] Batched across() const { return Batched(transposed()); }
};

template <class Lane>
concept BatchLane = std::is_base_of_v<Entries, Lane>;

template <class Number>
struct Lanes<Batched<Number>> {
  using Real = Number;
  using Wide = Batched<double>;
  using Lane = Batched<Number>;
  static constexpr int kWidth = 1;

  /// The host does not wait to find out.
  static bool any(const Lane& mask) { return mask.constant() != 0; }

  static Lane abs(const Lane& x) { return Lane::of(EntryOp::abs, x); }
  static Lane log(const Lane& x) { return Lane::of(EntryOp::log, x); }
  static Lane log1p(const Lane& x) { return Lane::of(EntryOp::log1p, x); }
  static Lane exp(const Lane& x) { return Lane::of(EntryOp::exp, x); }
  static Lane expm1(const Lane& x) { return Lane::of(EntryOp::expm1, x); }
  static Lane sqrt(const Lane& x) { return Lane::of(EntryOp::sqrt, x); }
  static Lane narrow(const Wide& x) { return Lane(x); }
  static Wide widen(const Lane& x) { return Wide(x); }
};

}  // namespace fusegrad::kernels
