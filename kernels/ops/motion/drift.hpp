#pragma once

#include "kernels/linalg/cholesky.hpp"
#include "kernels/linalg/matrix_products.hpp"
#include "kernels/patterns/scan/tracks.hpp"

namespace fusegrad::kernels {

/// A message's error is g L b + √white L v, where R = L Lᵀ is its covariance and v is white. b is its
/// sender's drift, which has the variance 1 and d axes of the state, its slot. A slot moves on only at its
/// own sender's messages: b becomes (1 − loss) b, and noise makes up the variance.
template <class Lane, class Dim>
class Drift {
 public:
  FUSEGRAD_KERNEL Drift(const ScanJob& job, const Rows<Lane>& rows) : job_(job), rows_(rows) {}

  /// Fills in the drifts' blocks of F and Q.
  FUSEGRAD_NOINLINE void move(Mask<Lane> lanes, Square<Lane, Dim>& f, Symmetric<Lane, Dim>& q) const {
    const Lane loss = select(lanes, coefficient(DriftCoefficient::loss), Lane{});
    const auto own = own_axes();
    FUSEGRAD_SHARE(crew, i, job_.sizes.k(), job_.whole_dim()) {
      f(i, i) = 1 - loss * own[i];
      q(i, i) = loss * (2 - loss) * own[i];
    }
  }

  FUSEGRAD_NOINLINE void pull_back_move(const Square<Lane, Dim>& grad_f,
                                        const Symmetric<Lane, Dim>& grad_q) const {
    const auto grad_losses =
        (2 - 2 * coefficient(DriftCoefficient::loss)) * diagonal(grad_q) - diagonal(grad_f);
    give(DriftCoefficient::loss, dot(own_axes(), grad_losses));
  }

  /// Adds the slot's columns to H, and leaves the white part of R.
  FUSEGRAD_NOINLINE void measure(Square<Lane, Dim>& h, Symmetric<Lane, Dim>& noise) const {
    h += coefficient(DriftCoefficient::gain) * product(root_of(noise), picks());
    noise *= coefficient(DriftCoefficient::white);
  }

  /// Turns the gradient at the white part into that at R.
  FUSEGRAD_NOINLINE void pull_back_measure(const Symmetric<Lane, Dim>& noise, const Square<Lane, Dim>& grad_h,
                                           Symmetric<Lane, Dim>& grad_noise) const {
    const auto measured = measured_axes(diagonal(noise));
    const auto root = root_of(noise);
    const auto grad_root = product(grad_h, transposed(picks()));
    give(DriftCoefficient::gain, dot(grad_root, root));
    give(DriftCoefficient::white, dot(grad_noise, only_on(measured, noise)));
    const auto half =
        (0.5F * coefficient(DriftCoefficient::gain)) * product<SymmetricShape>(transposed(root), grad_root);
    const auto whitening = full(factors_of(noise).inverse_root());
    grad_noise = coefficient(DriftCoefficient::white) * grad_noise +
                 only_on(measured, sandwich(transposed(whitening), half));
  }

 private:
  static constexpr int kCoefficients = static_cast<int>(DriftCoefficient::count);

  [[nodiscard]] FUSEGRAD_KERNEL Lane coefficient(DriftCoefficient which) const {
    return gather<Lane>(job_.drift.coefficients + static_cast<int>(which), rows_, kCoefficients);
  }

  FUSEGRAD_KERNEL void give(DriftCoefficient which, Lane gradient) const {
    scatter(job_.drift.gradients + static_cast<int>(which), rows_, gradient, kCoefficients);
  }

  /// The matrix that takes the slot out of the state. It is 0 for a sender that has none.
  [[nodiscard]] FUSEGRAD_NOINLINE Square<Lane, Dim> picks() const {
    const Dim d(job_.sizes.d());
    const Lane slot = coefficient(DriftCoefficient::slot);
    Square<Lane, Dim> picked({d, Dim(job_.whole_dim())}, Lane{});
    FUSEGRAD_SHARE(crew, i, 0, d) {
      for (int s = 0; s < job_.drift.slots; ++s)
        picked(i, job_.sizes.k() + s * d + i) = select(slot == constant<Lane>(s), constant<Lane>(1), Lane{});
    }
    return picked;
  }

  [[nodiscard]] FUSEGRAD_NOINLINE Vector<Lane, Dim> own_axes() const {
    return transposed(picks()) * Vector<Lane, Dim>(Dim(job_.sizes.d()), constant<Lane>(1));
  }

  /// Returns the factors of R, with the variance 1 on the axes that are not measured.
  static FUSEGRAD_NOINLINE Cholesky<Lane, Dim> factors_of(Symmetric<Lane, Dim> noise) {
    const auto variances = diagonal(noise);
    set_diagonal(noise, only_on(measured_axes(variances), variances, constant<Lane>(1)));
    return Cholesky(noise);
  }

  static FUSEGRAD_NOINLINE Square<Lane, Dim> root_of(const Symmetric<Lane, Dim>& noise) {
    return select_rows(measured_axes(diagonal(noise)), full(factors_of(noise).root()),
                       Square<Lane, Dim>(noise.dim(), Lane{}));
  }

  const ScanJob& job_;
  const Rows<Lane>& rows_;
};

}  // namespace fusegrad::kernels
