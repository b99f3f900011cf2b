/// A team's products, diagonals and sums.
#pragma once

#include "kernels/cuda/team/team.cuh"
#include "kernels/linalg/angles.hpp"
#include "kernels/linalg/variances.hpp"

namespace fusegrad::kernels {

template <class Lane, int Size>
FUSEGRAD_KERNEL Lane dot(const Vector<Lane, Team<Size>>& a, const Vector<Lane, Team<Size>>& b) {
  return a.dim().sum(a[0] * b[0]);
}

template <class A>
FUSEGRAD_KERNEL auto dot_by_rows(const A& a, const A& b) {
  auto sum = a[0] * b[0];
  FUSEGRAD_BELOW(j, width(a), a.size()) sum += j > 0 ? a[j] * b[j] : 0;
  return height(a).sum(sum);
}

template <class Lane, int Size>
FUSEGRAD_KERNEL Lane dot(const Symmetric<Lane, Team<Size>>& a, const Symmetric<Lane, Team<Size>>& b) {
  return dot_by_rows(a, b);
}

template <class Lane, int Size>
FUSEGRAD_KERNEL Lane dot(const TeamMatrix<Lane, Size>& a, const TeamMatrix<Lane, Size>& b) {
  return dot_by_rows(a, b);
}

template <class Lane, int Size>
FUSEGRAD_KERNEL Vector<Lane, Team<Size>> diagonal(const Symmetric<Lane, Team<Size>>& a) {
  Vector<Lane, Team<Size>> entries(a.dim());
  FUSEGRAD_FOR(j, 0, Size) entries[0] = select(j == Team<Size>::me(), a[j], entries[0]);
  return entries;
}

template <class Lane, int Size>
FUSEGRAD_KERNEL void set_diagonal(Symmetric<Lane, Team<Size>>& a, const Vector<Lane, Team<Size>>& entries) {
  FUSEGRAD_FOR(j, 0, Size) a[j] = select(j == Team<Size>::me(), entries[0], a[j]);
}

template <class Lane, int Size>
FUSEGRAD_KERNEL Lane trace(const Symmetric<Lane, Team<Size>>& a) {
  return a.dim().sum(diagonal(a)[0]);
}

template <class Lane, int Size>
FUSEGRAD_KERNEL Symmetric<Lane, Team<Size>> identity(Team<Size> dim) {
  Symmetric<Lane, Team<Size>> result(dim);
  set_diagonal(result, Vector<Lane, Team<Size>>(dim, 1));
  return result;
}

template <class Lane, int Size>
FUSEGRAD_KERNEL void subtract_from_identity(TeamMatrix<Lane, Size>& a) {
  FUSEGRAD_FOR(j, 0, Size) a[j] = select(j == Team<Size>::me(), 1 - a[j], -a[j]);
}

template <class Lane, int Size>
FUSEGRAD_KERNEL Symmetric<Lane, Team<Size>> outer(const Vector<Lane, Team<Size>>& x) {
  Symmetric<Lane, Team<Size>> product(x.dim());
  FUSEGRAD_BELOW(j, x.dim(), Size) product[j] = x[0] * Team<Size>::from(j, x[0]);
  return product;
}

template <class Lane, int Size>
FUSEGRAD_KERNEL Symmetric<Lane, Team<Size>> outer(const Vector<Lane, Team<Size>>& x,
                                                  const Vector<Lane, Team<Size>>& y) {
  using T = Team<Size>;
  Symmetric<Lane, T> product(x.dim());
  FUSEGRAD_BELOW(j, x.dim(), Size) product[j] = 0.5F * (x[0] * T::from(j, y[0]) + y[0] * T::from(j, x[0]));
  return product;
}

template <class Lane, int Size>
FUSEGRAD_KERNEL void add_outer(TeamMatrix<Lane, Size>& a, const Vector<Lane, Team<Size>>& x,
                               const Vector<Lane, Team<Size>>& y) {
  FUSEGRAD_BELOW(j, y.dim(), Size) a[j] += x[0] * Team<Size>::from(j, y[0]);
}

template <class A, class Element, int Size>
FUSEGRAD_KERNEL Vector<Element, Team<Size>> times(const A& a, const Vector<Element, Team<Size>>& x) {
  const auto& row = held(a);
  Vector<Element, Team<Size>> y(height(a));
  FUSEGRAD_BELOW(j, x.dim(), Size) y[0] += row[j] * Team<Size>::from(j, x[0]);
  return y;
}

template <class Lane, int Size>
FUSEGRAD_KERNEL Vector<Lane, Team<Size>> operator*(const Symmetric<Lane, Team<Size>>& a,
                                                   const Vector<Lane, Team<Size>>& x) {
  return times(a, x);
}

template <class Lane, int Size>
FUSEGRAD_KERNEL TeamMatrix<Lane, Size> full(const Symmetric<Lane, Team<Size>>& a) {
  TeamMatrix<Lane, Size> result(a.dim());
  FUSEGRAD_FOR(j, 0, Size) result[j] = a[j];
  return result;
}

/// Both factors go on the boards. That frees their registers, and the long loop need not be unrolled.
template <class Shape = FullShape, class A, class B>
  requires InTeam<A>
FUSEGRAD_KERNEL auto product(const A& a, const B& b) {
  using T = Team<kTeamSize<A>>;
  using Lane = std::remove_cvref_t<decltype(held(a)[0])>;
  T::sync();
  write_on<0>(transposed(a));
  write_on<1>(b);
  T::sync();
  const auto fill = [count = int{width(a)}](auto result) {
    FUSEGRAD_ROLLED for (int k = 0; k < count; ++k) {
      const Lane own = T::template at<Lane, 0>(k, T::me());
      FUSEGRAD_FOR(j, 0, result.size()) result[j] += own * T::template at<Lane, 1>(k, j);
    }
    return result;
  };
  if constexpr (std::is_same_v<Shape, FullShape>) {
    return fill(Matrix<Lane, T, T>(Extents<T, T>(height(a), width(b))));
  } else {
    return mirrored(fill(Symmetric<Lane, T>(height(a))));
  }
}

template <class Lane, int Size>
FUSEGRAD_KERNEL Vector<Lane, Team<Size>> variance_bound(TeamMatrix<Lane, Size> a,
                                                        const Symmetric<Lane, Team<Size>>& s) {
  FUSEGRAD_FOR(j, 0, Size) a[j] = abs(a[j]);
  const auto bound = times(a, on_each_axis([](Lane variance) { return sqrt(variance); }, diagonal(s)));
  return hadamard(bound, bound);
}

template <class Lane, int Size>
FUSEGRAD_KERNEL Vector<Lane, Team<Size>> whole_turns(const Vector<Lane, Team<Size>>& x,
                                                     const std::uint8_t* is_angle) {
  return {x.dim(), x.dim().is_in() && is_angle[Team<Size>::me()] != 0 ? whole_turns(x[0]) : 0};
}

}  // namespace fusegrad::kernels
