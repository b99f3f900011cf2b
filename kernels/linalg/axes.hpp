/// Conditions that hold on some axes of a vector and not on others.
#pragma once

#include <cstdint>

#include "kernels/linalg/array.hpp"

namespace fusegrad::kernels {

/// The vector of `function(x[i], more[i]...)`.
template <class Function, class Lane, class Dim, class... More>
FUSEGRAD_FLATTEN FUSEGRAD_KERNEL auto on_each_axis(Function function, const Vector<Lane, Dim>& x,
                                                   const More&... more) {
  Vector<decltype(function(x[0], more[0]...)), Dim> result(x.dim());
  FUSEGRAD_SPREAD(i, 0, x.size()) result[i] = function(x[i], more[i]...);
  return result;
}

template <class Lane, class Dim>
FUSEGRAD_KERNEL Vector<Mask<Lane>, Dim> operator<(const Vector<Lane, Dim>& a, const Vector<Lane, Dim>& b) {
  return on_each_axis([](Lane x, Lane y) { return x < y; }, a, b);
}

template <class Condition, class Dim>
FUSEGRAD_KERNEL Vector<Condition, Dim> both(const Vector<Condition, Dim>& a,
                                            const Vector<Condition, Dim>& b) {
  return on_each_axis([](Condition x, Condition y) { return x && y; }, a, b);
}

/// Returns the axes whose variance is finite.
template <class Lane, class Dim>
FUSEGRAD_KERNEL Vector<Mask<Lane>, Dim> measured_axes(const Vector<Lane, Dim>& variances) {
  return on_each_axis([](Lane variance) { return variance < kInfinity<Lane>; }, variances);
}

template <class Condition, class Lane, class Dim>
FUSEGRAD_KERNEL Vector<Lane, Dim> select(const Vector<Condition, Dim>& axes, const Vector<Lane, Dim>& yes,
                                         const Vector<Lane, Dim>& no) {
  return on_each_axis([](Condition holds, Lane x, Lane y) { return select(holds, x, y); }, axes, yes, no);
}

/// x on those axes, and `otherwise` on the rest.
template <class Condition, class Lane, class Dim>
FUSEGRAD_KERNEL Vector<Lane, Dim> only_on(const Vector<Condition, Dim>& axes, const Vector<Lane, Dim>& x,
                                          Lane otherwise = Lane{}) {
  Vector<Lane, Dim> result(x.dim());
  FUSEGRAD_SPREAD(i, 0, x.size()) result[i] = select(axes[i], x[i], otherwise);
  return result;
}

template <class Condition, class Dim>
FUSEGRAD_KERNEL Condition on_some_axis(const Vector<Condition, Dim>& axes) {
  Condition some = axes[0];
  FUSEGRAD_FOR(i, 1, axes.dim()) some = some || axes[i];
  return some;
}

template <class Condition, class Dim>
FUSEGRAD_KERNEL Condition on_every_axis(const Vector<Condition, Dim>& axes) {
  Condition every = axes[0];
  FUSEGRAD_FOR(i, 1, axes.dim()) every = every && axes[i];
  return every;
}

/// A with zeros in the rows and columns of the other axes.
template <class Condition, class Lane, class Dim>
FUSEGRAD_PRIMITIVE Symmetric<Lane, Dim> only_on(const Vector<Condition, Dim>& axes,
                                                const Symmetric<Lane, Dim>& a) {
  Symmetric<Lane, Dim> result(a.dim());
  FUSEGRAD_SPREAD(i, 0, a.dim()) {
    FUSEGRAD_FOR(j, 0, i + 1) result(i, j) = select(axes[i] && axes[j], a(i, j), Lane{});
  }
  return result;
}

/// Makes a covariance measure only those of the `measured` axes that are not `dropped`.
template <class Condition, class Lane, class Dim>
FUSEGRAD_KERNEL void leave_out(const Vector<Condition, Dim>& dropped, const Vector<Condition, Dim>& measured,
                               Symmetric<Lane, Dim>& cov) {
  const auto kept =
      on_each_axis([](Condition out, Condition in) -> Condition { return in && !out; }, dropped, measured);
  const auto variances = only_on(kept, diagonal(cov), constant<Lane>(kInfinity<Lane>));
  cov = only_on(kept, cov);
  set_diagonal(cov, variances);
}

/// The rows of `yes` for those axes, and of `no` for the rest.
template <class Condition, class Lane, class Dim>
FUSEGRAD_PRIMITIVE Square<Lane, Dim> select_rows(const Vector<Condition, Dim>& axes,
                                                 const Square<Lane, Dim>& yes, const Square<Lane, Dim>& no) {
  Square<Lane, Dim> result(yes.dim());
  FUSEGRAD_SPREAD(i, 0, axes.dim()) {
    FUSEGRAD_FOR(j, 0, yes.dim().width) result(i, j) = select(axes[i], yes(i, j), no(i, j));
  }
  return result;
}

/// The columns of `yes` for those axes, and of `no` for the rest.
template <class Condition, class Lane, class Dim>
FUSEGRAD_KERNEL Square<Lane, Dim> select_columns(const Vector<Condition, Dim>& axes,
                                                 const Square<Lane, Dim>& yes, const Square<Lane, Dim>& no) {
  Square<Lane, Dim> result(yes.dim());
  FUSEGRAD_SPREAD(i, 0, axes.dim()) {
    FUSEGRAD_FOR(j, 0, axes.dim()) result(i, j) = select(axes[j], yes(i, j), no(i, j));
  }
  return result;
}

/// The lanes in which the condition holds on every axis that is flagged.
template <class Lane, class Dim>
FUSEGRAD_KERNEL Mask<Lane> on_flagged_axes(const Vector<Mask<Lane>, Dim>& axes, const std::uint8_t* flags) {
  Mask<Lane> every = is_ok(Lane{});
  FUSEGRAD_FOR(i, 0, axes.dim()) {
    if (flags[i] != 0) every = every && axes[i];
  }
  return every;
}

template <class Lane, InOneLane Dim>
FUSEGRAD_KERNEL Lane count_axes(const Vector<Mask<Lane>, Dim>& axes) {
  Lane count{};
  FUSEGRAD_FOR(i, 0, axes.dim()) count += select(axes[i], constant<Lane>(1), Lane{});
  return count;
}

}  // namespace fusegrad::kernels
