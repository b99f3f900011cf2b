/// What a calibration is to learn, and where those values start.
#pragma once

#include <cstddef>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "fusegrad/calibrate.hpp"
#include "host/calibration/sample.hpp"

namespace fusegrad::host {

using Tables = std::map<std::string, CalibratedInput>;

/// In the place of a sender, for what is about all of them.
inline constexpr Index kAllSenders = -1;

struct Learning {
  /// A word of `CalibrationOptions::learn`.
  struct Item {
    std::string word;
    Index sender = kAllSenders;
  };

  std::vector<Item> items;
  std::optional<Index> anchor{};
  std::vector<std::string> shared{};  ///< The words for which all the senders have one unknown
  std::size_t tied_densities = 1;     ///< So many of the first densities of the process noise are equal.
  bool keeps_zeros = false;           ///< Whether a density that is given as 0 stays so, and is no mistake

  [[nodiscard]] bool has(std::string_view word) const;
  [[nodiscard]] bool has(std::string_view word, Index sender) const;
  [[nodiscard]] Learning without(std::string_view word) const;
  /// Each once, in order.
  [[nodiscard]] std::vector<std::string> words() const;
};

/// Reads the words, or chooses them if there are none. A scale brings its drift along, and a motion its
/// process noise if that is not given.
Learning learning_of(const Operation& settings, const ArrayViews& inputs, const CalibrationOptions& options,
                     const Sample& sample);

/// The given values, and neutral ones for the rest. A drift that is learnt starts at 0.
Tables start_of(const Operation& settings, const ArrayViews& inputs, const Sample& sample,
                const Learning& learning, std::size_t densities);

/// The names of a track's base axes. An axis that has none gets an empty one.
std::vector<std::string> base_axes(const Operation& settings, const Sample& sample);

/// How many of the first base axes have one process noise: x and y do.
inline std::size_t count_tied(const std::vector<std::string>& axes) {
  return axes.size() > 1 && axes[0] == "x" && axes[1] == "y" ? 2 : 1;
}

/// How many numbers one row has.
inline std::size_t width_of(const CalibratedInput& table, std::string_view name) {
  return name == "delay" || name == "drift" || name == "drift_time" ? 1 : table.shape.back();
}

inline bool belongs_to_the_motion(std::string_view input) {
  return input == "process_noise" || input == "motion_params";
}

}  // namespace fusegrad::host
