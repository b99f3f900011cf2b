/// Finds what is wrong with each sender, by maximum likelihood and with no ground truth. docs/calibration.md
/// has the method.
///
///     const Inputs<> seen{.mean = {means, 2}, .cov = covariances, .group = objects, .sender = senders};
///     const auto found = calibrate(runtime, {}, seen, {.anchor = 0});
///     const auto map = fusion.run(runtime, found.applied_to(seen));
#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "fusegrad/fit.hpp"
#include "fusegrad/runtime.hpp"

namespace fusegrad {

struct CalibrationProgress {
  int round = 0;  ///< From 1. Each fits another choice of rows.
  int evaluations = 0;
  std::size_t rows = 0;  ///< The messages in use
  double cost = 0;       ///< The latest
};

struct CalibrationOptions {
  /// Any of "scale" or "axis-scale", "drift", "bias", "delay", "mount", "lever", "process-noise", and the
  /// models' parameters. "2.bias" is that of sender 2 alone. With none, it learns what the data determine of
  /// the scale, drift, bias, delay and process noise.
  std::vector<std::string> learn{};
  /// A sender whose bias, mount, lever, delay and correction stay as they start.
  std::optional<Index> anchor{};
  /// The standard errors take an evaluation for each unknown, or fewer where senders share no objects. If
  /// they would take more than this, they are approximate.
  std::size_t most_exact_errors = 128;
  /// Is called after each evaluation. What it throws ends the fit.
  std::function<void(const CalibrationProgress&)> progress{};
  /// Targets that move, by their groups, in the place of `target_mean`. Each message needs its `time`.
  std::shared_ptr<const PoseTable> truth{};
};

/// One of an operation's inputs, with a row for each sender unless it belongs to the motion.
struct CalibratedInput {
  std::vector<std::size_t> shape;
  std::vector<double> values;
  /// Standard errors. One is 0 if its value was not learnt, and ∞ if the data cannot determine it. Of the
  /// values that fit about equally well, it is then the one nearest its start.
  std::vector<double> errors{};
};

struct Calibration {
  /// "bias", "scale" and "delay", and whichever the call has of "mount", "lever", "drift", "drift_time",
  /// "correct_params", "process_noise" and "motion_params".
  std::map<std::string, CalibratedInput> inputs;
  std::vector<Status> status;  ///< Why each message was not used, such as `Status::gated`
  bool converged = false;
  bool has_exact_errors = true;
  int evaluations = 0;

  // At the start and at the end, for the messages that were used in the end
  double cost_before = 0;
  double cost = 0;
  /// [N, k]: each message in the common frame, less where all the messages put its object. NaN if it was not
  /// used.
  std::vector<double> residual_before;
  std::vector<double> residual;

  std::vector<std::string> learnt;  ///< The words of `learn` for what it has learnt, for any sender
  std::vector<SenderFit> fits;      ///< How well each sender fits once it is calibrated

  /// The arrays of a call, with these inputs in place of any that it has. It points into this result.
  [[nodiscard]] ArrayViews applied_to(ArrayViews arrays) const;
  [[nodiscard]] Inputs<> applied_to(Inputs<> fields) const;

  // Each of `inputs` by itself. One that the calibration lacks is empty.
  [[nodiscard]] const CalibratedInput& bias() const { return input("bias"); }
  [[nodiscard]] const CalibratedInput& scale() const { return input("scale"); }
  [[nodiscard]] const CalibratedInput& delay() const { return input("delay"); }
  [[nodiscard]] const CalibratedInput& mount() const { return input("mount"); }
  [[nodiscard]] const CalibratedInput& lever() const { return input("lever"); }
  [[nodiscard]] const CalibratedInput& drift() const { return input("drift"); }
  [[nodiscard]] const CalibratedInput& drift_time() const { return input("drift_time"); }
  [[nodiscard]] const CalibratedInput& correct_params() const { return input("correct_params"); }
  [[nodiscard]] const CalibratedInput& process_noise() const { return input("process_noise"); }
  [[nodiscard]] const CalibratedInput& motion_params() const { return input("motion_params"); }
  [[nodiscard]] const CalibratedInput& input(const std::string& name) const;
};

/// `settings` gives the sensors, names, motion, poses and correction, and in `motion` what becomes of
/// outliers. The inputs are in float64, on the host:
///
/// - `mean`, `cov`, `sender` and `group`, and any `time`, `pose` and `pose_cov`;
/// - any starting values, by the names above;
/// - any `target_mean` and `target_cov`, which are one for all or one for each group.
///
/// The fit minimises `disagreement`, or `innovation` under a motion, or `nll` if there are targets. Throws
/// `std::invalid_argument` for arguments that do not fit, and `std::runtime_error` if the objects plainly
/// move and there is no motion.
Calibration calibrate(const Runtime& runtime, const Operation& settings, const ArrayViews& inputs,
                      const CalibrationOptions& options = {});

/// `calibrate` with the inputs by field.
inline Calibration calibrate(const Runtime& runtime, const Operation& settings, const Inputs<>& inputs,
                             const CalibrationOptions& options = {}) {
  return calibrate(runtime, settings, NamedInputs(inputs).arrays(), options);
}

}  // namespace fusegrad
