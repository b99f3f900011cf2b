#include <fmt/ranges.h>

#include "host/cli/command.hpp"

namespace fusegrad::cli {
namespace {

ExitCode info() {
  fmt::print("fusegrad {}\n\nBack ends\n", FUSEGRAD_VERSION);
  for (const BackendInfo& backend : Runtime::backends()) {
    fmt::print("  {:<10} {:<12} {}\n", backend.name, backend.available ? "available" : "unavailable",
               backend.detail);
  }
  fmt::print("\nInstruction sets, best first: {}\n", fmt::join(Runtime::instruction_sets(), ", "));
  return kDone;
}

}  // namespace

Command info_command() {
  return {.name = "info",
          .summary = "The back ends, instruction sets and GPUs here",
          .examples = {"fusegrad info"},
          .run = info};
}

}  // namespace fusegrad::cli
