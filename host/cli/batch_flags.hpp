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

/// How messages leave their senders' terms, and how their objects move.
struct StepOptions {
  std::string senders;
  std::string poses;
  Motion motion;
  std::vector<double> process_noise;
  std::string correct;
  std::vector<std::string> parameters;  ///< These two are NAME=NUMBER.
  std::vector<std::string> initial;
  std::vector<std::string> learn;  ///< For a calibration. A parameter among these needs no value.
  std::string at;
  std::optional<double> every;
  bool writes_times = false;  ///< Whether the command needs times even with no motion or poses
  bool has_a_cost = false;    ///< Whether a parameter may be none of a model's
};

/// What the commands that read messages share.
struct BatchOptions {
  std::vector<std::string> files;
  host::Keep keep = host::Keep::newest;
  std::optional<Rule> within;
  std::optional<double> associate;  ///< The gate, if objects are found by association
  std::string scene;
  bool needs_ids = true;
  std::vector<std::string> renames;
  bool zero_is_unmeasured = false;
  std::vector<std::string> names;
  std::vector<std::string> axes;  ///< These two are numbers or names, and `sensors` has neither.
  std::vector<std::string> angles;
  Sensors sensors;
  StepOptions steps;
  RuntimeOptions runtime;
  std::string rejects;
};

/// What the commands that write a table have beyond that.
struct MathsOptions : BatchOptions {
  Fusion fusion{Rule::information};
  Precision precision = Precision::f64;
  OutputOptions output;
};

void add_flags(Flags& flags, RuntimeOptions& options);
void add_flags(Flags& flags, OutputOptions& options);
void add_flags(Flags& flags, BatchOptions& options);
void add_flags(Flags& flags, MathsOptions& options);

// A command adds those of these that it has, in this order, before the rest.
void add_fusion_flags(Flags& flags, MathsOptions& options);
void add_association_flags(Flags& flags, BatchOptions& options);
void add_gate_flag(Flags& flags, Sensors& sensors);
void add_motion_flags(Flags& flags, StepOptions& steps);
void add_replay_flag(Flags& flags, StepOptions& steps);
void add_time_flag(Flags& flags, StepOptions& steps, bool needs_motion = true);
void add_track_flags(Flags& flags, StepOptions& steps);

Flag add_scene_flag(Flags& flags, BatchOptions& options);

/// Of a flag that takes NAME=NUMBER.
Parameters parse_assignments(std::string_view flag, const std::vector<std::string>& assignments);

std::string costs_help();
std::string rules_help();

}  // namespace fusegrad::cli
