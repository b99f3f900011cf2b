/// The cuda back end's work on integers. Thrust is slow to compile, so all its calls are in keys.cu.
#pragma once

#include "engine/backends/backend.hpp"

namespace fusegrad::engine {

class Device;

namespace cuda {

Index select_newest(const Device& device, const NewestJob& job, Workspace& workspace);
Groups sort_by_group(const Device& device, const Grouping& grouping, Workspace& workspace);

}  // namespace cuda
}  // namespace fusegrad::engine
