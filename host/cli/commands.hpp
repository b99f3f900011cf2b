/// Each command has a line in main.cpp.
#pragma once

#include "host/cli/command.hpp"

namespace fusegrad::cli {

Command gradients_command();
Command fuse_command();
Command transform_command();
Command track_command();
Command associate_command();
Command calibrate_command();
Command score_command();
Command serve_command();
Command share_command();
Command combine_command();
Command demo_command();
Command info_command();
Command bench_command();

}  // namespace fusegrad::cli
