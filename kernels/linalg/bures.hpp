#pragma once

#include "kernels/linalg/cholesky.hpp"
#include "kernels/linalg/polar.hpp"

namespace fusegrad::kernels {

/// Each lane's axes, sorted by descending Sᵢᵢ Tᵢᵢ, as the swaps of neighbours that an insertion sort makes.
/// Axes that are all of about one size stay as they are.
template <class Lane, class Dim>
class AxisOrder {
 public:
  FUSEGRAD_KERNEL AxisOrder(const Symmetric<Lane, Dim>& s, const Symmetric<Lane, Dim>& t)
      : overtakes_(s.dim()) {
    Vector<Lane, Dim> size(s.dim());
    Lane smallest = constant<Lane>(kInfinity<Lane>);
    Lane largest{};
    FUSEGRAD_FOR(i, 0, s.dim()) {
      size[i] = sqrt(s(i, i)) * sqrt(t(i, i));
      smallest = min(smallest, size[i]);
      largest = max(largest, size[i]);
    }
    const Mask<Lane> graded = largest > 4 * smallest;
    any_graded_ = any(graded);
    FUSEGRAD_FOR(i, 1, s.dim()) {
      FUSEGRAD_FOR(step, 0, i) {
        overtakes_(i, step) = select(graded, size[i - step] - size[i - step - 1], Lane{});
        swap_where(overtakes_(i, step) > 0, size[i - step], size[i - step - 1]);
      }
    }
  }

  [[nodiscard]] FUSEGRAD_NOINLINE Symmetric<Lane, Dim> sorted(const Symmetric<Lane, Dim>& a) const {
    Symmetric<Lane, Dim> result = a;
    if (!any_graded_) return result;
    FUSEGRAD_FOR(i, 1, a.dim()) {
      FUSEGRAD_FOR(step, 0, i) swap_axes(result, i, step);
    }
    return result;
  }

  [[nodiscard]] FUSEGRAD_NOINLINE Symmetric<Lane, Dim> unsorted(const Symmetric<Lane, Dim>& a) const {
    Symmetric<Lane, Dim> result = a;
    if (!any_graded_) return result;
    FUSEGRAD_FOR(done, 1, a.dim()) {
      const int i = a.dim() - done;
      FUSEGRAD_FOR(step, 0, i) swap_axes(result, i, i - 1 - step);
    }
    return result;
  }

 private:
  /// That step of axis i on its way to the front.
  FUSEGRAD_KERNEL void swap_axes(Symmetric<Lane, Dim>& a, int i, int step) const {
    const Mask<Lane> swaps = overtakes_(i, step) > 0;
    if (!Dim::kFixed && !any(swaps)) return;
    const int q = i - step;
    FUSEGRAD_FOR(k, 0, q - 1) swap_where(swaps, a(q - 1, k), a(q, k));
    swap_where(swaps, a(q - 1, q - 1), a(q, q));
    FUSEGRAD_FOR(k, q + 1, a.dim()) swap_where(swaps, a(k, q - 1), a(k, q));
  }

  UnitLower<Lane, Dim> overtakes_;  // Positive where it swaps
  bool any_graded_;
};

template <class Lane, class Dim>
struct Bures {
  Lane value;
  Symmetric<Lane, Dim> gradient;  ///< With respect to S
  Lane status;
};

/// trace(S + T − 2 (T^½ S T^½)^½), in the lanes that want it.
///
/// Written like that it cancels, and its eigenvalue forms are 1% wrong or not finite on covariances in
/// mixed units. But it is also the least |R|² for R = L_S − L_T Q over orthogonal Q, the best Q is the polar
/// factor of L_Tᵀ L_S, and the gradient is R L_S⁻¹. With the axes sorted, that matrix's lower triangle is
/// the accurate one.
template <class Lane, class Dim>
FUSEGRAD_KERNEL Bures<Lane, Dim> bures(const Symmetric<Lane, Dim>& s, const Symmetric<Lane, Dim>& t,
                                       Mask<Lane> wanted) {
  const Dim dim = s.dim();
  if (!any(wanted))
    return {.value = constant<Lane>(0), .gradient = {dim, Lane{}}, .status = no_fault<Lane>()};
  const AxisOrder order(s, t);
  Lane status{};
  const auto root_of = [&](const Symmetric<Lane, Dim>& cov) {
    const Cholesky factors(order.sorted(cov));
    status = first_fault(status, factors.status());
    return factors.root();
  };
  const Lower<Lane, Dim> ls = root_of(s);
  const Lower<Lane, Dim> lt = root_of(t);
  auto work = product(transposed(ls), lt);
  const auto turned = product(lt, polar_of_transposed(work, wanted && is_ok(status)));

  Lane value{};
  Symmetric<Lane, Dim> gradient(dim);
  Square<Lane, Dim>& rest = work;  // R, and then R L_S⁻¹, a column at a time
  FUSEGRAD_FOR(i, 0, dim) {
    Lane row{};
    FUSEGRAD_FOR(j, 0, dim) {
      rest(i, j) = entry(ls, i, j) - turned(i, j);
      row += rest(i, j) * rest(i, j);
    }
    value += row;
  }
  for (int j = dim - 1; j >= 0; --j) {
    const Lane scale = 1 / ls(j, j);
    FUSEGRAD_FOR(i, 0, dim) {
      const Lane solved = rest(i, j) * scale;
      for (int k = 0; k < j; ++k) rest(i, k) -= solved * ls(j, k);
      if (j <= i) gradient(i, j) = solved;
    }
  }
  return {.value = value, .gradient = order.unsorted(gradient), .status = status};
}

}  // namespace fusegrad::kernels
