/// The work of filtering tracks, as a back end is handed it.
#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/jobs.hpp"

namespace fusegrad::kernels {

/// A run of outliers may be spread over so many more messages that measure no position.
inline constexpr Index kMostPassedOver = 1024;

/// The real arrays of a track, or a loss's gradients with respect to them. Any may be null.
struct TrackArrays {
  Operand mean{};
  Operand cov{};
  Operand time{};
  Operand process_noise{};  ///< For each group
  Operand prior_mean{};     ///< For each group
  Operand prior_cov{};
  Operand prior_time{};  ///< With it, the prior is the state before the first message, and serves no start.
  Operand transition{};
  Operand noise{};
  Operand matrix{};
  Operand motion_params{};  ///< For each group
  Operand frame{};
  Operand arm{};
  Operand drift{};
  Operand drift_time{};
  Operand state_mean{};
  Operand state_cov{};
  Operand cost{};
  Operand innovation{};
  Operand doubt{};
};

/// The χ² quantiles against which a message's NIS is judged.
template <class Number>
struct Quantiles {
  Number far;      ///< At 0.95
  Number outlier;  ///< At 0.999, or at the gate's probability
};

/// What the filter does with an outlier.
enum class Outlier : std::uint8_t { kept, softened, gated };

/// How the search for a nonlinear track's start varies an axis of the state that the first message lacks.
enum class Guess : std::uint8_t { given, speed, angle, either_side, x, y, z };

/// What ops/motion/drift.hpp needs of each message.
enum class DriftCoefficient : std::uint8_t { slot, loss, gain, white, count };

struct DriftRows {
  int slots = 0;  ///< The engine starts with the number of senders, and keeps those that a track needs.
  double* coefficients = nullptr;  ///< Null if no sender drifts
  double* gradients = nullptr;

  static constexpr double& coefficient(double* array, std::size_t row, DriftCoefficient which) {
    return array[row * static_cast<std::size_t>(DriftCoefficient::count) + static_cast<std::size_t>(which)];
  }
};

/// Filters each group's messages, and perhaps smooths them and pulls a loss back. Every array is in float64.
struct ScanJob {
  Sizes sizes;  ///< A message has d axes, and the state k.
  Groups groups;
  TrackArrays values;
  TrackArrays gradients;
  Status* status;
  Index* segment = nullptr;
  const Index* sender = nullptr;  ///< For a drift. Null if there is one sender.

  Motion motion;
  Models models{};
  DriftRows drift{};
  /// [d]: whether a message must measure this axis to start a track. Null if tracks start from their prior.
  const std::uint8_t* starts_with = nullptr;
  const std::uint8_t* is_angle = nullptr;  ///< [d]
  /// A bit for each of a message's axes that can tell where the object is. It is 0 if all can, or none.
  std::uint32_t position_axes = 0;
  Outlier outliers = Outlier::kept;
  const Quantiles<double>* quantiles = nullptr;  ///< [d + 1], by the number of measured axes
  const double* zeros;                           ///< [k]
  const double* initial_mean = zeros;            ///< [k]: for the axes that the first message lacks
  double initial_variance = kInfinity<double>;
  const Guess* guesses = nullptr;  ///< [k], or null unless a track starts with an `Opening`
  double least_pivot = 0;          ///< For `Resolution`
  double restart_after = kInfinity<double>;
  const FrameAxes* message_axes = nullptr;  ///< These two are null unless it `turns` or has arms.
  const FrameAxes* state_axes = nullptr;
  bool turns = false;  ///< Whether the messages and the state have a rotation vector
  /// Whether it has a constant velocity, no prior, and the positions as its messages
  bool measures_positions = false;
  bool smooths = false;
  bool pulls_back;

  /// The state's axes, with those of the drifts.
  [[nodiscard]] constexpr int whole_dim() const { return sizes.k() + drift.slots * sizes.d(); }
};

}  // namespace fusegrad::kernels
