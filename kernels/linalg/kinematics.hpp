/// The matrices of a motion in which white noise drives the highest derivative of each base axis.
#pragma once

#include "kernels/linalg/matrix_products.hpp"

namespace fusegrad::kernels {

/// What one axis of a state is under a motion.
struct MotionAxis {
  int base;   ///< The number of its base axis
  int level;  ///< 0 for that axis itself, 1 for its rate and 2 for its acceleration
};

/// Under a model of its own, a state has the noise of a random walk.
struct Motion {
  const MotionAxis* axes = nullptr;  ///< One for each axis of the state, or null with no motion
  int order = 0;                     ///< The highest level
  double max_age = 0;                ///< Finite
};

/// F and Q over a gap dt. Let two axes of one base axis lie a and b levels below the highest. Then F is
/// dt^(a−b)/(a−b)! between them if a ≥ b, and Q is q dt^(a+b+1)/(a! b! (a+b+1)).
template <class Lane, class Dim>
class Kinematics {
 public:
  /// There is one density q for all base axes, or one for each.
  FUSEGRAD_KERNEL Kinematics(const Motion& motion, Dim dim, Lane gap, const Vector<Lane, Dim>& densities)
      : motion_(motion),
        dim_(dim),
        gap_(gap),
        densities_(densities),
        powers_{constant<Lane>(1), gap, 0.5F * gap * gap} {}

  [[nodiscard]] FUSEGRAD_PRIMITIVE Square<Lane, Dim> transition() const {
    Square<Lane, Dim> f(dim_, Lane{});
    FUSEGRAD_SHARE(crew, i, 0, dim_) {
      each_partner(i, [&](int j, int a, int b) {
        if (a >= b) f(i, j) = powers_[a - b];
      });
    }
    return f;
  }

  [[nodiscard]] FUSEGRAD_PRIMITIVE Symmetric<Lane, Dim> noise() const {
    Symmetric<Lane, Dim> q(dim_, Lane{});
    FUSEGRAD_SHARE(crew, i, 0, dim_) {
      each_partner(i, [&](int j, int a, int b) {
        if (j <= i) q(i, j) = densities_[density_of(i)] * unit_noise(a, b);
      });
    }
    return q;
  }

  /// From a loss's gradients at F and Q: returns that at the gap, and adds to that at the densities.
  FUSEGRAD_PRIMITIVE Lane pull_back(const Square<Lane, Dim>& grad_f, const Symmetric<Lane, Dim>& grad_q,
                                    Vector<Lane, Dim>& grad_densities) const {
    Lane grad_gap{};
    FUSEGRAD_ONCE(crew)
      for (int i = 0; i < dim_; ++i) {
        each_partner(i, [&](int j, int a, int b) {
          if (a > b) grad_gap += grad_f(i, j) * powers_[a - b - 1];
          grad_gap += entry(grad_q, i, j) * densities_[density_of(i)] * powers_[a] * powers_[b];
          grad_densities[density_of(i)] += entry(grad_q, i, j) * unit_noise(a, b);
        });
      }
    return sum_among<Among::crew>(grad_gap);
  }

 private:
  [[nodiscard]] FUSEGRAD_KERNEL int density_of(int axis) const {
    return densities_.dim() > 1 ? motion_.axes[axis].base : 0;
  }

  [[nodiscard]] FUSEGRAD_KERNEL Lane unit_noise(int a, int b) const {
    return powers_[a] * powers_[b] * gap_ * constant<Lane>(1.0 / (a + b + 1));
  }

  /// Calls `action(j, a, b)` for each axis j that has the same base axis as i.
  template <class Action>
  FUSEGRAD_KERNEL void each_partner(int i, const Action& action) const {
    const MotionAxis& row = motion_.axes[i];
    for (int j = 0; j < dim_; ++j) {
      const MotionAxis& column = motion_.axes[j];
      if (row.base == column.base) action(j, motion_.order - row.level, motion_.order - column.level);
    }
  }

  const Motion& motion_;
  Dim dim_;
  Lane gap_;
  const Vector<Lane, Dim>& densities_;
  Lane powers_[3];  ///< dtⁿ/n!
};

/// `negative_variance` where some density is below 0.
template <class Lane, class Dim>
FUSEGRAD_KERNEL Lane check_densities(const Vector<Lane, Dim>& densities) {
  Mask<Lane> valid = is_ok(Lane{});
  FUSEGRAD_FOR(i, 0, densities.dim()) valid = valid && densities[i] >= Lane{};
  return first_fault(fault_if_nan(nan_unless_finite(densities)),
                     fault_unless<Lane>(valid, Status::negative_variance));
}

}  // namespace fusegrad::kernels
