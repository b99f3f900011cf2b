/// The options of a job as a user gives them. One table (table.cpp) makes them flags, TOML keys and Python
/// keywords. Errors mark an option's name as in `max_age`, which each front end may then spell its own way.
#pragma once

#include <cmath>
#include <cstddef>
#include <exception>
#include <functional>
#include <optional>
#include <set>
#include <stdexcept>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "host/io/source.hpp"
#include "host/pipeline/job.hpp"

namespace fusegrad::host {

/// What options are for. The first eight are commands, and the Python calls on tables of the same names.
enum Use : std::uint16_t {
  kForGradients = 1 << 0,
  kForFuse = 1 << 1,
  kForTrack = 1 << 2,
  kForTransform = 1 << 3,
  kForAssociate = 1 << 4,
  kForCalibrate = 1 << 5,
  kForScore = 1 << 6,
  kForShare = 1 << 7,
  kForChannel = 1 << 8,   ///< A `[[channel]]`, or Python's `ChannelCost`
  kForNode = 1 << 9,      ///< The section `[node]`
  kForRuntime = 1 << 10,  ///< A command that computes, but reads no messages
  kForArrays = 1 << 11,   ///< A Python call on arrays
  kForTracker = 1 << 12,  ///< Python's `Tracker`
};

/// The cost of a message in its object's track. It is no `Cost`, since it needs a whole track.
inline constexpr std::string_view kInnovation = "innovation";

/// The motion of a track that is given none.
inline constexpr std::string_view kUsualMotion = "constant-velocity";

enum class TimeUnit : std::uint8_t { s, ms, us, ns };

/// An option that is a plain value writes straight into `job` or `steps`. The other members wait for `Setup`,
/// which knows the files and the names of the axes.
struct Options {
  /// With the defaults of this use.
  explicit Options(Use its_use);

  [[nodiscard]] bool has(std::string_view name) const { return given.contains(name); }
  [[nodiscard]] double ticks_in_a_second() const { return std::pow(1000, static_cast<int>(time_unit)); }

  Use use;
  std::set<std::string, std::less<>> given;

  Job job;
  ChannelSteps steps;
  RuntimeOptions runtime;
  Fusion fusion{Rule::information};

  std::string cost;
  std::string expression;
  std::string rule;
  std::string within;
  Parameters parameters;          ///< The cost's and the models' parameters together
  std::vector<std::string> axes;  ///< Names or numbers
  std::vector<std::string> angles;
  std::string at;
  double window_seconds = 30;
  std::string publish;

  Source senders;
  Source poses;
  Source target;
  Source truth;
  std::vector<std::string> renames;
  std::string scene;
  bool zero_is_unmeasured = false;
  bool radians = false;
  TimeUnit time_unit = TimeUnit::s;
  std::optional<double> max_gap;
  std::vector<std::string> spreads;
  std::vector<double> origin;

  std::vector<std::string> learn;
  std::string anchor;
  std::optional<double> gospa;
};

/// A field that takes one of some words.
struct Choice {
  static constexpr std::size_t kNone = -1;

  std::vector<std::string> words;
  std::size_t present;  ///< The position of the field's value, or `kNone`
  std::function<void(std::size_t)> choose;

  /// Throws `std::invalid_argument`, with the words, for any other.
  void set(std::string_view word) const;
};

/// Where an option's value goes. Each front end converts its own kind of value to these.
using Field = std::variant<bool*, int*, double*, std::optional<double>*, std::string*, Source*,
                           std::vector<double>*, std::vector<std::string>*, Parameters*, Choice>;

struct OptionInfo {
  std::string_view name;  ///< A flag has `-` for each `_`.
  int uses;
  Field (*field)(Options&);
  std::string_view help;
  std::string_view needs{};  ///< Another option that must be given too, if this use has it
  /// Runs if the option was given, once all are set. Throws `std::invalid_argument`.
  void (*check)(const Options&) = nullptr;
  std::string_view keyword{};  ///< The name in Python, if that is another
};

/// Returns the options of one use, in the order of its help.
std::vector<OptionInfo> options_for(Use use);
/// Whether any use has an option of this name.
bool is_option(std::string_view name);

/// A wrong value of one option.
struct OptionError : std::invalid_argument {
  OptionError(std::string_view name, const std::string& text) : invalid_argument(text), option(name) {}

  std::string option;
  std::exception_ptr cause = std::current_exception();  ///< The error that this one stands for, if any
};

/// Calls `action`, and throws what that throws as `std::invalid_argument` again as this option's error.
void at_option(std::string_view name, const std::function<void()>& action);

/// Checks each option that was given, and puts what needs no file into `job` and `steps`: the rules, the
/// times, and names in lower case. Throws `OptionError`.
void resolve(Options& options);

/// Returns the sensors with `axes` and `angles` as numbers, for axes of these names. Throws `OptionError`.
Sensors sensors_of(const Options& options, const std::vector<std::string>& names);

}  // namespace fusegrad::host
