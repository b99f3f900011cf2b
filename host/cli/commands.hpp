/// The commands, apart from their flags. Each returns its exit code. Wrong usage throws
/// `std::invalid_argument`, and any other failure another exception.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "fusegrad/runtime.hpp"
#include "host/io/message_table.hpp"

namespace fusegrad::cli {

enum ExitCode : std::uint8_t { kDone = 0, kFailed = 1, kWrongUsage = 2, kRowsSetAside = 3 };

/// What `gradients` and `fuse` share.
struct BatchOptions {
  std::vector<std::string> files;
  host::Keep keep = host::Keep::newest;
  Sensors sensors;
  RuntimeOptions runtime;
  Precision precision = Precision::f64;
  std::string output = "-";
  std::string rejects;
};

enum class GroupBy : std::uint8_t { object, sender };

ExitCode gradients(const BatchOptions& options, const Cost& cost, const std::string& target_file,
                   std::optional<Fusion> through);
ExitCode fuse(const BatchOptions& options, const Fusion& fusion, GroupBy by);
ExitCode info();
ExitCode demo(const RuntimeOptions& runtime);

}  // namespace fusegrad::cli
