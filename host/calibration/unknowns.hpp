#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include <Eigen/Core>

#include "host/calibration/learning.hpp"

namespace fusegrad::host {

/// How far each unknown is from its start. For a factor or a density, that is the logarithm of their ratio.
/// For the three angles of a mount or a lever in space, it is the step from one rotation to the other.
///
/// A drift's unknown is the logarithm of its variance, over its sender's variance at the start. The scale's
/// is then that of the white part alone, since the data show those two apart.
using Point = Eigen::VectorXd;

/// The numbers that are learnt.
class Unknowns {
 public:
  /// Some consecutive numbers in a row of an input, which change together.
  struct Unknown {
    std::string input;
    Index sender;
    std::size_t column;
    std::size_t count = 1;

    [[nodiscard]] bool is_logarithm() const {
      return input == "scale" || input == "process_noise" || input.starts_with("drift");
    }
  };

  /// The settings must outlive it.
  Unknowns(const Operation& settings, Learning learning, Tables start);

  /// Other unknowns, under the same settings.
  [[nodiscard]] Unknowns with(Learning learning, Tables start) const {
    return {*settings_, std::move(learning), std::move(start)};
  }
  [[nodiscard]] const Learning& learning() const { return learning_; }
  [[nodiscard]] const Tables& start() const { return start_; }

  [[nodiscard]] Eigen::Index size() const { return std::ssize(all_); }
  [[nodiscard]] const Unknown& operator[](Eigen::Index k) const { return all_[k]; }
  [[nodiscard]] Index senders() const { return static_cast<Index>(firsts_.size() - 1); }

  /// A sender's unknowns start here, and end where the next one's start. Those that all share follow the last
  /// sender's.
  [[nodiscard]] Eigen::Index first_of(Index sender) const { return firsts_[sender]; }

  [[nodiscard]] bool learns(const std::string& input) const;
  [[nodiscard]] bool learns_scale(Index sender) const {
    return find("scale", sender, 0) || find("scale", kAllSenders, 0);
  }
  /// The mean of a sender's unknowns for its scale, or 0 if it has none.
  [[nodiscard]] double log_scale(const Point& point, Index sender) const;
  /// A sender's unknown for its drift, which may be one that all share. That for its drift time follows it.
  [[nodiscard]] std::optional<Eigen::Index> drift_of(Index sender) const { return drifts_[sender]; }
  [[nodiscard]] bool is_angle(const Unknown& unknown) const;
  [[nodiscard]] std::optional<Eigen::Index> find(const std::string& input, Index sender,
                                                 std::size_t column) const;

  [[nodiscard]] bool starts_a_rotation(Eigen::Index k) const {
    return is_angle(all_[k]) && all_[k].column == 3;
  }
  [[nodiscard]] std::optional<Eigen::Index> rotation_of(const std::string& input, Index sender) const {
    return find(input, sender, 3);
  }
  /// At each unknown that starts a rotation, the derivative of its angles by the three unknowns. Empty if
  /// none does.
  [[nodiscard]] std::vector<Eigen::Matrix3d> angle_jacobians(const Point& point) const;

  [[nodiscard]] double start_of(Eigen::Index k) const {
    return start_.at(all_[k].input).values[position_of(all_[k])];
  }

  [[nodiscard]] Tables at(const Point& point) const;

  /// With their errors.
  [[nodiscard]] Tables results(const Point& point, const Eigen::VectorXd& errors) const;

  /// A logarithm stops here, where a likelihood that has no maximum is flat.
  static constexpr double kLargestLogarithm = 60;

 private:
  void add_those_of(Index sender, const std::string& word, const std::vector<Unknown>& kinds);
  void give_errors_of_drift(const Eigen::VectorXd& errors, Index sender, Tables& tables) const;
  [[nodiscard]] Rotation::Numbers angles_at(const Point& point, Eigen::Index k) const;
  [[nodiscard]] std::vector<Unknown> named(const std::string& name) const;
  [[nodiscard]] std::size_t position_of(const Unknown& unknown) const;

  const Operation* settings_;
  Learning learning_;
  Tables start_;
  std::vector<Unknown> all_;
  std::vector<Eigen::Index> firsts_;
  std::vector<std::optional<Eigen::Index>> drifts_;
  std::vector<Eigen::Index> rotations_;  ///< The unknowns that start one
};

}  // namespace fusegrad::host
