#include "host/io/table_layout.hpp"

#include <algorithm>
#include <map>

#include "fusegrad/arrays.hpp"
#include "host/io/csv_reader.hpp"
#include "host/io/input_error.hpp"

namespace fusegrad::host {
namespace {

using Column = TableLayout::Column;
using Entry = TableLayout::Entry;

// What `rostopic echo -p` writes for PoseWithCovarianceStamped and Odometry.
constexpr std::string_view kRosField = "field.";
constexpr std::size_t kRosDim = 6;

/// As `mean_3` and `cov_0_1` are.
bool is_indexed(std::string_view name, std::string_view prefix) {
  return name.starts_with(prefix) && name.size() > prefix.size() &&
         name.find_first_not_of("0123456789_", prefix.size()) == std::string_view::npos;
}

class Header {
 public:
  explicit Header(const CsvReader& file) : file_(file) {
    for (const std::string& name : file.header()) columns_.emplace(name, columns_.size());
  }

  [[nodiscard]] std::optional<Column> find(std::string_view name) const {
    const auto [first, last] = columns_.equal_range(name);
    if (first == last) return std::nullopt;
    if (std::next(first) != last) refuse(fmt::format("the header has the column {} twice", name));
    return first->second;
  }

  [[nodiscard]] Column require(std::string_view name) const {
    if (const auto column = find(name)) return *column;
    refuse(fmt::format("the header has no column {}", name));
  }

  /// The columns named by `prefix` and indices.
  [[nodiscard]] std::size_t count(std::string_view prefix) const {
    return std::ranges::count_if(file_.header(), [&](const auto& name) { return is_indexed(name, prefix); });
  }

  /// As `sigma_0` does, which would otherwise be passed over like any unknown column.
  [[nodiscard]] bool hints_at_a_covariance() const {
    return std::ranges::any_of(file_.header(), [](std::string_view name) {
      constexpr std::array kStems{"cov", "covariance", "var", "variance", "std", "sigma"};
      return std::ranges::count(kStems, name.substr(0, name.find_last_not_of("0123456789_") + 1)) > 0;
    });
  }

  [[noreturn]] void refuse(std::string_view cause) const {
    throw InputError(file_.name(), file_.line(), cause);
  }

 private:
  const CsvReader& file_;
  std::multimap<std::string_view, Column> columns_;
};

std::string cov_name(std::size_t i, std::size_t j) { return fmt::format("cov_{}_{}", i, j); }

std::vector<Column> find_mean(const Header& header) {
  const std::size_t dim = header.count("mean_");
  if (dim > kMaxDim)
    header.refuse(fmt::format("there are {} mean columns, and d is at most {}", dim, kMaxDim));
  std::vector<Column> mean(dim);
  for (std::size_t i = 0; i < dim; ++i) mean[i] = header.require(fmt::format("mean_{}", i));
  return mean;
}

/// `cov_i_i`, or else `var_i`, or else `std_i`.
std::string_view diagonal_prefix(const Header& header) {
  if (header.find("cov_0_0")) return "cov_";
  if (header.count("var_") > 0) return "var_";
  return header.count("std_") > 0 ? "std_" : "cov_";
}

/// Both triangles, or one. Beside `var_i` or `std_i` there may be neither.
std::vector<Entry> find_off_diagonal(const Header& header, std::size_t dim, bool optional) {
  bool upper = false;
  bool lower = false;
  for (std::size_t i = 0; i < dim; ++i) {
    for (std::size_t j = 0; j < i; ++j) {
      lower = lower || header.find(cov_name(i, j));
      upper = upper || header.find(cov_name(j, i));
    }
  }
  if (!lower && !optional) upper = true;
  const auto form = upper && lower ? Entry::Form::plain : Entry::Form::mirrored;
  std::vector<Entry> entries;
  for (std::size_t i = 0; i < dim; ++i) {
    for (std::size_t j = 0; j < dim; ++j) {
      if ((upper && i < j) || (lower && i > j))
        entries.push_back({header.require(cov_name(i, j)), i, j, form});
    }
  }
  return entries;
}

std::vector<Entry> find_cov(const Header& header, std::size_t dim, Content content) {
  const std::string_view prefix = diagonal_prefix(header);
  if (header.count(prefix) == 0) {
    if (content == Content::targets && !header.hints_at_a_covariance()) return {};
    header.refuse("the header has no column cov_0_0, var_0 or std_0");
  }
  const bool all_cov = prefix == "cov_";
  std::vector<Entry> entries = find_off_diagonal(header, dim, !all_cov);
  const std::size_t cov_count = entries.size() + (all_cov ? dim : 0);
  for (std::size_t i = 0; i < dim; ++i) {
    entries.push_back({header.require(all_cov ? cov_name(i, i) : fmt::format("{}{}", prefix, i)), i, i,
                       prefix == "std_" ? Entry::Form::deviation : Entry::Form::plain});
  }
  if (header.count("cov_") > cov_count || (!all_cov && header.count(prefix) > dim)) {
    header.refuse(fmt::format(
        "there are more covariance columns than the {0} mean columns need; is mean_{0} missing?", dim));
  }
  std::ranges::sort(entries, {}, &Entry::column);  // So that a row's first fault is the one that is named
  return entries;
}

void find_ros_pose(const Header& header, TableLayout& layout) {
  for (const char axis : {'x', 'y', 'z'})
    layout.mean.push_back(header.require(fmt::format("field.pose.pose.position.{}", axis)));
  const auto part = [&](char name) {
    return header.require(fmt::format("field.pose.pose.orientation.{}", name));
  };
  layout.quaternion = {part('x'), part('y'), part('z'), part('w')};
  for (std::size_t k = 0; k < kRosDim * kRosDim; ++k)
    layout.cov.push_back(
        {header.require(fmt::format("field.pose.covariance{}", k)), k / kRosDim, k % kRosDim});
}

}  // namespace

std::size_t count_known_columns(std::span<const std::string> names) {
  return std::ranges::count_if(names, [](std::string_view name) {
    const auto indexes = [&](std::string_view prefix) { return is_indexed(name, prefix); };
    return std::ranges::any_of(std::array{"mean_", "cov_", "var_", "std_"}, indexes) || name == "sender" ||
           name == "object" || name == "counter" || name == "time";
  });
}

std::string_view missing_from_header(std::span<const std::string> names) {
  const auto has = [&](std::string_view name) { return std::ranges::find(names, name) != names.end(); };
  if (has("mean_0")) return has("object") || has("sender") ? "" : "object";
  const auto is_ros = [](std::string_view name) { return name.starts_with(kRosField); };
  return std::ranges::count_if(names, is_ros) >= 2 ? "" : "mean_0";
}

TableLayout::TableLayout(const CsvReader& file, Content content) {
  const Header header(file);
  const auto label = [&](Key key) -> std::optional<Column>& { return labels[static_cast<std::size_t>(key)]; };
  for (const Key key : {Key::sender, Key::object}) label(key) = header.find(name_of(key));

  mean = find_mean(header);
  if (mean.empty()) {
    find_ros_pose(header, *this);
  } else {
    // What `fuse --by sender` writes is a table of targets with no object.
    if (content == Content::messages || !label(Key::sender)) label(Key::object) = header.require("object");
    cov = find_cov(header, mean.size(), content);
  }

  if (content == Content::targets) return;
  label(Key::epoch) = header.find("epoch");
  label(Key::counter) = header.find(quaternion ? "field.header.seq" : "counter");
  if (!label(Key::counter)) label(Key::time) = header.find("time");
}

}  // namespace fusegrad::host
