#pragma once

#include <array>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "fusegrad/rotations.hpp"
#include "host/io/reading.hpp"

namespace fusegrad::host {

/// What a table of results has for a mean: its axes, with a quaternion in the place of a rotation vector if
/// the messages had one, and then the fix if the run has an origin.
class MeanColumns {
 public:
  MeanColumns() = default;
  MeanColumns(const std::vector<std::string>& axes, const Reading& reading, bool has_quaternions);

  /// Empty if they are just the axes.
  [[nodiscard]] const std::vector<std::string>& names() const { return names_; }

  /// The columns of an estimate, with these in the place of its axes.
  [[nodiscard]] std::vector<std::string> among(std::vector<std::string> columns) const;

  /// A number for each of the names, valid until the next call.
  std::span<const double> values_of(std::span<const double> mean, std::span<const double> cov);

 private:
  std::vector<std::string> names_;
  std::ptrdiff_t dim_ = 0;
  std::optional<Orientation> orientation_;
  double angle_unit_ = 1;
  std::optional<LocalFrame> frame_;
  std::array<int, 3> position_{};
  std::vector<double> values_;
};

}  // namespace fusegrad::host
