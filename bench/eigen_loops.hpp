/// What a user who knows Eigen well would write instead of using fusegrad: a loop over fixed-size
/// matrices in float64, with the textbook formulas and no screening.
#pragma once

#include "fusegrad/arrays.hpp"

namespace fusegrad::bench {

inline constexpr int kGroupSize = 8;

/// For d = 3, 6, 12 or 32. `out` must have its sizes already.
void eigen_kl(const Estimates<>& estimates, const Targets<>& targets, Gradients<>& out);

void eigen_wasserstein(const Estimates<>& estimates, const Targets<>& targets, Gradients<>& out);

/// Likewise. Each `kGroupSize` consecutive estimates are a group.
void eigen_information(const Estimates<>& estimates, Fused<>& out);

/// `nll` at a target of 0, through the information fusion of such groups.
void eigen_through(const Estimates<>& estimates, Gradients<>& out);

}  // namespace fusegrad::bench
