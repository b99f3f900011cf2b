#pragma once

#include "engine/workspace.hpp"
#include "fusegrad/sensors.hpp"
#include "kernels/jobs.hpp"

namespace fusegrad::engine {

/// The dimension of the results. Throws `std::invalid_argument` unless the settings fit estimates of `dim`.
int checked_kept_dim(const Sensors& sensors, int dim);

/// The angles and the gate, as the kernels take them.
kernels::Screen screen_of(const Sensors& sensors, int kept_dim, Workspace& workspace);

}  // namespace fusegrad::engine
