/// An outlier's innovation covariance C becomes w C, where w is its NIS over the largest that is believed.
/// That is the plain update with the noise R + (w − 1) C.
#pragma once

#include "kernels/patterns/scan/tracks.hpp"

namespace fusegrad::kernels {

/// `spread` is C, with zeros on the axes that are not measured, and `excess` is w − 1.
template <class Lane, class Dim>
FUSEGRAD_KERNEL Symmetric<Lane, Dim> softened(const Symmetric<Lane, Dim>& noise,
                                              const Symmetric<Lane, Dim>& spread, Lane excess) {
  return select(excess > Lane{}, noise + excess * spread, noise);
}

/// From the gradient at that noise and the update's u = (w C)⁻¹ e, to what softening adds at e and at C.
template <class Lane, class Dim>
FUSEGRAD_KERNEL Gaussian<Lane, Dim> pull_back_softening(const Symmetric<Lane, Dim>& spread, Lane excess,
                                                        const Vector<Lane, Dim>& u,
                                                        const Symmetric<Lane, Dim>& grad_noise) {
  const Lane w = 1 + excess;
  const Lane grad_nis = dot(grad_noise, spread) / (w * dot(u, spread * u));
  Gaussian<Lane, Dim> found{(2 * w * grad_nis) * u, excess * grad_noise - (w * w * grad_nis) * outer(u)};
  fill_where(!(excess > Lane{}), found.mean, Lane{});
  fill_where(!(excess > Lane{}), found.cov, Lane{});
  return found;
}

}  // namespace fusegrad::kernels
