/// The process noise of a track that is given none.
#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>

#include "fusegrad/fit.hpp"
#include "host/arrays/array_rows.hpp"
#include "host/calibration/best_fit.hpp"
#include "host/calibration/rounds.hpp"

namespace fusegrad {
namespace host {
namespace {

/// Some stretches of the tracks, spread evenly, each as a track of its own.
Sample stretches_of(Sample all) {
  constexpr std::size_t kEnoughRows = 8000;
  constexpr std::size_t kLongest = 1000;
  if (all.size() <= kEnoughRows) return all;
  std::vector<Index> order = all.row;
  std::erase_if(order, [&](Index row) { return !std::isfinite(all.time[row]); });
  std::ranges::sort(order, {}, [&](Index row) { return std::pair(all.group[row], all.time[row]); });
  std::vector<Index> rows;
  std::vector<std::int64_t> stretches;
  const std::size_t period = std::max(order.size() / (kEnoughRows / kLongest), kLongest);
  for (std::size_t at = 0; at < order.size(); ++at) {
    if (at % period >= kLongest) continue;
    rows.push_back(order[at]);
    stretches.push_back(std::int64_t{all.group[order[at]]} << 32 | static_cast<std::int64_t>(at / period));
  }
  Sample some = all.subset(rows, ranks_of(stretches));
  some.row = counting(some.size());
  return some;
}

/// Noise that is stated far too small would pass for motion. If one factor on it fits much better, this adds
/// that to the unknowns.
Point allow_for_understated_noise(Likelihood& fit, const Point& point) {
  constexpr double kFarTooSmall = 3;
  constexpr double kBeyondChance = 7;
  const Unknowns stated = fit.unknowns();
  const double cost = fit.at(point).cost;
  Learning learning = stated.learning();
  learning.items.push_back({"scale"});
  learning.shared.emplace_back("scale");
  Point free = fit.change_unknowns(stated.with(learning, stated.start()), point);
  scan_decades(fit, free, [](const Unknowns::Unknown& unknown) { return unknown.input == "scale"; });
  free = minimise(fit, free, kRoundTolerance);
  if (fit.unknowns().log_scale(free, 0) > std::log(kFarTooSmall) && fit.at(free).cost < cost - kBeyondChance)
    return free;
  static_cast<void>(fit.change_unknowns(stated, free));
  return point;
}

}  // namespace
}  // namespace host

std::vector<double> learn_process_noise(const Runtime& runtime, const Operation& track,
                                        const ArrayViews& inputs) {
  using namespace host;
  if (track.motion.model.empty() || inputs.contains("matrix"))
    throw std::invalid_argument(
        "`process_noise` can be learnt only for a `motion` with no matrix, so give it");
  Sample sample = stretches_of(Sample::read(runtime, track, inputs));
  Operation settings = track;
  settings.sensors.gate = 0;
  if (track.sensors.gate > 0) settings.motion.outliers = Outliers::soften;
  const std::vector<std::string> axes = base_axes(settings, sample);
  const Learning learning{.items = {{"process-noise"}}, .tied_densities = count_tied(axes)};
  const Unknowns unknowns(settings, learning, start_of(settings, inputs, sample, learning, axes.size()));
  const Problem problem{runtime, settings, Evidence::innovation, {}, nullptr, [](std::size_t, double) {},
                        true};
  Rounds rounds(problem, unknowns, std::move(sample), [](int, std::size_t) {});
  Point point = rounds.run();
  Likelihood& fit = rounds.fit();
  if (fit.sample().size() > 0)
    point = best_fit_near(fit, allow_for_understated_noise(fit, point), kMaxStateDim + 1).curvature.minimum();

  // Each density is rounded to three digits, so that it can be given again as it is shown.
  std::vector<double> densities = fit.unknowns().at(point).at("process_noise").values;
  for (double& density : densities) {
    std::array<char, 16> text{};
    std::from_chars(text.data(),
                    std::to_chars(text.begin(), text.end(), density, std::chars_format::scientific, 2).ptr,
                    density);
  }
  if (std::ranges::count(densities, densities.front()) == std::ssize(densities)) densities.resize(1);
  return densities;
}

}  // namespace fusegrad
