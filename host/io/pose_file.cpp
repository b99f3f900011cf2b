/// Where the senders' platforms were, from a table or a ROS export.
#include <algorithm>
#include <cmath>

#include "host/arrays/array_rows.hpp"
#include "host/arrays/degrees.hpp"
#include "host/arrays/estimate_view.hpp"
#include "host/io/covariance_columns.hpp"
#include "host/io/estimate_reader.hpp"
#include "host/io/input_error.hpp"
#include "host/io/refusals.hpp"
#include "host/io/ros_layout.hpp"
#include "host/io/sender_files.hpp"
#include "host/io/sender_table.hpp"

namespace fusegrad::host {
namespace {

std::string_view missing_from_poses(std::span<const std::string> names) {
  const Header header(names);
  if (is_ros_header(names)) return "";
  if (!header.has("time")) return "time";
  return header.has("pose_0") || header.has("pose_x") ||
                 (header.has("x") && (header.has("yaw") || header.has("rz")))
             ? ""
             : "pose_0";
}

struct PoseRows {
  Numbering& senders;
  std::optional<double> max_gap;
  std::vector<Index> sender{};
  std::vector<double> time{};
  EstimateColumns poses{};

  void add_sender(std::string_view id) {
    sender.push_back(id == TargetTable::kAnyObject ? PoseTable::kAnySender : senders.number(id));
  }

  [[nodiscard]] std::shared_ptr<const PoseTable> table(std::size_t size) const {
    return std::make_shared<const PoseTable>(static_cast<int>(size), sender, time, poses.mean, poses.cov,
                                             max_gap);
  }

  /// Returns a row whose position is far from another of the same time.
  [[nodiscard]] std::optional<std::size_t> find_clash(std::size_t size) const {
    std::vector<Index> order = counting(time.size());
    std::ranges::stable_sort(order, {}, [&](Index row) { return time[row]; });
    const auto clash = first_clash(picked(time, 1, order), [&](std::size_t a, std::size_t b) {
      const auto apart = [&](int axis) {
        return poses.mean[order[a] * size + axis] - poses.mean[order[b] * size + axis];
      };
      return std::hypot(apart(0), apart(1));
    });
    return clash ? std::optional<std::size_t>(order[*clash]) : std::nullopt;
  }
};

/// Each child frame is a sender. The covariance is left out, since that of odometry grows without bound and
/// is common to all the messages. Poses that are all level become planar ones, which planar messages can
/// take.
std::shared_ptr<const PoseTable> read_ros_poses(EstimateReader& reader, PoseRows rows) {
  reader.require_each_row([&] {
    const std::string_view object = reader.id(Key::object);
    const std::string_view child = object == kOnlyObject ? TargetTable::kAnyObject : object;
    rows.add_sender(reader.text(Key::sender) ? reader.id(Key::sender) : child);
    rows.time.push_back(reader.time());
    const std::vector<double>& pose = reader.estimate().mean;
    if (!std::ranges::all_of(pose, [](double value) { return std::isfinite(value); }))
      throw MalformedRow("the pose is not finite");
    rows.poses.mean.insert(rows.poses.mean.end(), pose.begin(), pose.end());
  });
  std::vector<double> planar;
  for (std::span<const double> rest = rows.poses.mean; !rest.empty(); rest = rest.subspan(6)) {
    if (rest[2] != 0 || rest[3] != 0 || rest[4] != 0) return rows.table(6);
    planar.insert(planar.end(), {rest[0], rest[1], rest[5]});
  }
  rows.poses.mean = planar;
  return rows.table(3);
}

/// Appends the current row's time and pose, in seconds and radians.
void read_pose_row(SenderTable& table, const PoseColumns& columns, const Reading& reading, PoseRows& rows) {
  const std::size_t size = columns.mean.size();
  rows.time.push_back(table.time(table.header().require("time"), reading));
  Estimate pose;
  for (const Header::Column column : columns.mean) pose.mean.push_back(table.number(column));
  if (!columns.cov.empty())
    fill_covariance(columns.cov, size, pose.cov,
                    [&](const CovarianceEntry& entry) { return table.number(entry.column); });
  if (!std::ranges::all_of(pose.cov, [](double entry) { return std::isfinite(entry); }))
    table.refuse("the pose's covariance overflows");
  columns.give_angles(pose, reading.options().degrees);
  const std::vector<int> angles = pose_angles(size);
  for (const int axis : angles) {
    if (!reading.options().states_angles() && looks_like_degrees(pose.mean[axis]))
      refuse_angle({table.name(), table.line()}, table.header().names()[columns.mean[axis]], pose.mean[axis]);
  }
  if (reading.options().degrees) scale_axes(pose.mean, pose.cov, size, angles, kDegree);
  rows.poses.append(view_of(pose));
}

}  // namespace

std::shared_ptr<const PoseTable> read_poses(const Source& source, Numbering& senders, Reading& reading) {
  SenderTable table(source, {missing_from_poses, "a line with the columns sender, time and pose_0", &reading,
                             TableUse::senders, pose_axes(6)});
  PoseRows rows{senders, reading.options().max_gap};
  if (auto file = table.release_ros_export()) {
    const Content content{.targets = true, .truth = true, .poses = true};
    return read_ros_poses(*open_ros(std::move(file), content), rows);
  }
  const Header& header = table.header();
  const PoseColumns columns(header, header.has("pose_0") || header.has("pose_x") ? "pose_" : "");
  const auto sender = header.has("sender") ? header.find("sender") : header.find("object");
  HiddenIds hidden_ids;
  std::vector<UnreadCell> cells;
  std::vector<std::size_t> lines;
  while (table.next()) {
    rows.add_sender(sender ? table.id(*sender) : TargetTable::kAnyObject);
    read_pose_row(table, columns, reading, rows);
    if (sender) continue;
    lines.push_back(table.line());
    cells.clear();
    for (Header::Column column = 0; column < header.names().size(); ++column) {
      const std::string& name = header.names()[column];
      if (!name.empty() && name != "time" && !table.text(column).empty())
        cells.push_back({name, table.text(column)});
    }
    if (!cells.empty())
      hidden_ids.check({source.name, table.line()}, fmt::to_string(rows.time.back()), cells,
                       std::array{Key::sender});
  }
  if (const auto row = sender ? std::nullopt : rows.find_clash(columns.mean.size())) {
    throw InputError(
        source.name, lines[*row],
        "there is no sender, and another row has a distant pose at the same time; if a column tells "
        "platforms apart, add `rename` COLUMN=sender");
  }
  return rows.table(columns.mean.size());
}

}  // namespace fusegrad::host
