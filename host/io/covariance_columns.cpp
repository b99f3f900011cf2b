#include "host/io/covariance_columns.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "host/arrays/forms.hpp"

namespace fusegrad::host {
namespace {

using Form = CovarianceEntry::Form;

void find_between(const Header& header, std::span<const std::string> axes, std::string_view prefix,
                  std::size_t i, std::size_t j, std::vector<CovarianceEntry>& entries) {
  for (const auto& [stem, form] : {std::pair{"cov", Form::plain}, {"corr", Form::correlation}}) {
    const auto upper = header.find(fmt::format("{}{}_{}_{}", prefix, stem, axes[i], axes[j]));
    const auto lower = header.find(fmt::format("{}{}_{}_{}", prefix, stem, axes[j], axes[i]));
    if (upper) entries.push_back({*upper, i, j, form, !lower});
    if (lower) entries.push_back({*lower, j, i, form, !upper});
    if (upper || lower) return;
  }
}

}  // namespace

bool has_spread(const Header& header, std::string_view axis, std::string_view prefix) {
  return header.has(fmt::format("{}std_{}", prefix, axis)) ||
         header.has(fmt::format("{}var_{}", prefix, axis)) ||
         header.has(fmt::format("{0}cov_{1}_{1}", prefix, axis));
}

std::vector<CovarianceEntry> find_covariance(const Header& header, std::span<const std::string> axes,
                                             std::string_view prefix) {
  std::vector<CovarianceEntry> entries;
  for (std::size_t i = 0; i < axes.size(); ++i) {
    auto variance = header.find(fmt::format("{0}cov_{1}_{1}", prefix, axes[i]));
    if (!variance) variance = header.find(fmt::format("{}var_{}", prefix, axes[i]));
    entries.push_back({variance ? *variance : header.require(fmt::format("{}std_{}", prefix, axes[i])), i, i,
                       variance ? Form::plain : Form::deviation});
    for (std::size_t j = i + 1; j < axes.size(); ++j) find_between(header, axes, prefix, i, j, entries);
  }
  std::ranges::sort(entries, {},
                    &CovarianceEntry::column);  // So that a row's first fault is the one that is named
  return entries;
}

PoseColumns::PoseColumns(const Header& header, const std::string& prefix) {
  const auto has = [&](const char* name) { return header.has(prefix + name); };
  std::vector<std::string> axes;
  if (const std::size_t count = prefix.empty() ? 0 : header.count(prefix); count > 0) {
    if (count != 3 && count != 6) {
      header.refuse(
          fmt::format("there are {} {}N columns, but a pose is (x, y, yaw) or (x, y, z, roll, pitch, yaw)",
                      count, prefix));
    }
    for (std::size_t i = 0; i < count; ++i) axes.push_back(std::to_string(i));
  } else if (has("rx") && !has("roll")) {
    axes = in_other_form(pose_axes(6));
    is_vector = true;
  } else if (has("z") || has("roll") || has("pitch")) {
    axes = pose_axes(6);
  } else if (has("x") || has("y") || has("yaw")) {
    axes = pose_axes(3);
  }
  for (const std::string& axis : axes) mean.push_back(header.require(prefix + axis));

  const auto is_spread = [&](std::string_view name) {
    return std::ranges::any_of(std::array{"cov_", "corr_", "var_", "std_"},
                               [&](const char* stem) { return name.starts_with(prefix + stem); });
  };
  if (std::ranges::none_of(header.names(), is_spread)) return;
  cov = find_covariance(header, axes, prefix);
  for (Header::Column column = 0; const std::string& name : header.names()) {
    if (std::ranges::count(cov, column++, &CovarianceEntry::column) == 0 && is_spread(name))
      header.refuse(fmt::format("the column {} is no part of the pose's covariance", name));
  }
}

void PoseColumns::give_angles(Estimate& pose, bool in_degrees) const {
  if (is_vector) static_cast<void>(change_form({{3, 4, 5}, Rotation::Form::vector}, pose, in_degrees));
}

}  // namespace fusegrad::host
