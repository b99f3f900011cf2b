#include "host/io/truth.hpp"

#include <algorithm>
#include <functional>
#include <numbers>
#include <numeric>

#include <fmt/ranges.h>

#include "host/arrays/estimate_view.hpp"
#include "host/arrays/forms.hpp"
#include "host/io/input_error.hpp"
#include "host/io/refusals.hpp"

namespace fusegrad::host {
namespace {

std::vector<double> times_of(std::span<const TargetRows::Row* const> rows) {
  std::vector<double> times(rows.size());
  std::ranges::transform(rows, times.begin(), &TargetRows::Row::time);
  return times;
}

}  // namespace

Truth::Truth(TargetRows file, std::span<const std::string> names, std::size_t dim, std::vector<int> angles,
             std::optional<double> max_gap)
    : file_(std::move(file)), angles_(std::move(angles)), max_gap_(max_gap), source_(dim, -1) {
  if (file_.rows.empty()) return;
  const std::size_t own_dim = file_.rows.front().estimate.mean.size();
  const bool by_name = !names.empty() && !file_.names.empty();
  if (!by_name && own_dim > dim)
    throw InputError(file_.path, fmt::format("the truth has {} axes, but the results only {}", own_dim, dim));
  for (std::size_t axis = 0; axis < dim; ++axis) {
    const std::size_t own =
        by_name ? std::ranges::find(file_.names, names[axis]) - file_.names.begin() : axis;
    if (own < own_dim) source_[axis] = static_cast<int>(own);
  }
  if (std::ranges::max(source_) < 0)
    throw InputError(file_.path,
                     fmt::format("the truth has none of the results' axes, {}", fmt::join(names, ",")));
  const std::optional<Orientation> orientation = orientation_among({names.begin(), names.end()});
  if (orientation && std::ranges::all_of(orientation->axes, [&](int axis) { return has_axis(axis); }))
    orientation_ = orientation;
  for (const TargetRows::Row& row : file_.rows) {
    if (std::isnan(row.time) == has_times())
      throw InputError(file_.path, row.line, "every row must have a time, or none");
    histories_[row.object].rows.push_back(&row);
  }
  if (!has_times()) return;
  for (auto& [object, history] : histories_) {
    std::ranges::stable_sort(history.rows, {}, &TargetRows::Row::time);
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

/// An angle goes the short way round, an orientation by a small rotation, and an axis that the truth lacks
/// does not change.
std::vector<double> Truth::change_between(const TargetRows::Row& from, const TargetRows::Row& to) const {
  std::vector<double> start;
  std::vector<double> change;
  append(from, start);
  append(to, change);
  const Rotation end = orientation_ ? orientation_->in(change) : Rotation();
  for (std::size_t axis = 0; axis < change.size(); ++axis)
    change[axis] = has_axis(axis) ? change[axis] - start[axis] : 0;
  for (const int axis : angles_) change[axis] = std::remainder(change[axis], 2 * std::numbers::pi);
  if (orientation_) orientation_->put(end.minus(orientation_->in(start)), change);
  return change;
}

void Truth::check_ids() const {
  for (const auto& [object, history] : histories_) {
    const auto& rows = history.rows;
    const auto distance = [&](std::size_t a, std::size_t b) {
      const std::vector<double> change = change_between(*rows[a], *rows[b]);
      return std::sqrt(std::inner_product(change.begin(), change.end(), change.begin(), 0.0));
    };
    const std::size_t twin = has_times() ? first_clash(times_of(rows), distance).value_or(rows.size()) : 1;
    if (twin >= rows.size()) continue;
    throw InputError(file_.path, rows[twin]->line,
                     fmt::format("object {} already has a true value{}, on line {}", excerpt(object),
                                 has_times() ? " at this time" : "", rows[twin - 1]->line));
  }
}

void Truth::append(const TargetRows::Row& row, std::vector<double>& to) const {
  for (const int axis : source_) to.push_back(axis >= 0 ? row.estimate.mean[axis] : NAN);
}

bool Truth::append(const Id& object, double time, std::vector<double>& to) const {
  auto found = histories_.find(object);
  if (found == histories_.end()) found = histories_.find(Id(TargetTable::kAnyObject));
  if (found == histories_.end()) return false;
  const auto& rows = found->second.rows;
  if (has_times() && (time < rows.front()->time || time > rows.back()->time)) return false;
  const auto after =
      has_times() ? std::ranges::lower_bound(rows, time, {}, &TargetRows::Row::time) : rows.begin();
  const bool is_between = has_times() && time < (*after)->time;
  if (is_between && found->second.follows_hole(after - rows.begin())) return false;
  append(**after, to);
  if (!is_between) return true;
  const double share_back = ((*after)->time - time) / ((*after)->time - after[-1]->time);
  const std::span<double> values = std::span(to).last(source_.size());
  std::vector<double> step = change_between(**after, *after[-1]);
  for (double& change : step) change *= share_back;
  const Rotation turned =
      orientation_ ? orientation_->in(values).plus(orientation_->numbers_in(step)) : Rotation();
  std::ranges::transform(values, step, values.begin(), std::plus());
  if (orientation_) orientation_->put(turned.as(orientation_->form), values);
  return true;
}

std::shared_ptr<const PoseTable> Truth::table(const StateSpace& space, const Numbering& objects) const {
  check_ids();
  const std::size_t dim = source_.size();
  const bool has_cov =
      std::ranges::any_of(file_.rows, [](const auto& row) { return !row.estimate.cov.empty(); });
  std::vector<Index> keys;
  std::vector<double> times;
  EstimateColumns all;
  for (const TargetRows::Row& row : file_.rows) {
    if (row.estimate.mean.size() != dim)
      throw InputError(
          file_.path, row.line,
          fmt::format("this target has {} axes, but the messages have {}", row.estimate.mean.size(), dim));
    const auto is_finite = [](double value) { return std::isfinite(value); };
    if (!std::ranges::all_of(row.estimate.mean, is_finite))
      throw InputError(file_.path, row.line, "the mean is not finite");
    if (!std::ranges::all_of(row.estimate.cov, is_finite))
      throw InputError(file_.path, row.line, "the covariance is not finite");
    const auto key = row.object == TargetTable::kAnyObject ? PoseTable::kAnySender : objects.find(row.object);
    if (!key) continue;
    keys.push_back(*key);
    times.push_back(row.time);
    all.append(view_of(row.estimate));
    all.cov.resize(has_cov ? all.mean.size() * dim : 0);
  }
  return std::make_shared<const PoseTable>(space, static_cast<int>(dim), keys, times, all.mean, all.cov,
                                           max_gap_);
}

}  // namespace fusegrad::host
