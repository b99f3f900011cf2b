/// The cuda back end's work on integers. Thrust is slow to compile, so all its calls are in keys.cu.
#pragma once

#include "engine/backend.hpp"
#include "engine/workspace.hpp"

namespace fusegrad::engine::cuda {

Index select_newest(const NewestJob& job, Workspace& workspace);
void sort_by_group(const Groups& groups, Workspace& workspace);

}  // namespace fusegrad::engine::cuda
