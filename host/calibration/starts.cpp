#include "host/calibration/starts.hpp"

#include <algorithm>
#include <cmath>

#include "host/arrays/array_rows.hpp"
#include "host/pipeline/job.hpp"

namespace fusegrad::host {
namespace {

// A prior's variance over the smoothed one. The data then count twice by only a small part, and the first
// updates still stay near the path.
constexpr double kWider = 400;

/// The result is empty if some track leaves an axis open.
Sample::Starts smoothed_starts(Likelihood& likelihood, const Point& point) {
  const Sample& sample = likelihood.sample();
  const Likelihood::Inputs inputs = likelihood.inputs_at(point);
  const auto time_of = [&](Index i) {
    return sample.time[i] - inputs.tables.at("delay").values[sample.sender[i]];
  };
  std::vector<Index> firsts(std::ranges::max(sample.group) + 1, -1);
  for (Index i = 0; const Index group : sample.group) {
    if (firsts[group] < 0 || time_of(i) < time_of(firsts[group])) firsts[group] = i;
    ++i;
  }
  Operation smooth = likelihood.operation();
  smooth.motion.smooth = true;
  const Results states = likelihood.problem().runtime.apply(smooth, inputs.arrays);
  const std::size_t dim = states.get<double>("new_mean").size() / sample.size();
  Sample::Starts starts{picked(states.get<double>("new_mean"), dim, firsts),
                        picked(states.get<double>("new_cov"), dim * dim, firsts), dim};
  for (std::size_t at = 0; at < starts.cov.size(); ++at) {
    const bool is_variance = at / dim % dim == at % dim;
    starts.cov[at] = is_variance ? kWider * starts.cov[at] : 0;
    if (is_variance && !std::isnormal(starts.cov[at])) return {};
  }
  return starts;
}

/// Whether no mean has moved by over three smoothed σ, and no variance by over a factor of 4.
bool are_close(const Sample::Starts& now, const Sample::Starts& before) {
  if (now.mean.size() != before.mean.size()) return false;
  for (std::size_t at = 0; at < now.mean.size(); ++at) {
    const std::size_t own = at * now.dim + at % now.dim;
    if (std::abs(now.mean[at] - before.mean[at]) > 3 * std::sqrt(now.cov[own] / kWider) ||
        std::abs(std::log2(now.cov[own] / before.cov[own])) > 2)
      return false;
  }
  return true;
}

}  // namespace

bool is_linear(const Motion& motion) { return names_in(motion).empty() && motion.model != "constant-turn"; }

bool pin_starts(Likelihood& likelihood, const Point& point) {
  constexpr int kMostIterations = 4;
  const Motion& motion = likelihood.problem().settings.motion;
  // Mounts can turn a whole track, which a prior would resist.
  if (is_linear(motion) || std::isfinite(motion.initial_variance) || likelihood.unknowns().learns("mount") ||
      likelihood.space().orientation() || likelihood.sample().size() == 0)
    return false;
  for (int iteration = 0; iteration < kMostIterations; ++iteration) {
    Sample::Starts starts = smoothed_starts(likelihood, point);
    if (starts.mean.empty() || are_close(starts, likelihood.sample().starts)) return iteration > 0;
    std::swap(likelihood.change_sample().starts, starts);
    if (std::isfinite(likelihood.at(point).cost)) continue;
    likelihood.change_sample().starts = std::move(starts);
    return iteration > 0;
  }
  return true;
}

}  // namespace fusegrad::host
