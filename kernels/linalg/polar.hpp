#pragma once

#include "kernels/linalg/matrix_products.hpp"

namespace fusegrad::kernels {

template <class Lane, class Dim>
FUSEGRAD_KERNEL Lane dot_rows(const Square<Lane, Dim>& a, int p, int q) {
  const Lane* first = a.row(p);
  const Lane* second = a.row(q);
  Lane even = a.dim() % 2 == 1 ? first[a.dim() - 1] * second[a.dim() - 1] : Lane{};
  Lane odd{};
  FUSEGRAD_FOR(k, 0, a.dim() / 2) {
    even += first[2 * k] * second[2 * k];
    odd += first[2 * k + 1] * second[2 * k + 1];
  }
  return even + odd;
}

/// Turns pairs of A's rows until all are orthogonal, and `turns` with them.
template <class Lane, class Dim>
class Jacobi {
 public:
  FUSEGRAD_KERNEL Jacobi(Square<Lane, Dim>& a, Square<Lane, Dim>& turns)
      : a_(a),
        turns_(turns),
        tolerance_(2 * kUnitRoundoff<Lane> * sqrt(constant<Lane>(a.dim()))),
        squares_(a.dim()) {
    FUSEGRAD_FOR(i, 0, a.dim()) squares_[i] = dot_rows(a, i, i);
  }

  [[nodiscard]] FUSEGRAD_KERNEL Lane length(int row) const { return sqrt(squares_[row]); }

  /// One pass over all pairs. Returns the lanes that need another; the others have been left as they were, or
  /// have turned so little that no pair can have been pushed over the tolerance.
  ///
  /// Pairs whose numbers add up to the same, modulo d, share no row. So their square roots and divisions
  /// overlap.
  FUSEGRAD_KERNEL Mask<Lane> sweep(Mask<Lane> wanted) {
    const int dim = a_.dim();
    Lane most_skew{};
    Lane most_sine{};
    FUSEGRAD_FOR(total, 1, dim + 1) {
      Turn turns[Dim::kCapacity / 2];
      int count = 0;
      FUSEGRAD_FOR(p, 0, dim) {
        const int q = total - p + (p > total ? dim : 0);
        if (p >= q || q >= dim) continue;
        const Lane overlap = dot_rows(a_, p, q);
        const Lane skew = abs(overlap) / (length(p) * length(q));
        turns[count++] = turn_for(p, q, overlap, wanted && skew > tolerance_);
        most_skew = max(skew, most_skew);
      }
      FUSEGRAD_FOR(k, 0, count) {
        most_sine = max(abs(turns[k].sine), most_sine);
        if (Dim::kFixed || any(turns[k].sine != 0)) apply(turns[k]);
      }
    }
    return constant<Lane>(dim) * most_skew * most_sine > tolerance_;
  }

 private:
  struct Turn {
    int p;
    int q;
    Lane cosine;
    Lane sine;
  };

  [[nodiscard]] FUSEGRAD_KERNEL Turn turn_for(int p, int q, Lane overlap, Mask<Lane> needed) const {
    const Lane half_gap = 0.5F * (squares_[q] - squares_[p]);
    const Lane scale = 1 / max(abs(half_gap), abs(overlap));  // So that the squares below stay in range.
    const Lane x = abs(half_gap) * scale;
    const Lane y = select(half_gap < 0, -overlap, overlap) * scale;
    const Lane adjacent = x + sqrt(x * x + y * y);
    const Lane shrink = 1 / sqrt(adjacent * adjacent + y * y);
    return {p, q, select(needed, adjacent * shrink, constant<Lane>(1)), select(needed, y * shrink, Lane{})};
  }

  FUSEGRAD_KERNEL void apply(const Turn turn) {
    const auto rotate = [&](Lane& first, Lane& second) {
      const Lane old = first;
      first = turn.cosine * old - turn.sine * second;
      second = turn.sine * old + turn.cosine * second;
    };
    Lane first_square{};
    Lane second_square{};
    FUSEGRAD_FOR(k, 0, a_.dim()) {
      Lane first = a_(turn.p, k);
      Lane second = a_(turn.q, k);
      rotate(first, second);
      first_square += first * first;
      second_square += second * second;
      a_(turn.p, k) = first;
      a_(turn.q, k) = second;
      first = turns_(turn.p, k);
      second = turns_(turn.q, k);
      rotate(first, second);
      turns_(turn.p, k) = first;
      turns_(turn.q, k) = second;
    }
    squares_[turn.p] = select(turn.sine != 0, first_square, squares_[turn.p]);
    squares_[turn.q] = select(turn.sine != 0, second_square, squares_[turn.q]);
  }

  Square<Lane, Dim>& a_;
  Square<Lane, Dim>& turns_;
  Lane tolerance_;
  Vector<Lane, Dim> squares_;  // Of the lengths of the rows
};

/// Overwrites A = V s Uᵀ with Uᵀ, and returns U Vᵀ: the orthogonal matrix nearest to Aᵀ. One-sided Jacobi
/// keeps the small singular vectors of a matrix in mixed units accurate, which eigensolvers do not.
template <class Lane, class Dim>
FUSEGRAD_KERNEL Square<Lane, Dim> polar_of_transposed(Square<Lane, Dim>& a, Mask<Lane> wanted) {
  constexpr int kMostSweeps = 40;
  constexpr float kLargestEntry = 0x1p50F;  // High, so that the squares of the smallest do not underflow.
  Lane largest{};
  FUSEGRAD_FOR(k, 0, a.size()) largest = max(largest, abs(a[k]));
  const Lane shrink = 1 / largest;
  FUSEGRAD_FOR(k, 0, a.size()) a[k] = a[k] * shrink * kLargestEntry;

  Square<Lane, Dim> turns(a.dim(), Lane{});
  FUSEGRAD_FOR(i, 0, a.dim()) turns(i, i) = constant<Lane>(1);
  Jacobi jacobi(a, turns);
  for (int sweep = 0; sweep < kMostSweeps && any(wanted); ++sweep) wanted = jacobi.sweep(wanted);

  FUSEGRAD_FOR(i, 0, a.dim()) {
    const Lane scale = 1 / jacobi.length(i);
    FUSEGRAD_FOR(k, 0, a.dim()) a(i, k) *= scale;
  }
  return product(transposed(a), turns);
}

}  // namespace fusegrad::kernels
