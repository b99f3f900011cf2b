#include "host/cli/truth.hpp"

#include <algorithm>
#include <numbers>
#include <ranges>

#include <fmt/ranges.h>

#include "host/io/input_error.hpp"

namespace fusegrad::cli {

Truth::Truth(host::TargetRows file, std::span<const std::string> names, std::size_t dim,
             std::vector<int> angles)
    : file_(std::move(file)), angles_(std::move(angles)), source_(dim, -1) {
  if (file_.rows.empty()) return;
  const std::size_t own_dim = file_.rows.front().estimate.mean.size();
  const bool by_name = !names.empty() && !file_.names.empty();
  if (!by_name && own_dim > dim)
    throw host::InputError(file_.path,
                           fmt::format("the truth has {} axes, but the results only {}", own_dim, dim));
  for (std::size_t axis = 0; axis < dim; ++axis) {
    const std::size_t own =
        by_name ? std::ranges::find(file_.names, names[axis]) - file_.names.begin() : axis;
    if (own < own_dim) source_[axis] = static_cast<int>(own);
  }
  if (std::ranges::max(source_) < 0)
    throw host::InputError(file_.path,
                           fmt::format("the truth has none of the results' axes, {}", fmt::join(names, ",")));
  for (const host::TargetRows::Row& row : file_.rows) {
    if (std::isnan(row.time) == has_times())
      throw host::InputError(file_.path, row.line, "every row must have a time, or none");
    rows_of_[row.object].push_back(&row);
  }
  if (!has_times()) return;
  for (auto& [object, rows] : rows_of_) std::ranges::stable_sort(rows, {}, &host::TargetRows::Row::time);
}

std::vector<Id> Truth::objects() const {
  const auto ids = rows_of_ | std::views::keys;
  return {ids.begin(), ids.end()};
}

void Truth::check_ids() const {
  for (const auto& [object, rows] : rows_of_) {
    const auto twins = std::ranges::adjacent_find(rows, [](const auto* a, const auto* b) {
      return std::isnan(a->time) || (a->time == b->time && a->estimate.mean != b->estimate.mean);
    });
    if (twins == rows.end()) continue;
    throw host::InputError(
        file_.path, twins[1]->line,
        fmt::format("object {} already has a true value{}, on line {}", host::excerpt(object),
                    has_times() ? " at this time" : "", twins[0]->line));
  }
}

void Truth::append(const host::TargetRows::Row& row, std::vector<double>& to) const {
  for (const int axis : source_) to.push_back(axis >= 0 ? row.estimate.mean[axis] : NAN);
}

bool Truth::append(const Id& object, double time, std::vector<double>& to) const {
  auto found = rows_of_.find(object);
  if (found == rows_of_.end()) found = rows_of_.find(Id(TargetTable::kAnyObject));
  if (found == rows_of_.end()) return false;
  const auto& rows = found->second;
  if (has_times() && (time < rows.front()->time || time > rows.back()->time)) return false;
  const auto after =
      has_times() ? std::ranges::lower_bound(rows, time, {}, &host::TargetRows::Row::time) : rows.begin();
  append(**after, to);
  if (after == rows.begin()) return true;
  const host::TargetRows::Row& before = *after[-1];
  const double share_back = ((*after)->time - time) / ((*after)->time - before.time);
  for (int axis = 0; double& value : std::span(to).last(source_.size())) {
    const double change = source_[axis] >= 0 ? before.estimate.mean[source_[axis]] - value : 0;
    value += share_back *
             (std::ranges::count(angles_, axis) > 0 ? std::remainder(change, 2 * std::numbers::pi) : change);
    ++axis;
  }
  return true;
}

}  // namespace fusegrad::cli
