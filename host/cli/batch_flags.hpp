/// The flags and help texts that several commands share.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "fusegrad/runtime.hpp"
#include "host/cli/command.hpp"
#include "host/io/message_table.hpp"
#include "host/io/result_writers.hpp"

namespace fusegrad::cli {

struct OutputOptions {
  std::string path = "-";
  std::optional<host::Format> chosen_format;

  /// Unless one was chosen, it follows the path's ending.
  [[nodiscard]] host::Format format() const;
};

/// What the commands that read messages share.
struct BatchOptions {
  std::vector<std::string> files;
  host::Keep keep = host::Keep::newest;
  std::optional<Rule> within;
  Sensors sensors;
  RuntimeOptions runtime;
  std::string rejects;
};

/// What `gradients` and `fuse` have beyond that.
struct MathsOptions : BatchOptions {
  Fusion fusion{Rule::information};
  Precision precision = Precision::f64;
  OutputOptions output;

  [[nodiscard]] host::TableStyle style(int columns_dim) const {
    return {output.format(), precision, columns_dim};
  }
};

void add_flags(Flags& flags, RuntimeOptions& options);
void add_flags(Flags& flags, OutputOptions& options);
void add_flags(Flags& flags, BatchOptions& options);
void add_flags(Flags& flags, MathsOptions& options);

std::string costs_help();
std::string rules_help();

}  // namespace fusegrad::cli
