#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "fusegrad/plan.hpp"
#include "host/calibration/moving_rows.hpp"
#include "host/calibration/unknowns.hpp"

namespace fusegrad::host {

/// What the messages are compared with: the others of their group, their track, or their target.
enum class Evidence : std::uint8_t { disagreement, innovation, targets };

/// What stays the same while the rows in use change.
struct Problem {
  const Runtime& runtime;
  const Operation& settings;
  Evidence evidence;
  ArrayViews targets;
  const PoseTable* truth;  ///< In their place, if they move
  std::function<void(std::size_t rows, double cost)> on_evaluation;
  bool models_drift;  ///< Without a model of drift, every error counts as white.
};

/// The negative log likelihood of some messages, in their senders' own units.
class Likelihood {
 public:
  Likelihood(const Problem& problem, Unknowns unknowns, Sample sample);
  Likelihood(const Likelihood&) = delete;
  Likelihood& operator=(const Likelihood&) = delete;
  ~Likelihood() = default;

  struct Evaluation {
    Point point;
    double cost = 0;  ///< ∞ if some message is set aside there
    Eigen::VectorXd gradient;
    std::size_t dim = 0;  ///< The messages' d in the common frame
    /// The cost's gradients at each message in the common frame, and at its copy of its sender's inputs. That
    /// at a rotation vector has become that at a small rotation.
    Results results;
    // Three of those results, which are read for each message
    const double* cov = nullptr;
    const double* grad_mean = nullptr;
    const double* grad_cov = nullptr;
    std::vector<double> shares{};  ///< Each message's drift, if there are any

    /// The message less where all the messages put its object, and the square of that in its own σ.
    void residual(std::size_t message, double* to) const;
    [[nodiscard]] double squared_residual(std::size_t message) const;

    /// A message's residual in σ of its own spread. It is NaN on axes that nothing else measures. `spread`
    /// is scratch.
    void whitened_residual(std::size_t message, std::span<double> to, Eigen::MatrixXd& spread) const;

    /// The share of the message's variance that does not persist.
    [[nodiscard]] double white_share(std::size_t message) const {
      return shares.empty() ? 1 : 1 - shares[message];
    }

    /// What that square would be on average, if the covariances were right.
    [[nodiscard]] double expected_square(std::size_t message) const;
  };

  /// The result lasts until the next call. `smooth` moves the poses along their tangents.
  const Evaluation& at(const Point& point, bool smooth = false);

  /// For each block, the gradient of the cost if that block's messages measured nothing. `blocks` numbers
  /// each message's, from 0.
  [[nodiscard]] Eigen::MatrixXd gradients_without(const std::vector<Index>& blocks, const Point& point);

  /// Returns the point among the new unknowns. Those that are in both keep their values, and stay held.
  [[nodiscard]] Point change_unknowns(Unknowns others, const Point& point);

  /// Searches leave an unknown where it is once it is held.
  void hold(Eigen::Index k) { is_held_[k] = true; }
  [[nodiscard]] bool holds(Eigen::Index k) const { return is_held_[k]; }
  [[nodiscard]] const std::vector<bool>& held() const { return is_held_; }

  /// For each sender, Σ g gᵀ over its messages, where g is a message's part of the gradient at the sender's
  /// unknowns. It is about their information, if all else were known. Noise is first added to the means, so
  /// that it does not vanish where they agree exactly.
  std::vector<Eigen::MatrixXd> information(const Point& point);

  /// For the doubts, the starts and the sightings' errors.
  Sample& change_sample() {
    has_latest_ = false;
    return sample_;
  }

  struct Screening {
    std::vector<Status> status;
    std::vector<Index> segment;  ///< Empty without a motion
  };

  /// Which messages can be used at this point. With a gate above 0, outliers cannot. With `restarts`, a track
  /// has a new segment where it has lost its object.
  Screening screen(const Point& point, double gate, bool restarts);

  [[nodiscard]] const Sample& sample() const { return sample_; }
  [[nodiscard]] const Unknowns& unknowns() const { return unknowns_; }
  [[nodiscard]] const Problem& problem() const { return problem_; }
  [[nodiscard]] const Operation& operation() const { return plan_.operation(); }
  [[nodiscard]] const StateSpace& space() const { return plan_.space(); }
  [[nodiscard]] Index members_with(std::size_t message) const { return group_sizes_[sample_.group[message]]; }

  /// The engine's inputs at one point, with a row for each message.
  struct Inputs {
    Tables tables;
    ArrayViews arrays;
  };

  /// Returns the inputs at a point, which last until the next call of this, or the next evaluation.
  Inputs inputs_at(const Point& point, bool smooth = false);

  /// Runs `to_common` on some such inputs.
  [[nodiscard]] Results convert(const ArrayViews& arrays) const;

 private:
  [[nodiscard]] std::vector<std::string> wanted_of(const Inputs& inputs) const;
  /// Evaluates the point into `found`, and reuses the memory there.
  void evaluate(const Point& point, const Inputs& inputs, Evaluation& found);
  void run_plan(const Inputs& inputs, Results& results) const;
  [[nodiscard]] double cost_in(const Results& results) const;
  void widen_outliers();
  void finish_gradients(Results& results) const;
  void finish_gradients_of_drifts(const Inputs& inputs, Results& results) const;
  /// Calls `visit(message, first, gradients)` with each message's part of the gradient at its sender's
  /// unknowns, which start at `first`.
  void each_gradient(const Evaluation& found, const auto& visit) const;
  [[nodiscard]] bool has_whole_groups(const std::vector<Index>& blocks) const;
  [[nodiscard]] std::vector<Status> gate_groups(const ArrayViews& arrays, double gate) const;

  const Problem& problem_;
  Unknowns unknowns_;
  Sample sample_;
  MovingRows poses_ = MovingRows::poses(problem_.settings.poses.get(), sample_);
  MovingRows truth_ = MovingRows::targets(problem_.truth, sample_);
  Plan plan_;  ///< From the messages as they were sent to their costs
  std::size_t common_dim_ = plan_.space().common_dim(static_cast<int>(sample_.dim()));
  std::vector<Index> group_sizes_;
  std::vector<Index> numbers_;  ///< Each message counts as a sender of its own.
  std::vector<double> times_;   ///< From the first, so that a delay is not lost in rounding
  std::vector<bool> is_held_ = std::vector<bool>(unknowns_.size());
  std::map<std::string, std::vector<double>> rows_;  ///< Each message's row of each table of the senders
  std::vector<double> noise_;  ///< What `information` adds to the means, before their scales
  Evaluation noisy_;
  Evaluation latest_;
  bool has_latest_ = false;
  bool latest_is_smooth_ = false;
};

}  // namespace fusegrad::host
