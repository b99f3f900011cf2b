/// What a user who knows Eigen well would write instead of using fusegrad: a loop over fixed-size
/// matrices in float64, with the textbook formulas and no screening.
#pragma once

#include <array>
#include <span>

#include "fusegrad/arrays.hpp"

namespace fusegrad::bench {

inline constexpr int kGroupSize = 8;

inline constexpr std::array kEigenDims{2, 3, 4, 6, 9, 12, 15, 32, 48};

/// For a d among those. `out` must have its sizes already.
void eigen_kl(const Estimates<>& estimates, const Targets<>& targets, Gradients<>& out);

void eigen_wasserstein(const Estimates<>& estimates, const Targets<>& targets, Gradients<>& out);

/// Fuses by information, with d and `out` as for `eigen_kl`. Each `kGroupSize` consecutive estimates are a
/// group.
void eigen_information(const Estimates<>& estimates, Fused<>& out);

/// `nll` at a target of 0, through the information fusion of such groups.
void eigen_through(const Estimates<>& estimates, Gradients<>& out);

/// `eigen_through` for one group of five at d = 3.
void eigen_through_five(const Estimates<>& estimates, Gradients<>& out);

/// Tracks of one length, one after another and each in the order of its times.
struct EigenTracks {
  Estimates<> positions;  ///< Each position has 2, 3 or 4 axes.
  std::span<const double> time;
  std::size_t length;
  double process_noise;
  double initial_variance;
};

/// `innovation` at a constant velocity. Returns the gradient at the process noise.
double eigen_innovation(const EigenTracks& tracks, Gradients<>& out);

}  // namespace fusegrad::bench
