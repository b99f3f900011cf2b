#include "host/calibration/slow_errors.hpp"

#include <cmath>

#include "host/arrays/array_rows.hpp"
#include "host/calibration/curvature.hpp"
#include "host/calibration/doubts.hpp"

namespace fusegrad::host {
namespace {

/// A track takes a bias as exact, so its error must be small beside that of one message.
bool are_biases_precise(Likelihood& likelihood, const Point& point) {
  constexpr double kMostShare = 0.5;
  const Unknowns& unknowns = likelihood.unknowns();
  const Eigen::VectorXd alone = Whitening(likelihood, point).units;
  const Eigen::VectorXd errors =
      Curvature(likelihood, point, CalibrationOptions().most_exact_errors).errors();
  for (Eigen::Index k = 0; k < unknowns.size(); ++k) {
    if (unknowns[k].input != "bias" || alone[k] == 0) continue;
    const auto messages =
        static_cast<double>(std::ranges::count(likelihood.sample().sender, unknowns[k].sender));
    if (errors[k] > kMostShare * alone[k] * std::sqrt(messages)) return false;
  }
  return true;
}

}  // namespace

bool hides_slow_errors(const Problem& problem, const Unknowns& unknowns, const Sample& sample) {
  constexpr double kFarLess = 3;
  if (problem.settings.motion.measure.empty()) return false;
  const Unknowns biases = unknowns.with({.items = {{"bias"}}}, unknowns.start());
  const Point start = Point::Zero(biases.size());
  const std::vector<Status> status = Likelihood(problem, biases, sample).screen(start, 0, false).status;
  std::vector<Index> rows = sample.row;
  std::erase_if(rows, [&](Index row) { return status[row] != Status::ok; });
  Likelihood valid(problem, biases, sample.subset(rows, picked(sample.group, 1, rows)));
  update_doubts(valid, start);
  const Eigen::VectorXd alone = Whitening(valid, start).units;
  const Eigen::VectorXd together = Curvature(valid, start, CalibrationOptions().most_exact_errors).errors();
  return (alone.array() > 0 && together.array() > kFarLess * alone.array()).any();
}

std::optional<Point> biases_in_place_of_drifts(Likelihood& likelihood, const Point& point,
                                               const Unknowns& white) {
  const Unknowns drifting = likelihood.unknowns();
  if (!drifting.learns("drift")) return {};
  const double cost = likelihood.at(point).cost;
  const std::vector<bool> held = likelihood.held();
  Learning learning = white.learning();
  learning.items.push_back({"bias"});
  Point found = minimise(likelihood, likelihood.change_unknowns(white.with(learning, white.start()), point),
                         kLastTolerance);
  if (likelihood.at(found).cost <= cost && are_biases_precise(likelihood, found)) return found;
  static_cast<void>(likelihood.change_unknowns(drifting, found));
  for (Eigen::Index k = 0; k < drifting.size(); ++k) {
    if (held[k]) likelihood.hold(k);
  }
  return {};
}

void keep_stated_noise(const Tables& start, Tables& found) {
  constexpr double kSlower = 10;
  CalibratedInput& scale = found.at("scale");
  const std::size_t dim = scale.shape.back();
  for (std::size_t sender = 0; sender < scale.shape.front(); ++sender) {
    double seen = 0;
    for (std::size_t at = sender * dim; at < (sender + 1) * dim; ++at)
      seen = std::max(seen, scale.values[at] / start.at("scale").values[at]);
    if (found.at("drift").errors[sender] == 0 || seen >= 1) continue;
    for (std::size_t at = sender * dim; at < (sender + 1) * dim; ++at)
      std::tie(scale.values[at], scale.errors[at]) = std::pair(start.at("scale").values[at], INFINITY);
    found.at("drift").values[sender] = 1 - seen;
    found.at("drift_time").values[sender] *= kSlower;
    found.at("drift").errors[sender] = found.at("drift_time").errors[sender] = INFINITY;
  }
}

}  // namespace fusegrad::host
