#include "fusegrad/poses.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <utility>

#include <Eigen/Geometry>

#include "engine/plan/check.hpp"
#include "kernels/linalg/space.hpp"

namespace fusegrad {
namespace {

Eigen::Quaterniond rotation_of(const double* angles) {
  return Eigen::AngleAxisd(angles[2], Eigen::Vector3d::UnitZ()) *
         Eigen::AngleAxisd(angles[1], Eigen::Vector3d::UnitY()) *
         Eigen::AngleAxisd(angles[0], Eigen::Vector3d::UnitX());
}

/// Roll, pitch and yaw, `elapsed` into a steady turn that takes `duration`, and their rates.
void turn(const double* from, const double* to, double elapsed, double duration, double* angles,
          double* rates) {
  const Eigen::Quaterniond start = rotation_of(from);
  const Eigen::AngleAxisd whole(rotation_of(to) * start.conjugate());
  const Eigen::Quaterniond now = Eigen::AngleAxisd(whole.angle() * elapsed / duration, whole.axis()) * start;
  std::ranges::copy(roll_pitch_yaw(std::span<const double, 4>(now.coeffs().data(), 4)), angles);
  const Eigen::Vector3d spin =
      Eigen::AngleAxisd(-angles[2], Eigen::Vector3d::UnitZ()) * whole.axis() * (whole.angle() / duration);
  rates[0] = spin.x() / std::cos(angles[1]);
  rates[1] = spin.y();
  rates[2] = spin.z() + std::sin(angles[1]) * rates[0];
}

}  // namespace

std::array<double, 3> roll_pitch_yaw(std::span<const double, 4> quaternion) {
  const Eigen::Vector4d given(quaternion.data());
  if (given.isZero(0) || !given.allFinite()) return {NAN, NAN, NAN};
  const int exponent = std::ilogb(given.cwiseAbs().maxCoeff());
  const auto part = [&](int i) { return std::scalbn(given[i], -exponent); };
  const auto [x, y, z, w] = std::array{part(0), part(1), part(2), part(3)};

  // The columns of the rotation matrix, times the squared length.
  const auto angles = kernels::angles_of<double>(
      {{{w * w + x * x - y * y - z * z, 2 * (x * y + w * z), 2 * (x * z - w * y)},
        {2 * (x * y - w * z), w * w - x * x + y * y - z * z, 2 * (y * z + w * x)},
        {2 * (x * z + w * y), 2 * (y * z - w * x), w * w - x * x - y * y + z * z}}});
  return {angles[0] + 0.0, angles[1] + 0.0, angles[2] + 0.0};  // Never −0
}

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
    : size_(size), has_cov_(!cov.empty()) {
  if (size != 3 && size != 6) engine::refuse("a pose has 3 or 6 numbers, not ", size);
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
    const bool is_yaw = size_ == 3 && k == 2;
    sample.rates[k] = (is_yaw ? std::remainder(change, 2 * std::numbers::pi) : change) / duration;
    sample.values[k] = from[k] + (time - first.time) * sample.rates[k];
  }
  if (size_ == 6) turn(from + 3, to + 3, time - first.time, duration, &sample.values[3], &sample.rates[3]);
  return sample;
}

}  // namespace fusegrad
