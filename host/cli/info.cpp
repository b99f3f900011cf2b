#include <fmt/format.h>

#include "host/cli/commands.hpp"

namespace fusegrad::cli {

ExitCode info() {
  fmt::print("fusegrad {}\n\nBack ends\n", FUSEGRAD_VERSION);
  for (const BackendInfo& backend : Runtime::backends()) {
    fmt::print("  {:<10} {:<12} {}\n", backend.name, backend.available ? "available" : "unavailable",
               backend.detail);
  }
  fmt::print("\nInstruction sets, best first: {}\n", fmt::join(Runtime::instruction_sets(), ", "));
  return kDone;
}

}  // namespace fusegrad::cli
