#pragma once

#include "kernels/jobs.hpp"
#include "kernels/linalg/lane.hpp"

namespace fusegrad::kernels {

/// After fusing: a good member of a group that failed is set aside for the group's reason.
template <class Real>
FUSEGRAD_KERNEL void inherit_group_status(const FuseJob<Real>& job, Index member) {
  Status& status = job.member_status[member];
  if (status == Status::ok) status = job.status[job.groups.group_of[member]];
}

}  // namespace fusegrad::kernels
