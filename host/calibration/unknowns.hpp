#pragma once

#include <cstddef>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include <Eigen/Core>

#include "fusegrad/calibrate.hpp"
#include "host/calibration/sample.hpp"

namespace fusegrad::host {

using Tables = std::map<std::string, CalibratedInput>;

/// How far each unknown is from its start. For a factor or a density, that is the logarithm of their ratio.
/// For the three angles of a mount or a lever in space, it is the step from one rotation to the other.
using Point = Eigen::VectorXd;

/// The numbers that are learnt.
class Unknowns {
 public:
  static constexpr Index kNoSender = -1;

  /// Some consecutive numbers in a row of an input, which change together.
  struct Unknown {
    std::string input;
    Index sender;
    std::size_t column;
    std::size_t count = 1;

    [[nodiscard]] bool is_logarithm() const { return input == "scale" || input == "process_noise"; }
  };

  Unknowns(const Operation& settings, const ArrayViews& inputs, const CalibrationOptions& options,
           const Sample& sample);

  [[nodiscard]] Eigen::Index size() const { return std::ssize(all_); }
  [[nodiscard]] const Unknown& operator[](Eigen::Index k) const { return all_[k]; }
  [[nodiscard]] Index senders() const { return static_cast<Index>(firsts_.size() - 1); }

  /// A sender's unknowns start here, and end where the next one's start. Those of the motion follow the last
  /// sender's.
  [[nodiscard]] Eigen::Index first_of(Index sender) const { return firsts_[sender]; }

  [[nodiscard]] bool learns(const std::string& input) const;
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
  [[nodiscard]] std::vector<Eigen::Matrix3d> slopes_of_angles(const Point& point) const;

  [[nodiscard]] double start_of(Eigen::Index k) const {
    return start_.at(all_[k].input).values[position_of(all_[k])];
  }

  [[nodiscard]] Tables at(const Point& point) const;

  /// With their errors.
  [[nodiscard]] Tables results(const Point& point, const Eigen::VectorXd& errors) const;

  /// A logarithm stops here, where a likelihood that has no maximum is flat.
  static constexpr double kLargestLogarithm = 60;

 private:
  void read_start(const Operation& settings, const ArrayViews& inputs, const Sample& sample, Index senders,
                  const std::set<std::string>& learn);
  [[nodiscard]] Rotation::Numbers angles_at(const Point& point, Eigen::Index k) const;
  [[nodiscard]] std::vector<Unknown> named(const std::string& name, const Operation& settings) const;
  [[nodiscard]] std::size_t position_of(const Unknown& unknown) const;

  Tables start_;
  std::vector<Unknown> all_;
  std::vector<Eigen::Index> firsts_;
  std::vector<Eigen::Index> rotations_;  ///< The unknowns that start one
};

/// How many numbers one row has.
inline std::size_t width_of(const CalibratedInput& table, const std::string& name) {
  return name == "delay" ? 1 : table.shape.back();
}

}  // namespace fusegrad::host
