/// What a file plainly means, and the run cannot use, stops the run. Each error names the column and the
/// option that helps. docs/files.md lists the rules. Columns that mean nothing to fusegrad are passed over.
#pragma once

#include <cmath>
#include <cstddef>
#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

#include "host/io/table_layout.hpp"

namespace fusegrad::host {

/// Stops at an axis that has a meaning but no spread, and at an unread column that looks like a spread.
void check_unread_columns(const Header& header, const Content& content, const TableLayout& layout);

[[noreturn]] void refuse_pose_without_names(Place place);

/// For a file of senders that matches nobody. The two ids are examples.
[[noreturn]] void refuse_unheard_senders(std::string_view file, std::string_view listed,
                                         std::string_view heard);

/// Whether a heading has "time", "stamp" or "date" in it.
bool looks_like_a_time(std::string_view heading);
[[noreturn]] void refuse_unread_time(Place place, std::string_view heading);

/// Whether an angle is beyond ±2π, and so probably not in radians. 6.29 is 2π rounded up.
inline bool looks_like_degrees(double angle) { return std::abs(angle) > 6.29 && !std::isinf(angle); }
[[noreturn]] void refuse_angle(Place place, std::string_view name, double angle);

/// Whether a time is after the year 5000, and so probably not in seconds.
inline bool looks_finer_than_seconds(double time) { return time > 1e11; }
[[noreturn]] void refuse_time(Place place, double time);

/// Finds an unread column that holds the ids which a file seems to lack. It shows in two rows that the run
/// cannot tell apart, and in which that column has different texts. Its memory is bounded.
class HiddenIds {
 public:
  /// `key` has all that tells this row from others, and `lacking` is "sender", "object" or both.
  void check(Place place, std::string key, std::span<const UnreadCell> cells, std::span<const Key> lacking);

 private:
  using Rows = std::unordered_map<std::string, std::map<std::string, std::string, std::less<>>>;

  Rows early_;   ///< The first rows stay, for a file that is sorted by the hidden id.
  Rows recent_;  ///< This starts over when it is full.
};

/// Finds ROS poses that are in different frames, or of different robots, and that would be taken as alike.
class RosFrames {
 public:
  /// With mounts or poses, each file may have a frame of its own.
  void expect_transforms() { has_transforms_ = true; }
  /// For a job in which no two poses meet.
  void ignore() { is_ignored_ = true; }

  /// `object` is empty if any two poses may meet. `topic` tells apart the senders of one file.
  void check_frame(Place place, std::string_view topic, std::string_view object, std::string_view frame);

  /// For a message that is taken to be about the one robot, since its file has no second child frame.
  void check_child(Place place, std::string_view child);

 private:
  struct Seen {
    std::string frame;
    std::string file;
  };

  bool has_transforms_ = false;
  bool is_ignored_ = false;
  std::map<std::string, Seen, std::less<>> frames_;
  Seen child_;
};

/// Returns the first row that has the time of the row before it, and a value far from that row's. That is how
/// two things under one id look. `times` are sorted, and `distance` takes two rows.
std::optional<std::size_t> first_clash(std::span<const double> times,
                                       const std::function<double(std::size_t, std::size_t)>& distance);

}  // namespace fusegrad::host
