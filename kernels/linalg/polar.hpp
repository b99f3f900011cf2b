#pragma once

#include "kernels/linalg/matrix_products.hpp"

namespace fusegrad::kernels {

template <class Lane, class Dim>
FUSEGRAD_KERNEL Lane dot_rows(const Square<Lane, Dim>& a, int p, int q) {
  const Lane* first = a.row(p);
  const Lane* second = a.row(q);
  Lane even = height(a) % 2 == 1 ? first[height(a) - 1] * second[height(a) - 1] : Lane{};
  Lane odd{};
  FUSEGRAD_FOR(k, 0, height(a) / 2) {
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
        tolerance_(2 * kUnitRoundoff<Lane> * sqrt(constant<Lane>(height(a)))),
        squares_(height(a)),
        inverse_lengths_(height(a)) {
    measure();
  }

  [[nodiscard]] FUSEGRAD_KERNEL Lane inverse_length(int row) const { return inverse_lengths_[row]; }

  /// One pass over all pairs. Returns the lanes that need another; the others have been left as they were, or
  /// have changed so little that no pair can have been pushed over the tolerance. A row changes, for its
  /// length, by the sine of the turn or, if it is much the shorter, by the pair's skew.
  FUSEGRAD_FLATTEN FUSEGRAD_KERNEL Mask<Lane> sweep(Mask<Lane> wanted) {
    const int dim = height(a_);
    most_skew_ = most_sine_ = Lane{};
    if constexpr (InCrew<Dim>) {
      rotate_in_crew(wanted);
    } else {
      const int block = dim <= kMostRowsInCache ? dim : kBlock;
      for (int upper = 0; upper < dim; upper += block) {
        for (int lower = upper; lower < dim; lower += block) rotate_blocks(upper, lower, block, wanted);
      }
    }
    measure();
    return wanted && constant<Lane>(dim) * most_skew_ * max(most_sine_, most_skew_) > tolerance_;
  }

 private:
  static constexpr int kMostRowsInCache = 16;
  static constexpr int kBlock = 4;

  struct Rotation {
    int p;
    int q;
    Lane overlap;   ///< The rows' dot product
    Lane half_gap;  ///< Between their squared lengths
    Lane rise;      ///< Over `run`: tan(θ/2)
    Lane run;
    Lane cosine;
    Lane sine;
  };

  FUSEGRAD_KERNEL void measure() {
    FUSEGRAD_SPREAD(i, 0, height(a_)) {
      squares_[i] = dot_rows(a_, i, i);
      inverse_lengths_[i] = 1 / sqrt(squares_[i]);
    }
  }

  /// Every pair with a row in each block. Pairs whose numbers add up to the same, modulo the size of a block,
  /// share no row. They go through each stage together, so that their divisions overlap.
  FUSEGRAD_KERNEL void rotate_blocks(int upper, int lower, int block, Mask<Lane> wanted) {
    FUSEGRAD_FOR(total, 1, block + 1) {
      Rotation turns[kMostRowsInCache / 2];
      int count = 0;
      FUSEGRAD_FOR(k, 0, block) {
        const int p = upper + k;
        const int q = lower + (total + block - k) % block;
        if (p >= q || q >= height(a_)) continue;
        Rotation& turn = turns[count++];
        turn.p = p;
        turn.q = q;
        turn.overlap = dot_rows(a_, p, q);
      }
      FUSEGRAD_FOR(k, 0, count) estimate_angle(turns[k]);
      FUSEGRAD_FOR(k, 0, count) choose_rotation(turns[k], wanted);
      FUSEGRAD_FOR(k, 0, count) update_lengths(turns[k]);
      FUSEGRAD_FOR(k, 0, count) {
        if (Dim::kFixed || any(turns[k].sine != 0)) apply(turns[k]);
      }
    }
  }

  /// Rotates the pairs of `rotate_blocks`, with all rows in one block. Each pair has a thread.
  FUSEGRAD_KERNEL void rotate_in_crew(Mask<Lane> wanted) {
    const int dim = height(a_);
    FUSEGRAD_FOR(total, 1, dim + 1) {
      FUSEGRAD_SPREAD(p, 0, dim) {
        Rotation turn{};
        turn.p = p;
        turn.q = (total + dim - p) % dim;
        if (p >= turn.q) continue;
        turn.overlap = dot_rows(a_, p, turn.q);
        estimate_angle(turn);
        choose_rotation(turn, wanted);
        update_lengths(turn);
        if (turn.sine != 0) apply(turn);
      }
    }
    most_skew_ = max_among<Among::crew>(most_skew_);
    most_sine_ = max_among<Among::crew>(most_sine_);
  }

  /// The ideal angle has tan 2θ = y/x. A turn must be orthogonal to the last bit, but its angle need not be
  /// ideal: with x + |y| = 1, tan(θ/2) = y/run is within 1%, is off by O(θ⁵), and needs no square root.
  FUSEGRAD_KERNEL void estimate_angle(Rotation& turn) const {
    turn.half_gap = 0.5F * (squares_[turn.q] - squares_[turn.p]);
    const Lane scale = 1 / (abs(turn.half_gap) + abs(turn.overlap));
    const Lane y = select(turn.half_gap < 0, -turn.overlap, turn.overlap) * scale;
    const Lane y2 = y * y;
    turn.rise = y;
    turn.run =
        4 * abs(turn.half_gap) * scale + y2 * (1.25F + 1.25F * abs(y)) + y2 * y2 * (1.5F - 1.5858F * abs(y));
  }

  /// A pair that is orthogonal already stays exactly as it is.
  FUSEGRAD_KERNEL void choose_rotation(Rotation& turn, Mask<Lane> wanted) {
    const Lane skew = abs(turn.overlap) * inverse_lengths_[turn.p] * inverse_lengths_[turn.q];
    const Mask<Lane> needed = wanted && skew > tolerance_;
    const Lane scale = 2 / (turn.run * turn.run + turn.rise * turn.rise);
    turn.sine = select(needed, turn.run * turn.rise * scale, Lane{});
    turn.cosine = select(needed, 1 - turn.rise * turn.rise * scale, constant<Lane>(1));
    most_skew_ = max(skew, most_skew_);
  }

  FUSEGRAD_KERNEL void update_lengths(const Rotation& turn) {
    const Lane moved = 2 * turn.sine * (turn.cosine * turn.overlap - turn.sine * turn.half_gap);
    squares_[turn.p] -= moved;
    squares_[turn.q] += moved;
    most_sine_ = max(abs(turn.sine), most_sine_);
  }

  FUSEGRAD_KERNEL void apply(const Rotation& turn) {
    const auto rotate = [cosine = turn.cosine, sine = turn.sine](Lane& first, Lane& second) {
      const Lane x = first;
      const Lane y = second;
      first = cosine * x - sine * y;
      second = sine * x + cosine * y;
    };
    Lane* rows[] = {a_.row(turn.p), a_.row(turn.q), turns_.row(turn.p), turns_.row(turn.q)};
    FUSEGRAD_FOR(k, 0, height(a_)) {
      rotate(rows[0][k], rows[1][k]);
      rotate(rows[2][k], rows[3][k]);
    }
  }

  Square<Lane, Dim>& a_;
  Square<Lane, Dim>& turns_;
  Lane tolerance_;
  Vector<Lane, Dim> squares_;          // The rows' squared lengths, updated by each rotation
  Vector<Lane, Dim> inverse_lengths_;  // As the sweep began
  Lane most_skew_{};                   // A skew is the cosine of the angle between two rows.
  Lane most_sine_{};
};

/// Overwrites A = V s Uᵀ with Uᵀ, and returns U Vᵀ: the orthogonal matrix nearest to Aᵀ. One-sided Jacobi
/// keeps the small singular vectors of a matrix in mixed units accurate, which eigensolvers do not. A row of
/// zeros adds nothing to the result.
template <class Lane, class Dim>
FUSEGRAD_KERNEL Square<Lane, Dim> polar_of_transposed(Square<Lane, Dim>& a, Mask<Lane> wanted) {
  constexpr int kMostSweeps = 40;
  constexpr float kLargestEntry = 0x1p50F;  // High, so that the squares of the smallest do not underflow.
  Lane largest{};
  FUSEGRAD_SPREAD(k, 0, a.size()) largest = max(largest, abs(a[k]));
  const Lane shrink = 1 / max_among<Among::crew>(largest);
  FUSEGRAD_SPREAD(k, 0, a.size()) a[k] = a[k] * shrink * kLargestEntry;

  Square<Lane, Dim> turns(height(a), Lane{});
  FUSEGRAD_SPREAD(i, 0, height(a)) turns(i, i) = constant<Lane>(1);
  Jacobi jacobi(a, turns);
  for (int sweep = 0; sweep < kMostSweeps && any(wanted); ++sweep) wanted = jacobi.sweep(wanted);

  FUSEGRAD_SPREAD(i, 0, height(a)) {
    const Lane scale = select(jacobi.inverse_length(i) < kInfinity<Lane>, jacobi.inverse_length(i), Lane{});
    FUSEGRAD_FOR(k, 0, height(a)) a(i, k) *= scale;
  }
  return product(transposed(a), turns);
}

}  // namespace fusegrad::kernels
