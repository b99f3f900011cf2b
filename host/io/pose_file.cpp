/// Where the senders' platforms were, from a table or a ROS export.
#include <algorithm>
#include <cmath>

#include "host/arrays/estimate_view.hpp"
#include "host/io/covariance_columns.hpp"
#include "host/io/estimate_reader.hpp"
#include "host/io/ros_layout.hpp"
#include "host/io/sender_files.hpp"
#include "host/io/sender_table.hpp"

namespace fusegrad::host {
namespace {

std::string_view missing_from_poses(std::span<const std::string> names) {
  const Header header(names);
  if (is_ros_header(names)) return "";
  if (!header.has("time")) return "time";
  return header.has("pose_0") || header.has("pose_x") || (header.has("x") && header.has("yaw")) ? ""
                                                                                                : "pose_0";
}

struct PoseRows {
  Numbering& senders;
  std::vector<Index> sender{};
  std::vector<double> time{};
  EstimateColumns poses{};

  void add_sender(std::string_view id) {
    sender.push_back(id == TargetTable::kAnyObject ? PoseTable::kAnySender : senders.number(id));
  }

  [[nodiscard]] std::shared_ptr<const PoseTable> table(std::size_t size) const {
    return std::make_shared<const PoseTable>(static_cast<int>(size), sender, time, poses.mean, poses.cov);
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

}  // namespace

std::shared_ptr<const PoseTable> read_poses(const Source& source, Numbering& senders, Reading* reading) {
  SenderTable table(source, {missing_from_poses, "a line with the columns sender, time and pose_0", reading});
  PoseRows rows{senders};
  if (auto file = table.release_ros_export()) {
    const Content content{.targets = true, .truth = true, .poses = true};
    return read_ros_poses(*open_ros(std::move(file), content), rows);
  }
  const Header& header = table.header();
  const PoseColumns columns(header, header.has("pose_0") || header.has("pose_x") ? "pose_" : "");
  const Header::Column time = header.require("time");
  const auto sender = header.has("sender") ? header.find("sender") : header.find("object");
  std::vector<double> cov;
  while (table.next()) {
    rows.add_sender(sender ? table.id(*sender) : TargetTable::kAnyObject);
    rows.time.push_back(table.number(time, true));
    for (const Header::Column column : columns.mean) rows.poses.mean.push_back(table.number(column));
    if (columns.cov.empty()) continue;
    fill_covariance(columns.cov, columns.mean.size(), cov,
                    [&](const CovarianceEntry& entry) { return table.number(entry.column); });
    if (!std::ranges::all_of(cov, [](double entry) { return std::isfinite(entry); }))
      table.refuse("the pose's covariance overflows");
    rows.poses.cov.insert(rows.poses.cov.end(), cov.begin(), cov.end());
  }
  if (!sender && reading != nullptr)
    reading->warn(header.located("there is no column sender, so these poses serve every sender"));
  return rows.table(columns.mean.size());
}

}  // namespace fusegrad::host
