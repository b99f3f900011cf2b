#include "fusegrad/poses.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>
#include <utility>

#include "engine/plan/check.hpp"
#include "kernels/patterns/charts.hpp"

namespace fusegrad {
namespace {

StateSpace space_of_pose(int size) {
  if (size != 3 && size != 6) engine::refuse("a pose has 3 or 6 numbers, not ", size);
  return size == 3 ? StateSpace({"x", "y", "yaw"}) : StateSpace({"x", "y", "z", "roll", "pitch", "yaw"});
}

}  // namespace

double longest_usual_gap(std::span<const double> times) {
  std::vector<double> gaps;
  for (std::size_t row = 1; row < times.size(); ++row) {
    if (times[row] > times[row - 1]) gaps.push_back(times[row] - times[row - 1]);
  }
  if (gaps.empty()) return 0;
  const auto median = gaps.begin() + (std::ssize(gaps) - 1) / 2;
  std::ranges::nth_element(gaps, median);
  return 10.001 * *median;  // Rounding must not make a hole of exactly ten steps.
}

PoseTable::PoseTable(int size, std::span<const Index> sender, std::span<const double> time,
                     std::span<const double> pose, std::span<const double> cov, std::optional<double> max_gap)
    : PoseTable(space_of_pose(size), size, sender, time, pose, cov, max_gap) {}

PoseTable::PoseTable(const StateSpace& space, int size, std::span<const Index> sender,
                     std::span<const double> time, std::span<const double> pose, std::span<const double> cov,
                     std::optional<double> max_gap)
    : size_(size),
      angles_(space.angles()),
      orientation_(space.orientation()),
      has_cov_(!cov.empty()),
      max_gap_(max_gap) {
  if (size < 1 || space.common_dim(size) != size || (!angles_.empty() && angles_.back() >= size))
    engine::refuse("rows of ", size, " numbers do not fit these axes");
  if (time.size() != sender.size() || pose.size() != sender.size() * size ||
      (has_cov_ && cov.size() != pose.size() * size))
    engine::refuse("the poses need one sender, time, pose and perhaps covariance for each of their rows");
  for (std::size_t row = 0; row < sender.size(); ++row) {
    const std::size_t start = values_.size();
    rows_.push_back({sender[row], time[row], start});
    std::ranges::copy(pose.subspan(row * size, size), std::back_inserter(values_));
    if (has_cov_) std::ranges::copy(cov.subspan(row * size * size, size * size), std::back_inserter(values_));
    const auto finite = [](double value) { return std::isfinite(value); };
    if (!finite(time[row]) || !std::ranges::all_of(std::span(values_).subspan(start), finite))
      engine::refuse("row ", row, " of the poses is not finite");
  }
  std::ranges::stable_sort(rows_, {}, [](const Row& row) { return std::pair(row.sender, row.time); });
  if (max_gap && !(*max_gap >= 0)) engine::refuse("`max_gap` must be 0 or more");
  for (std::span<Row> rest = rows_; !rest.empty();) {
    const std::span<Row> own = std::ranges::equal_range(rest, rest.front().sender, {}, &Row::sender);
    std::vector<double> times(own.size());
    std::ranges::transform(own, times.begin(), &Row::time);
    const double limit = max_gap ? *max_gap : longest_usual_gap(times);
    for (std::size_t row = 1; row < own.size(); ++row) {
      own[row].follows_hole = times[row] - times[row - 1] > limit &&
                              !std::equal(&values_[own[row].start], &values_[own[row].start] + size,
                                          &values_[own[row - 1].start]);
    }
    rest = rest.subspan(own.size());
  }
}

PoseTable::Given PoseTable::given() const {
  Given given{.size = size_, .max_gap = max_gap_};
  for (const Row& row : rows_) {
    given.sender.push_back(row.sender);
    given.time.push_back(row.time);
    const double* pose = &values_[row.start];
    given.pose.insert(given.pose.end(), pose, pose + size_);
    if (has_cov_) given.cov.insert(given.cov.end(), pose + size_, pose + size_ * (size_ + 1));
  }
  return given;
}

std::optional<PoseTable::Sample> PoseTable::at(Index sender, double time) const {
  auto own = std::ranges::equal_range(rows_, sender, {}, &Row::sender);
  if (own.empty()) own = std::ranges::equal_range(rows_, kAnySender, {}, &Row::sender);
  if (own.empty() || std::isnan(time) || time < own.front().time || time > own.back().time)
    return std::nullopt;
  const auto after = std::ranges::upper_bound(own, time, {}, &Row::time);
  const Row& last = after != own.end() ? *after : own.back();
  const Row& first = after != own.end() ? after[-1] : own[std::max<std::ptrdiff_t>(std::ssize(own) - 2, 0)];
  const double* to = &values_[last.start];
  const std::size_t width = values_.size() / rows_.size();
  Sample sample{{to, to + width}, std::vector<double>(width)};
  const double duration = last.time - first.time;
  if (duration == 0 || (last.follows_hole && time == last.time)) return sample;

  const double* from = &values_[first.start];
  if (last.follows_hole) {
    std::copy_n(from, width, sample.values.begin());
    return time == first.time ? std::optional(sample) : std::nullopt;
  }
  for (std::size_t k = 0; k < width; ++k) {
    const double change = to[k] - from[k];
    const bool wraps = std::ranges::count(angles_, static_cast<int>(k)) > 0;
    sample.rates[k] = (wraps ? std::remainder(change, 2 * std::numbers::pi) : change) / duration;
    sample.values[k] = from[k] + (time - first.time) * sample.rates[k];
  }
  if (orientation_) turn(from, to, time - first.time, duration, sample);
  return sample;
}

/// The turn is steady. The covariance that goes in a straight line is that of a small rotation.
void PoseTable::turn(const double* from, const double* to, double elapsed, double duration,
                     Sample& sample) const {
  using Moving = kernels::Dual<double>;
  using kernels::Chart;
  const Orientation orientation = orientation_.value_or(Orientation());
  const Chart chart = orientation.is_vector() ? Chart::vector : Chart::angles;
  const kernels::Triple at{{orientation.axes[0], orientation.axes[1], orientation.axes[2]}};
  std::array ends{std::vector(from, from + sample.values.size()), std::vector(to, to + sample.values.size())};
  for (std::vector<double>& end : ends) {
    if (chart == Chart::angles)
      static_cast<void>(orientation.change_form(std::span(end).first(size_), std::span(end).subspan(size_)));
  }
  const Moving share(elapsed / duration, 1 / duration);
  const auto start = kernels::part_of_row(ends[0].data(), at);
  const auto step = minus(kernels::part_of_row(ends[1].data(), at), start);
  const auto now = kernels::plus<Moving>({start[0], start[1], start[2]},
                                         {share * step[0], share * step[1], share * step[2]});
  const auto results = kernels::ChangeOfChart{Chart::vector, chart}(kernels::Vectors<Moving, 2>{now});

  std::vector<Moving> row(sample.values.size());
  for (std::size_t k = 0; k < row.size(); ++k)
    row[k] = std::cmp_less(k, size_) ? Moving(sample.values[k], sample.rates[k])
                                     : ends[0][k] + share * (ends[1][k] - ends[0][k]);
  kernels::set_part_of_row(row.data(), at, results[0]);
  if (has_cov_) carry_in_place(&row[size_], size_, at, matrix_at(results, 1));
  std::ranges::transform(row, sample.values.begin(), &Moving::value);
  std::ranges::transform(row, sample.rates.begin(), &Moving::derivative);
}

}  // namespace fusegrad
