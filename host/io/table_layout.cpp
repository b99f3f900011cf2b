#include "host/io/table_layout.hpp"

#include <algorithm>
#include <set>
#include <utility>

#include <fmt/format.h>

#include "fusegrad/arrays.hpp"
#include "host/arrays/forms.hpp"
#include "host/io/refusals.hpp"
#include "host/io/ros_layout.hpp"

namespace fusegrad::host {
namespace {

/// The columns that have a spread.
std::vector<std::string> named_axes(const Header& header) {
  std::vector<std::string> axes;
  for (const std::string& name : header.names()) {
    if (!name.empty() && !is_label(name) && has_spread(header, name)) axes.push_back(name);
  }
  return axes;
}

/// `cov_i_i`, or else `var_i`, or else `std_i`.
std::string_view diagonal_prefix(const Header& header) {
  if (header.find("cov_0_0")) return "cov_";
  if (header.count("var_") > 0) return "var_";
  return header.count("std_") > 0 ? "std_" : "cov_";
}

/// Numbered `cov_i_j` come as both triangles, or one. Beside `var_i`, `std_i` or `corr_i_j` there may be
/// neither. Returns how many there are.
std::size_t require_triangles(const Header& header, std::size_t dim, bool optional) {
  const auto name = [](std::size_t i, std::size_t j) { return fmt::format("cov_{}_{}", i, j); };
  bool upper = false;
  bool lower = false;
  for (std::size_t i = 0; i < dim; ++i) {
    for (std::size_t j = 0; j < i; ++j) {
      lower = lower || header.has(name(i, j));
      upper = upper || header.has(name(j, i));
    }
  }
  if (!lower && !optional) upper = true;
  std::size_t count = 0;
  for (std::size_t at = 0; at < dim * dim; ++at) {
    if (at / dim == at % dim || !(at / dim < at % dim ? upper : lower)) continue;
    static_cast<void>(header.require(name(at / dim, at % dim)));
    ++count;
  }
  return count;
}

void find_numbered(const Header& header, const Content& content, TableLayout& layout) {
  const std::size_t dim = header.count("mean_");
  if (dim > kMaxDim)
    header.refuse(fmt::format("there are {} mean columns, and d is at most {}", dim, kMaxDim));
  std::vector<std::string> numbers;
  for (std::size_t i = 0; i < dim; ++i)
    layout.mean.push_back(header.require("mean_" + numbers.emplace_back(std::to_string(i))));

  const std::string_view prefix = diagonal_prefix(header);
  if (header.count(prefix) == 0) {
    if (content.targets) return;
    header.refuse("the header has no column cov_0_0, var_0 or std_0");
  }
  const bool all_cov = prefix == "cov_";
  const std::size_t cov_count =
      require_triangles(header, dim, !all_cov || header.count("corr_") > 0) + (all_cov ? dim : 0);
  for (const std::string& i : numbers)
    static_cast<void>(
        header.require(all_cov ? fmt::format("cov_{0}_{0}", i) : fmt::format("{}{}", prefix, i)));
  if (header.count("cov_") > cov_count || (!all_cov && header.count(prefix) > dim)) {
    header.refuse(fmt::format(
        "there are more covariance columns than the {0} mean columns need; is mean_{0} missing?", dim));
  }
  layout.cov = find_covariance(header, numbers);
}

/// Targets have the axes that their messages have, whatever else the file holds.
void find_named(const Header& header, const Content& content, TableLayout& layout) {
  if (content.targets && content.names.empty())
    header.refuse("this file names its axes, but the messages do not; name theirs with --names");
  std::vector<std::string> axes =
      content.targets ? in_form_of({header.names().begin(), header.names().end()}, content.names)
                      : named_axes(header);
  if (content.truth) std::erase_if(axes, [&](const std::string& axis) { return !header.has(axis); });
  if (axes.size() > kMaxDim)
    header.refuse(fmt::format("there are {} axes, and d is at most {}", axes.size(), kMaxDim));
  for (const std::string& axis : axes) layout.mean.push_back(header.require(axis));
  if (std::ranges::any_of(axes, [&](const std::string& axis) { return has_spread(header, axis); }))
    layout.cov = find_covariance(header, axes);
  layout.axes = {.names = axes, .source = FileAxes::Source::columns};
}

/// Whether a column is `std_`, `var_`, `cov_` or `corr_` of axes whose spread another column gives.
bool respells_a_spread(std::string_view name, const std::set<std::string, std::less<>>& axes) {
  const std::size_t end = name.find('_');
  const std::string_view stem = name.substr(0, end);
  const std::string_view rest = name.substr(std::min(stem.size() + 1, name.size()));
  if (stem == "std" || stem == "var") return axes.contains(rest);
  for (std::size_t at = rest.find('_'); at != std::string_view::npos; at = rest.find('_', at + 1)) {
    if (axes.contains(rest.substr(0, at)) && axes.contains(rest.substr(at + 1)))
      return stem == "cov" || stem == "corr";
  }
  return false;
}

void find_unread(const Header& header, TableLayout& layout) {
  std::set<Header::Column> read(layout.mean.begin(), layout.mean.end());
  read.insert(layout.pose.mean.begin(), layout.pose.mean.end());
  for (const auto* entries : {&layout.cov, &layout.pose.cov}) {
    for (const CovarianceEntry& entry : *entries) read.insert(entry.column);
  }
  for (const auto& column : layout.labels) {
    if (column) read.insert(*column);
  }
  // A target may have axes that its messages lack.
  std::set<std::string, std::less<>> axes;
  if (layout.axes.source == FileAxes::Source::columns) {
    for (const std::string& axis : named_axes(header)) axes.insert(axis);
  } else {
    for (std::size_t axis = 0; axis < layout.dim() && !layout.cov.empty(); ++axis)
      axes.insert(std::to_string(axis));
  }
  for (Header::Column column = 0; column < header.names().size(); ++column) {
    const std::string& name = header.names()[column];
    // A table of results has a `status`.
    if (!read.contains(column) && !name.empty() && !is_label(name) && name != "status" &&
        !respells_a_spread(name, axes))
      layout.unread.push_back(column);
  }
}

bool has_a_pose(const Header& header) { return header.has("pose_0") || header.has("pose_x"); }

/// A file of poses as the truth about its senders.
void find_true_poses(const Header& header, const Content& content, TableLayout& layout) {
  if (content.names.empty())
    header.refuse("this file has poses, but the results' axes have no names; give --names");
  const PoseColumns columns(header);
  const std::vector<std::string> axes = pose_axes(columns.mean.size());
  layout.mean = columns.mean;
  layout.axes = {.names = columns.is_vector ? in_other_form(axes) : axes,
                 .source = FileAxes::Source::columns};
}

}  // namespace

std::size_t count_known_columns(std::span<const std::string> names) {
  static constexpr std::array kPlaceColumns{"qx",       "qw",        "q_rs_x_[]", "q_rs_w_[]",
                                            "latitude", "longitude", "lat",       "lon"};
  return std::ranges::count_if(names, [](std::string_view name) {
    const auto starts = [&](std::string_view prefix) { return name.starts_with(prefix); };
    return is_indexed(name, "mean_") || std::ranges::any_of(std::array{"cov_", "var_", "std_"}, starts) ||
           is_label(name) || std::ranges::count(kPlaceColumns, name) > 0;
  });
}

std::string_view missing_from_header(std::span<const std::string> names, const Content& content) {
  const Header header(names);
  const auto is_there = [&](const std::string& name) { return header.has(name); };
  const bool has_axes =
      header.has("mean_0") || !named_axes(header).empty() ||
      (content.targets &&
       std::ranges::any_of(in_form_of({names.begin(), names.end()}, content.names), is_there));
  if (has_axes || (content.truth && has_a_pose(header)) || is_ros_header(names)) return "";
  if (header.has("rx") && !header.has("x") && !content.targets)
    return "std_rx, and there is no `std` to stand in";
  if (header.count("mean_") > 0 || !(header.has("x") || header.has("range"))) return "mean_0";
  if (content.targets) return "mean_0, and the messages have no such names as its axes; see --names";
  return header.has("x") ? "mean_0, nor std_x, var_x or cov_x_x, and there is no `std` to stand in"
                         : "mean_0, nor std_range, var_range or cov_range_range";
}

TableLayout::TableLayout(const Header& header, const Content& content) {
  const auto label = [&](Key key) -> std::optional<Column>& { return labels[static_cast<std::size_t>(key)]; };
  for (const Key key : {Key::sender, Key::object}) label(key) = header.find(name_of(key));

  if (content.truth && !header.has("object") && has_a_pose(header)) {
    find_true_poses(header, content, *this);
    label(Key::object) = std::exchange(label(Key::sender), {});
  } else {
    (header.has("mean_0") ? find_numbered : find_named)(header, content, *this);
  }

  if (const std::string scene = column_name(content.scene); !scene.empty())
    label(Key::scene) = content.targets ? header.find(scene) : header.require(scene);
  if (!content.targets || content.truth || content.may_move) {
    label(Key::epoch) = header.find("epoch");
    label(Key::counter) = header.find("counter");
    // Beside a counter, two columns of times are no fault until one is needed.
    if (!label(Key::counter) || std::ranges::count(header.names(), "time") == 1)
      label(Key::time) = header.find("time");
  }
  if (!content.targets) pose = PoseColumns(header);
  find_unread(header, *this);
  check_unread_columns(header, content, *this);
}

}  // namespace fusegrad::host
