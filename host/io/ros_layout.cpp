#include "host/io/ros_layout.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include <fmt/format.h>

#include "host/wire/digits.hpp"

namespace fusegrad::host {
namespace {

constexpr std::size_t kRosDim = 6;

/// How a tool spells the field pose.pose.position.x, and its like.
struct RosTool {
  std::string_view start;  ///< The prefix of every field. PlotJuggler has the topic there.
  char dot;
  std::string_view recorded;  ///< The column with the time of recording
  double per_second;          ///< Ticks in a second, for that column and for a stamp in one column
};

constexpr std::array kRosTools{
    RosTool{"field.", '.', "%time", 1e9},  // rostopic echo -p
    RosTool{".", '.', "time", 1},          // rosbag_to_csv
    RosTool{"", '.', "time", 1},           // bagpy
    RosTool{"", '/', "__time", 1},         // PlotJuggler
};

/// How rostopic and PlotJuggler's versions spell a matrix's entry (i, j), which is number k.
constexpr std::array kRosEntries{"{0}{1}", "{0}/[{2};{3}]", "{0}[{1}]", "{0}.{1}", "{0}_{1}"};

/// Where a message's header starts in the rows of the tools that write no header line, and its fields.
struct Headless {
  std::string_view fields;
  std::size_t first_integer;
  std::size_t frame;
};

constexpr std::array kHeadless{
    Headless{"header.stamp.sec header.stamp.nanosec header.frame_id", 0, 2},  // ros2 topic echo --csv
    Headless{"time header.seq header.stamp.secs header.stamp.nsecs header.frame_id", 1,
             4},  // rosbag_to_csv -n
};

constexpr std::string_view kReadTheBag = "this is a ROS bag; turn it into tables with fusegrad-bag";

/// The columns of one topic, by their fields' own names.
class RosFields {
 public:
  RosFields(const Header& header, const RosTool& tool, std::string start)
      : header_(header), tool_(tool), start_(std::move(start)) {}

  [[nodiscard]] RosTopic topic() const {
    RosTopic topic{.name = tool_.dot == '/' && !start_.empty() ? start_.substr(0, start_.size() - 1) : "",
                   .seq = find("header.seq"),
                   .frame = find("header.frame_id"),
                   .child_frame = find("child_frame_id"),
                   .stamps = stamps(),
                   .pose = part("pose", {"position.x", "position.y", "position.z", "orientation.x",
                                         "orientation.y", "orientation.z", "orientation.w"}),
                   .twist = {}};
    if (find("twist.twist.linear.x") || find("twist.linear.x"))
      topic.twist =
          part("twist", {"linear.x", "linear.y", "linear.z", "angular.x", "angular.y", "angular.z"});
    return topic;
  }

 private:
  [[nodiscard]] std::string spelt(std::string field) const {
    std::ranges::replace(field, '.', tool_.dot);
    return start_ + field;
  }

  [[nodiscard]] std::optional<Header::Column> find(const std::string& field) const {
    // PlotJuggler 3.8 to 3.17 have /header/header/stamp, and so on.
    const auto found = header_.find(spelt(field));
    return found || !field.starts_with("header.") ? found : header_.find(spelt("header." + field));
  }

  [[nodiscard]] std::vector<RosTopic::Stamp> stamps() const {
    std::vector<RosTopic::Stamp> found;
    const auto own = header_.find("time");
    if (own && tool_.recorded != "time") found.push_back({*own});
    if (const auto stamp = find("header.stamp")) found.push_back({*stamp, tool_.per_second});
    for (const auto& [whole, rest] : {std::pair{"header.stamp.sec", "header.stamp.nanosec"},
                                      {"header.stamp.secs", "header.stamp.nsecs"},
                                      {"header.stamp.sec", "header.stamp.nsec"}}) {
      if (const auto seconds = find(whole); seconds && find(rest)) found.push_back({*seconds, 1, find(rest)});
    }
    if (const auto recorded = header_.find(tool_.recorded))
      found.push_back({*recorded, tool_.per_second, {}, true});
    return found;
  }

  [[nodiscard]] RosTopic::Part part(const std::string& name, const std::vector<std::string>& fields) const {
    // A message with no covariance has one level fewer, and so has any message in an older PlotJuggler.
    const std::string nested = name + '.' + name + '.';
    const std::string path = find(nested + fields.front()) ? nested : name + '.';
    RosTopic::Part part{.values = {}, .cov = {}, .packed_cov = find(name + ".covariance")};
    for (const std::string& field : fields) part.values.push_back(header_.require(spelt(path + field)));
    for (const char* pattern : kRosEntries) {
      const auto entry = [&, stem = spelt(name + ".covariance")](std::size_t i, std::size_t j) {
        return fmt::format(fmt::runtime(pattern), stem, i * kRosDim + j, i, j);
      };
      if (!header_.has(entry(0, 0)) || !part.cov.empty()) continue;
      const bool is_triangle = !header_.has(entry(1, 0)) && entry(0, 0).ends_with(";0]");
      for (std::size_t i = 0; i < kRosDim; ++i) {
        for (std::size_t j = is_triangle ? i : 0; j < kRosDim; ++j)
          part.cov.push_back({header_.require(entry(i, j)), i, j, CovarianceEntry::Form::plain, is_triangle});
      }
    }
    return part;
  }

  const Header& header_;
  const RosTool& tool_;
  std::string start_;
};

/// The tool, and what stands before the fields, if this is the column of a pose's x.
std::optional<std::pair<const RosTool*, std::string>> start_of_pose(std::string_view name) {
  for (const RosTool& tool : kRosTools) {
    for (std::string field : {"pose.pose.position.x", "pose.position.x"}) {
      std::ranges::replace(field, '.', tool.dot);
      if (!name.ends_with(field)) continue;
      const std::string_view start = name.substr(0, name.size() - field.size());
      if (start == tool.start || (tool.dot == '/' && start.ends_with('/')))
        return std::pair(&tool, std::string(start));
    }
  }
  return std::nullopt;
}

void append_fields(std::vector<std::string>& names, std::string_view start, std::string_view words) {
  for (std::size_t at = 0; at <= words.size();) {
    const std::size_t end = std::min(words.find(' ', at), words.size());
    names.push_back(fmt::format("{}{}", start, words.substr(at, end - at)));
    at = end + 1;
  }
}

void append_entries(std::vector<std::string>& names, std::string_view part) {
  for (std::size_t k = 0; k < kRosDim * kRosDim; ++k)
    names.push_back(fmt::format("{}.covariance{}", part, k));
}

}  // namespace

bool is_ros_header(std::span<const std::string> names) {
  return std::ranges::count(names, "mean_0") == 0 &&
         std::ranges::any_of(names, [](const std::string& name) { return start_of_pose(name).has_value(); });
}

std::vector<std::string> implied_ros_header(std::span<const std::string> cells) {
  for (const Headless& tool : kHeadless) {
    for (const std::string_view type : {"PoseStamped", "PoseWithCovarianceStamped", "Odometry"}) {
      const bool is_odometry = type == "Odometry";
      std::vector<std::string> names;
      append_fields(names, "", tool.fields);
      if (is_odometry) names.emplace_back("child_frame_id");
      append_fields(names, "pose.pose.position.", "x y z");
      append_fields(names, "pose.pose.orientation.", "x y z w");
      if (type != "PoseStamped") append_entries(names, "pose");
      if (is_odometry) {
        append_fields(names, "twist.twist.", "linear.x linear.y linear.z angular.x angular.y angular.z");
        append_entries(names, "twist");
      }
      if (cells.size() != names.size() || wire::parse_number(cells[tool.frame])) continue;
      const auto is_integer = [](const std::string& cell) { return wire::parse_count(cell).has_value(); };
      if (std::ranges::all_of(cells.subspan(tool.first_integer, tool.frame - tool.first_integer), is_integer))
        return names;
    }
  }
  return {};
}

std::string_view advice_on_ros_file(std::string_view line) {
  constexpr std::array kBagStarts{"#ROSBAG V", "\x89MCAP", "rosbag2_bagfile_information:"};
  if (std::ranges::any_of(kBagStarts, [&](const char* start) { return line.starts_with(start); }))
    return kReadTheBag;
  if (line.starts_with("SQLite format 3"))
    return "this is an SQLite database; if it is a ROS 2 bag, turn it into tables with fusegrad-bag";
  if (line.starts_with("  stamp:")) {
    return "this is the YAML that ros2 topic echo and rostopic echo print; export it with ros2 topic echo "
           "--csv, or rostopic echo -p";
  }
  const auto has = [&](std::string_view text) { return line.find(text) != std::string_view::npos; };
  if (has("position_covariance") && has("latitude")) {
    return "this is a ROS NavSatFix export, in degrees; read its bag with fusegrad-bag, which gives east, "
           "north "
           "and up";
  }
  if (has("pose.x") && has("orientation.w"))
    return "this is bagpy's odometry_data, which has no covariance; export it with message_by_topic";
  if (has("header.stamp") || has("header.seq") || has("header/stamp")) {
    return "this is a ROS export with no pose; export an Odometry or a PoseWithCovarianceStamped topic, or "
           "name its columns with --rename";
  }
  return {};
}

std::vector<RosTopic> find_ros_topics(const Header& header) {
  std::vector<RosTopic> topics;
  for (const std::string& name : header.names()) {
    auto found = start_of_pose(name);
    if (!found) continue;
    auto& [tool, start] = *found;
    // In /pose/pose/position/x, the first "pose" is the topic unless the header is beside it.
    const auto has_header = [&](const std::string& topic) {
      return std::ranges::any_of(
          header.names(), [&](const std::string& other) { return other.starts_with(topic + "header/"); });
    };
    if (tool->dot == '/' && !has_header(start) && has_header(start + "pose/")) start += "pose/";
    topics.push_back(RosFields(header, *tool, start).topic());
  }
  return topics;
}

}  // namespace fusegrad::host
