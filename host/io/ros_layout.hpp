/// The columns that each tool writes for a ROS pose: Odometry, PoseWithCovarianceStamped or PoseStamped.
#pragma once

#include <array>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "fusegrad/messages.hpp"
#include "host/io/covariance_columns.hpp"

namespace fusegrad::host {

/// Whether these are the columns of a ROS pose.
bool is_ros_header(std::span<const std::string> names);

/// The header that goes with this first row of an export that has none, or else nothing.
std::vector<std::string> implied_ros_header(std::span<const std::string> cells);

/// What to tell the user about a file from ROS that cannot be read, from one of its first lines. Otherwise
/// nothing.
std::string_view advice_on_ros_file(std::string_view line);

/// The columns of one topic.
struct RosTopic {
  using Column = Header::Column;

  /// A pose, with a quaternion, or a twist.
  struct Part {
    std::vector<Column> values;  ///< Empty if the export lacks this part
    std::vector<CovarianceEntry> cov;
    std::optional<Column> packed_cov;  ///< In place of `cov`: one cell with all 36 numbers
  };

  /// A time in one column or two.
  struct Stamp {
    Column whole;
    double per_second = 1;
    std::optional<Column> nanoseconds{};
    bool is_of_recording = false;
  };

  std::string name;  ///< Empty unless the tool writes several in one file
  std::optional<Column> seq;
  std::optional<Column> frame;
  std::optional<Column> child_frame;
  std::vector<Stamp> stamps;  ///< The first that is not 0 counts.
  Part pose;
  Part twist;
};

/// Throws `InputError` for a column that is missing.
std::vector<RosTopic> find_ros_topics(const Header& header);

/// A pose's axes, and then their rates.
inline constexpr std::array<std::string_view, 12> kRosAxes{"x",  "y",  "z",  "roll",  "pitch",  "yaw",
                                                           "vx", "vy", "vz", "vroll", "vpitch", "vyaw"};

/// `state` is a pose, and then a twist in the moving frame. The twist becomes the rates of the pose's axes,
/// and the covariance S becomes J S Jᵀ. A rate that depends on an unmeasured axis is unmeasured. If all three
/// angles will be kept, their rates are the angular velocity about the fixed axes.
void turn_twist_into_rates(Estimate& state, bool keeps_orientation);

}  // namespace fusegrad::host
