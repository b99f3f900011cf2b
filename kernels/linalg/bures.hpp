#pragma once

#include "kernels/linalg/cholesky.hpp"
#include "kernels/linalg/newton_schulz.hpp"
#include "kernels/linalg/polar.hpp"
#include "kernels/linalg/semidefinite.hpp"

namespace fusegrad::kernels {

/// Whether axes whose √(Sᵢᵢ Tᵢᵢ) have these extremes need sorting.
template <class Lane>
FUSEGRAD_KERNEL Mask<Lane> is_graded(Lane smallest, Lane largest) {
  return largest > 4 * smallest;
}

/// Without pivoting, rounding can leave a singular matrix a pivot far above u.
template <class Lane>
FUSEGRAD_KERNEL Mask<Lane> is_nearly_singular(Lane pivot, Lane variance) {
  return pivot < sqrt(constant<Lane>(kUnitRoundoff<Lane>)) * variance;
}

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
    FUSEGRAD_SPREAD(i, 0, s.dim()) size[i] = sqrt(s(i, i)) * sqrt(t(i, i));
    FUSEGRAD_FOR(i, 0, s.dim()) {
      smallest = min(smallest, size[i]);
      largest = max(largest, size[i]);
    }
    const Mask<Lane> graded = is_graded(smallest, largest);
    any_graded_ = any(graded);
    if (!Dim::kFixed && !any_graded_) return;
    FUSEGRAD_ONCE(crew)
      FUSEGRAD_FOR(i, 1, s.dim()) {
        FUSEGRAD_FOR(step, 0, i) {
          overtakes_(i, step) = select(graded, size[i - step] - size[i - step - 1], Lane{});
          swap_where(overtakes_(i, step) > 0, size[i - step], size[i - step - 1]);
        }
      }
  }

  [[nodiscard]] FUSEGRAD_PRIMITIVE Symmetric<Lane, Dim> sorted(const Symmetric<Lane, Dim>& a) const {
    Symmetric<Lane, Dim> result = a;
    if (!any_graded_) return result;
    FUSEGRAD_FOR(i, 1, a.dim()) {
      FUSEGRAD_FOR(step, 0, i) swap_axes(result, i, step);
    }
    return result;
  }

  [[nodiscard]] FUSEGRAD_PRIMITIVE Symmetric<Lane, Dim> unsorted(const Symmetric<Lane, Dim>& a) const {
    Symmetric<Lane, Dim> result = a;
    if (!any_graded_) return result;
    FUSEGRAD_FOR(done, 1, a.dim()) {
      const int i = a.dim() - done;
      FUSEGRAD_FOR(step, 0, i) swap_axes(result, i, i - 1 - step);
    }
    return result;
  }

 private:
  /// Takes axis i one step on its way to the front.
  FUSEGRAD_KERNEL void swap_axes(Symmetric<Lane, Dim>& a, int i, int step) const {
    const Mask<Lane> swaps = overtakes_(i, step) > 0;
    if (!Dim::kFixed && !any(swaps)) return;
    const int q = i - step;
    FUSEGRAD_SPREAD(k, 0, q - 1) swap_where(swaps, a(q - 1, k), a(q, k));
    FUSEGRAD_ONCE(crew) swap_where(swaps, a(q - 1, q - 1), a(q, q));
    FUSEGRAD_SPREAD(k, q + 1, a.dim()) swap_where(swaps, a(k, q - 1), a(k, q));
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

/// Returns the `doubtful` lanes in which T = R Rᵀ is singular or has a fault, and updates `status`.
/// There the columns of L_Sᵀ R have exact zeros. Jacobi rotations keep only rows of zeros exact, so those
/// lanes get the transpose to work on.
template <class Lane, class Dim>
FUSEGRAD_RARE Mask<Lane> start_singular(Mask<Lane> doubtful, const Lower<Lane, Dim>& ls,
                                        const Symmetric<Lane, Dim>& t, Lane& status,
                                        Square<Lane, Dim>& work) {
  const auto root = semidefinite_root(t);
  const Mask<Lane> singular = doubtful && (root.rank < constant<Lane>(t.dim()) || !is_ok(status));
  work = select(singular, product(root.transposed, ls), work);
  status = select(singular, root.status, status);
  return singular;
}

/// Sets R Q in the `singular` lanes, from the polar factor Qᵀ.
template <class Lane, class Dim>
FUSEGRAD_RARE void finish_singular(Mask<Lane> singular, const Symmetric<Lane, Dim>& t,
                                   const Square<Lane, Dim>& polar, Square<Lane, Dim>& turned) {
  turned = select(singular, full(transposed(product(polar, semidefinite_root(t).transposed))), turned);
}

/// Whether the diagonal of L_Sᵀ L_T, which has these extremes, is of about one size and far from the ends of
/// the range. Otherwise that matrix is sure to be badly conditioned, or its squares may be lost.
template <class Lane>
FUSEGRAD_KERNEL Mask<Lane> is_even(Lane smallest, Lane largest) {
  const Lane cube = largest * largest * largest;
  return largest < 12 * smallest && cube > constant<Lane>(0x1p20 * kSmallestNormal<Lane>) &&
         cube < constant<Lane>(0x1p-40 * kLargest<Lane>);
}

template <class Lane, class Dim>
FUSEGRAD_KERNEL Mask<Lane> is_even(const Lower<Lane, Dim>& ls, const Lower<Lane, Dim>& lt) {
  Lane smallest = constant<Lane>(kInfinity<Lane>);
  Lane largest{};
  FUSEGRAD_FOR(i, 0, ls.dim()) {
    smallest = min(smallest, ls(i, i) * lt(i, i));
    largest = max(largest, ls(i, i) * lt(i, i));
  }
  return is_even(smallest, largest);
}

/// The polar factor of Aᵀ. Jacobi's is accurate for any A, and takes two or three times as long as the
/// products do.
template <class Lane, class Dim>
FUSEGRAD_KERNEL Square<Lane, Dim> best_turn(Square<Lane, Dim>& a, Mask<Lane> wanted, Mask<Lane> promising) {
  auto quick = full(transposed(a));
  if (any(wanted && promising))
    promising = promising && (height(a) == 2 ? polar_in_the_plane(quick) : polar_by_products(quick));
  if (!any(wanted && !promising)) return quick;
  return select(promising, quick, polar_of_transposed(a, wanted && !promising));
}

/// trace(S + T − 2 (T^½ S T^½)^½), in the lanes that want it. T may be singular.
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
  const auto root_of = [&](const Symmetric<Lane, Dim>& cov, Lane& its_status) {
    const Cholesky factors(cov);
    its_status = factors.status();
    return factors.root();
  };
  const auto sorted_t = order.sorted(t);
  Lane status{};
  Lane of_target{};
  const Lower<Lane, Dim> ls = root_of(order.sorted(s), status);
  const Lower<Lane, Dim> lt = root_of(sorted_t, of_target);
  Mask<Lane> singular = !is_ok(of_target);
  FUSEGRAD_FOR(i, 1, dim) singular = singular || is_nearly_singular(lt(i, i) * lt(i, i), sorted_t(i, i));
  singular = singular && wanted && is_ok(status);
  auto work = product(transposed(ls), lt);
  if (any(singular)) singular = start_singular(singular, ls, sorted_t, of_target, work);
  status = first_fault(status, of_target);
  const auto polar = best_turn(work, wanted && is_ok(status), !singular && is_even(ls, lt));
  auto turned = product(lt, polar);
  if (any(singular)) finish_singular(singular, sorted_t, polar, turned);
  // At S = T the rest is exactly 0. Rounding would give the root of the value a derivative in any direction.
  if (const Mask<Lane> same = equal(s, t); any(same)) turned = select(same, full(ls), turned);

  Lane value{};
  Symmetric<Lane, Dim> gradient(dim);
  Square<Lane, Dim>& rest = work;  // R, and then R L_S⁻¹, a column at a time
  FUSEGRAD_SPREAD(i, 0, dim) {
    Lane row{};
    FUSEGRAD_FOR(j, 0, dim) {
      rest(i, j) = entry(ls, i, j) - turned(i, j);
      row += rest(i, j) * rest(i, j);
    }
    value += row;
  }
  for (int j = dim - 1; j >= 0; --j) {
    const Lane scale = 1 / ls(j, j);
    FUSEGRAD_SPREAD(i, 0, dim) {
      const Lane solved = rest(i, j) * scale;
      for (int k = 0; k < j; ++k) rest(i, k) -= solved * ls(j, k);
      if (j <= i) gradient(i, j) = solved;
    }
  }
  return {.value = sum_among<Among::crew>(value), .gradient = order.unsorted(gradient), .status = status};
}

}  // namespace fusegrad::kernels
