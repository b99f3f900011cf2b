#pragma once

#include <optional>
#include <span>
#include <vector>

#include "fusegrad/arrays.hpp"
#include "fusegrad/state_space.hpp"

namespace fusegrad {

/// Returns the longest gap between these sorted times that may be interpolated across: ten times the median
/// one. A longer gap is a hole, in which anything may have happened.
double longest_usual_gap(std::span<const double> times);

/// Where each sender's platform was at some times. A pose is (x, y, yaw) or (x, y, z, roll, pitch, yaw).
class PoseTable {
 public:
  /// The rows with this number serve every sender that has none of its own.
  static constexpr Index kAnySender = -1;

  /// `pose` is [M, size], and `cov` is [M, size, size] or empty. The rows may come in any order. Throws
  /// `std::invalid_argument` for sizes that do not fit, or a number that is not finite. `max_gap` is in
  /// seconds, and by default is each sender's `longest_usual_gap`.
  PoseTable(int size, std::span<const Index> sender, std::span<const double> time,
            std::span<const double> pose, std::span<const double> cov = {},
            std::optional<double> max_gap = {});

  /// A table of rows on any `size` axes, such as the true states of some objects.
  PoseTable(const StateSpace& space, int size, std::span<const Index> sender, std::span<const double> time,
            std::span<const double> pose, std::span<const double> cov = {},
            std::optional<double> max_gap = {});

  [[nodiscard]] const std::optional<Orientation>& orientation() const { return orientation_; }
  [[nodiscard]] int size() const { return size_; }
  [[nodiscard]] bool has_cov() const { return has_cov_; }

  /// A pose and, if the table has them, its covariance after it; and how fast each of those numbers changes.
  struct Sample {
    std::vector<double> values;
    std::vector<double> rates;
  };

  /// Between two rows, positions and covariances go in a straight line, and angles by the shortest rotation.
  /// There is none outside the sender's times, nor in a gap of over `max_gap` whose two ends differ.
  [[nodiscard]] std::optional<Sample> at(Index sender, double time) const;

  /// The arguments that make a table of poses again.
  struct Given {
    int size = 0;
    std::vector<Index> sender{};
    std::vector<double> time{};
    std::vector<double> pose{};
    std::vector<double> cov{};
    std::optional<double> max_gap{};
  };

  [[nodiscard]] Given given() const;

 private:
  struct Row {
    Index sender;
    double time;
    std::size_t start;  ///< In `values_`
    bool follows_hole = false;
  };

  void turn(const double* from, const double* to, double elapsed, double duration, Sample& sample) const;

  int size_;
  std::vector<int> angles_;
  std::optional<Orientation> orientation_;
  bool has_cov_;
  std::optional<double> max_gap_;
  std::vector<Row> rows_;
  std::vector<double> values_;
};

}  // namespace fusegrad
