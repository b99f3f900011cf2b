#pragma once

#include "kernels/jobs.hpp"

namespace fusegrad::engine::reference {

/// Fuses one group at a time, and pulls back the job's loss.
template <class Real>
void fold(const kernels::FoldJob<Real>& job);

}  // namespace fusegrad::engine::reference
