#pragma once

#include "kernels/linalg/cholesky.hpp"
#include "kernels/linalg/polar.hpp"

namespace fusegrad::kernels {

/// Each lane's axes, sorted by descending Sᵢᵢ Tᵢᵢ.
template <class Lane, class Dim>
class AxisOrder {
 public:
  FUSEGRAD_KERNEL AxisOrder(const Symmetric<Lane, Dim>& s, const Symmetric<Lane, Dim>& t)
      : place_(s.dim(), Lane{}) {
    Vector<Lane, Dim> size(s.dim());
    FUSEGRAD_FOR(i, 0, s.dim()) size[i] = sqrt(s(i, i)) * sqrt(t(i, i));
    FUSEGRAD_FOR(i, 0, s.dim()) {
      size[i] = max(size[i], Lane{});  // A bad lane's NaN becomes 0, so its order is still a permutation.
      FUSEGRAD_FOR(j, 0, i) {
        const Lane overtakes = select(size[i] > size[j], constant<Lane>(1), Lane{});
        place_[j] += overtakes;
        place_[i] += 1 - overtakes;
      }
    }
  }

  /// Into this order or, with `back`, out of it.
  [[nodiscard]] FUSEGRAD_SHARED Symmetric<Lane, Dim> permute(const Symmetric<Lane, Dim>& a, bool back) const {
    Symmetric<Lane, Dim> result(a.dim(), Lane{});
    for (int lane = 0; lane < kWidth<Lane>; ++lane) {
      for (int i = 0; i < a.dim(); ++i) {
        const int p = static_cast<int>(Lanes<Lane>::get(place_[i], lane));
        for (int j = 0; j <= i; ++j) {
          const int q = static_cast<int>(Lanes<Lane>::get(place_[j], lane));
          const int original = SymmetricShape::at(i, j, a.dim());
          const int sorted = SymmetricShape::at(max(p, q), min(p, q), a.dim());
          Lanes<Lane>::set(result[back ? original : sorted], lane,
                           Lanes<Lane>::get(a[back ? sorted : original], lane));
        }
      }
    }
    return result;
  }

 private:
  Vector<Lane, Dim> place_;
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
    const Cholesky factors(order.permute(cov, false));
    status = first_fault(status, factors.status());
    return factors.root();
  };
  const Lower<Lane, Dim> ls = root_of(s);
  const Lower<Lane, Dim> lt = root_of(t);
  auto work = product(transposed(ls), lt);
  const auto turned = product(lt, polar_of_transposed(work, wanted && is_ok(status)));

  Lane value{};
  Symmetric<Lane, Dim> gradient(dim);
  Vector<Lane, Dim> row(dim);
  for (int i = 0; i < dim; ++i) {
    for (int j = dim - 1; j >= 0; --j) {
      Lane rest = entry(ls, i, j) - turned(i, j);
      value += rest * rest;
      for (int k = j + 1; k < dim; ++k) rest -= row[k] * ls(k, j);
      row[j] = rest / ls(j, j);
      if (j <= i) gradient(i, j) = row[j];
    }
  }
  return {.value = value, .gradient = order.permute(gradient, true), .status = status};
}

}  // namespace fusegrad::kernels
