/// Turns a call's settings into what the kernels take.
#pragma once

#include "engine/api/cost_definition.hpp"
#include "engine/memory/workspace.hpp"
#include "fusegrad/sensors.hpp"
#include "kernels/jobs.hpp"

namespace fusegrad::engine {

/// The angles and the gate, for estimates that keep `dim` axes.
kernels::Screen screen_of(const Sensors& sensors, int dim, Workspace& workspace);

/// A cost that gives those gradients.
kernels::Formula formula_of(const Cost& cost, int dim, const Wanted& wanted, Workspace& workspace);

}  // namespace fusegrad::engine
