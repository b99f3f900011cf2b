#include "host/pipeline/admission.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <stdexcept>
#include <string>

namespace fusegrad::host {

void check_standing_still(Preprocessor& preprocessor, const MessageBatch& messages, ResultBatch& results) {
  const Job& job = preprocessor.job();
  if (!job.is_robust() || job.has_motion() || job.by != GroupBy::object) return;
  const GroupBatch& groups = results.groups;
  const std::vector<StateSpace::Rate> rates = preprocessor.space().rates();
  if (rates.empty()) return;
  std::vector<double> time(groups.rows.size(), NAN);
  std::vector<double> latest(groups.size(), NAN);
  for (std::size_t member = 0; member < time.size(); ++member) {
    if (preprocessor.admit(messages, groups.rows[member]) != Status::ok) continue;
    time[member] = preprocessor.time_of(messages, groups.rows[member]);
    latest[groups.group[member]] = std::fmax(latest[groups.group[member]], time[member]);
  }
  const auto given = [&](int kept) { return job.sensors.axes.empty() ? kept : job.sensors.axes[kept]; };
  for (std::size_t member = 0; member < time.size(); ++member) {
    const double age = latest[groups.group[member]] - time[member];
    if (!(age > 0)) continue;
    const InfoView message = messages[groups.rows[member]];
    const auto variance = [&](int axis) {
      return std::max(message.cov[given(axis) * (message.mean.size() + 1)], job.sensors.min_variance);
    };
    const auto moved = std::ranges::find_if(rates, [&](const StateSpace::Rate& pair) {
      const double rate = message.mean[given(pair.rate)];
      return variance(pair.rate) < 1e300 && variance(pair.of) > 0 && std::isfinite(rate) &&
             std::abs(rate) * age > std::sqrt(variance(pair.of));
    });
    if (moved == rates.end()) continue;
    results.of_members[member].status = Status::expired;
    if (job.is_live) continue;
    const std::vector<std::string>& names = preprocessor.space().kept();
    throw std::invalid_argument("the messages about '" + Id(message.object) +
                                "' are of different times, and " + names[moved->rate] + " says that " +
                                names[moved->of] + " of '" + Id(message.sender) +
                                "' has changed since by more than its standard deviation; add `motion` and "
                                "`process_noise` to bring them to "
                                "one time");
  }
}

bool is_absurd(const InfoView& message, const Job& job) {
  constexpr double kUnmeasured = 1e300;
  const double most = job.precision == Precision::f64 ? 1e50 : 1e12;
  const double unmeasured = job.precision == Precision::f64 ? kUnmeasured : std::numeric_limits<float>::max();
  const auto is_absurd_on = [&](int axis) {
    const double size = std::abs(message.mean[axis]);
    const double given = message.cov[axis * (message.mean.size() + 1)];
    if (!(given >= 0) || given >= unmeasured) return false;
    const double deviation = std::sqrt(std::max(given, job.sensors.min_variance));
    // A float64 cannot hold a mean to within a deviation that is 2⁵³ times smaller.
    return size > most || (deviation > 0 && (deviation < 1 / most || size > 0x1p53 * deviation));
  };
  const auto exceeds = [](std::span<const double> numbers, double limit) {
    return std::ranges::any_of(numbers, [=](double number) { return std::abs(number) > limit; });
  };
  bool found = exceeds(message.pose, most) || exceeds(message.pose_cov, most * most) ||
               std::ranges::any_of(job.sensors.axes, is_absurd_on);
  for (int axis = 0; job.sensors.axes.empty() && axis < std::ssize(message.mean); ++axis)
    found = found || is_absurd_on(axis);
  return found;
}

}  // namespace fusegrad::host
