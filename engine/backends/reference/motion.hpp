#pragma once

#include "engine/backends/reference/autodiff.hpp"

namespace fusegrad::engine::reference {

/// Near some point, a state x moves on to `value` + F (x − point), with the noise Q.
struct Movement {
  Traced value;
  Traced f;
  Traced q;
};

struct MotionInputs {
  const kernels::Motion& motion;
  const kernels::ModelTape* model;  ///< May be null.
  const kernels::FrameAxes* turns;  ///< Null unless the state has a rotation vector
  Traced densities;
  Traced parameters;
};

Movement movement_at(const MotionInputs& inputs, Traced point, Traced gap);

}  // namespace fusegrad::engine::reference
