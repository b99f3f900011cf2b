#pragma once

#include "host/cli/batch_flags.hpp"

namespace fusegrad::cli {

/// `gradients --cost innovation`: each message's cost in its object's track, and the gradients of their sum.
ExitCode write_innovations(MathsOptions options);

}  // namespace fusegrad::cli
