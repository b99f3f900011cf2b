/// Runs a model's tape in `long double`. The tests judge the tape itself by finite differences.
#pragma once

#include "engine/backends/reference/autodiff.hpp"

namespace fusegrad::engine::reference {

Number function_of(kernels::Op op, Number a, Number b);

struct TracedModel {
  Traced value;
  Traced jacobian;
};

/// Some of a model's outputs at x. Throws `Fault` unless those are finite.
TracedModel run_model(const kernels::ModelTape& tape, Traced x, Traced extras, Traced parameters,
                      const Axes& outputs);

}  // namespace fusegrad::engine::reference
