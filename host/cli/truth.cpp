#include "host/cli/truth.hpp"

#include <algorithm>
#include <numbers>

#include <fmt/ranges.h>

#include "fusegrad/poses.hpp"
#include "host/io/input_error.hpp"
#include "host/io/refusals.hpp"

namespace fusegrad::cli {
namespace {

std::vector<double> times_of(std::span<const host::TargetRows::Row* const> rows) {
  std::vector<double> times(rows.size());
  std::ranges::transform(rows, times.begin(), &host::TargetRows::Row::time);
  return times;
}

}  // namespace

Truth::Truth(host::TargetRows file, std::span<const std::string> names, std::size_t dim,
             std::vector<int> angles, std::optional<double> max_gap)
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
    histories_[row.object].rows.push_back(&row);
  }
  if (!has_times()) return;
  for (auto& [object, history] : histories_) {
    std::ranges::stable_sort(history.rows, {}, &host::TargetRows::Row::time);
    history.max_gap = max_gap ? *max_gap : longest_usual_gap(times_of(history.rows));
  }
}

std::vector<Truth::Stretch> Truth::stretches() const {
  std::vector<Stretch> all;
  for (const auto& [object, history] : histories_) {
    for (std::size_t row = 0; row < history.rows.size(); ++row) {
      const double time = history.rows[row]->time;
      if (row == 0 || history.follows_hole(row)) all.push_back({&object, time, time});
      all.back().last = time;
    }
  }
  return all;
}

/// An angle goes the short way round, and an axis that the truth lacks does not change.
double Truth::change_on(int axis, const host::TargetRows::Row& from, const host::TargetRows::Row& to) const {
  const double change =
      source_[axis] >= 0 ? to.estimate.mean[source_[axis]] - from.estimate.mean[source_[axis]] : 0;
  return std::ranges::count(angles_, axis) > 0 ? std::remainder(change, 2 * std::numbers::pi) : change;
}

void Truth::check_ids() const {
  for (const auto& [object, history] : histories_) {
    const auto& rows = history.rows;
    const auto distance = [&](std::size_t a, std::size_t b) {
      double squares = 0;
      for (int axis = 0; axis < std::ssize(source_); ++axis)
        squares += std::pow(change_on(axis, *rows[a], *rows[b]), 2);
      return squares;
    };
    const std::size_t twin =
        has_times() ? host::first_clash(times_of(rows), distance).value_or(rows.size()) : 1;
    if (twin >= rows.size()) continue;
    throw host::InputError(
        file_.path, rows[twin]->line,
        fmt::format("object {} already has a true value{}, on line {}", host::excerpt(object),
                    has_times() ? " at this time" : "", rows[twin - 1]->line));
  }
}

void Truth::append(const host::TargetRows::Row& row, std::vector<double>& to) const {
  for (const int axis : source_) to.push_back(axis >= 0 ? row.estimate.mean[axis] : NAN);
}

bool Truth::append(const Id& object, double time, std::vector<double>& to) const {
  auto found = histories_.find(object);
  if (found == histories_.end()) found = histories_.find(Id(TargetTable::kAnyObject));
  if (found == histories_.end()) return false;
  const auto& rows = found->second.rows;
  if (has_times() && (time < rows.front()->time || time > rows.back()->time)) return false;
  const auto after =
      has_times() ? std::ranges::lower_bound(rows, time, {}, &host::TargetRows::Row::time) : rows.begin();
  const bool is_between = has_times() && time < (*after)->time;
  if (is_between && found->second.follows_hole(after - rows.begin())) return false;
  append(**after, to);
  if (!is_between) return true;
  const double share_back = ((*after)->time - time) / ((*after)->time - after[-1]->time);
  for (int axis = 0; double& value : std::span(to).last(source_.size()))
    value += share_back * change_on(axis++, **after, *after[-1]);
  return true;
}

}  // namespace fusegrad::cli
