#include "host/calibration/search.hpp"

#include <cassert>  // LBFGS.h uses it without including it.
#include <cmath>
#include <exception>
#include <numbers>
#include <tuple>
#include <utility>

#include <Eigen/Eigenvalues>
#include <LBFGS.h>

namespace fusegrad::host {
namespace {

constexpr int kMostRestarts = 10;
constexpr int kIterationsBetweenRestarts = 50;

/// Returns the cost's curvature along an unknown that all senders share, by a difference of gradients.
double curvature_of(Likelihood& likelihood, const Point& point, Eigen::Index k) {
  const Unknowns& unknowns = likelihood.unknowns();
  const double step =
      unknowns[k].is_logarithm() ? 0.01 : 1e-4 * (std::abs(unknowns.start_of(k) + point[k]) + 1e-3);
  const double here = likelihood.at(point).gradient[k];
  const double change = likelihood.at(point + step * Point::Unit(point.size(), k)).gradient[k] - here;
  return std::isfinite(change) ? std::abs(change) / step : 0;
}

struct Descent {
  Point point;
  bool is_done;  ///< Whether it met the tolerance, or could go no lower
};

Descent descend(Likelihood& likelihood, const Point& start, const Eigen::SparseMatrix<double>& directions,
                double tolerance) {
  const double first_cost = likelihood.at(start).cost;
  if (directions.cols() == 0 || !std::isfinite(first_cost)) return {start, true};
  Point best = start;
  double least = first_cost;
  std::exception_ptr failure;
  const auto objective = [&](const Eigen::VectorXd& steps, Eigen::VectorXd& gradient) {
    try {
      const Likelihood::Evaluation& found = likelihood.at(start + directions * steps);
      gradient = directions.transpose() * found.gradient;
      if (found.cost < least) std::tie(best, least) = std::tie(found.point, found.cost);
      return found.cost;
    } catch (...) {
      failure = std::current_exception();
      throw;
    }
  };
  LBFGSpp::LBFGSParam<double> settings;
  settings.m = 30;
  settings.epsilon = tolerance * std::sqrt(static_cast<double>(directions.cols()));
  settings.epsilon_rel = 0;
  settings.max_iterations = kIterationsBetweenRestarts;
  // Messages that change places leave small steps in the cost, at which the gradient never vanishes. So it
  // also stops once ten iterations have gained next to nothing.
  settings.past = 10;
  settings.delta = std::pow(std::min(tolerance, kLastTolerance), 2) / std::max(std::abs(first_cost), 1.0);
  settings.max_linesearch = 30;
  settings.linesearch = LBFGSpp::LBFGS_LINESEARCH_BACKTRACKING_WOLFE;
  Eigen::VectorXd steps = Eigen::VectorXd::Zero(directions.cols());
  try {
    double cost = 0;
    const int iterations = LBFGSpp::LBFGSSolver<double, LBFGSpp::LineSearchBracketing>(settings).minimize(
        objective, steps, cost);
    return {best, iterations < kIterationsBetweenRestarts};
  } catch (const std::exception&) {  // That is how the library ends a line search that fails.
    if (failure) std::rethrow_exception(failure);
    return {best, first_cost - least < 1};
  }
}

/// With the unknowns that `moves` picks. The directions go stale as the point moves, so it starts again now
/// and then.
Point minimise_some(Likelihood& likelihood, Point point, double tolerance, const auto& moves) {
  for (int restart = 0; restart < kMostRestarts; ++restart) {
    Eigen::SparseMatrix<double> directions = Whitening(likelihood, point).directions;
    directions.prune([&](Eigen::Index k, Eigen::Index /*column*/, double /*value*/) {
      return moves(likelihood.unknowns()[k]);
    });
    const Descent descent = descend(likelihood, point, directions, tolerance);
    point = descent.point;
    if (descent.is_done) break;
  }
  return point;
}

/// For each sender, the sums of its squared residuals and of their expected values.
std::pair<Eigen::VectorXd, Eigen::VectorXd> squares_by_sender(Likelihood& likelihood, const Point& point) {
  const Likelihood::Evaluation& found = likelihood.at(point);
  Eigen::VectorXd seen = Eigen::VectorXd::Zero(likelihood.unknowns().senders());
  Eigen::VectorXd expected = seen;
  for (std::size_t i = 0; i < likelihood.sample().size(); ++i) {
    seen[likelihood.sample().sender[i]] += found.squared_residual(i);
    expected[likelihood.sample().sender[i]] += found.expected_square(i);
  }
  return {seen, expected};
}

/// Förstner's step: each factor times its sender's squared residuals over their expected value; or, if
/// `pooled`, times that ratio for all senders. Returns the largest change of a logarithm.
double rescale(Likelihood& likelihood, Point& point, bool pooled) {
  const Unknowns& unknowns = likelihood.unknowns();
  if (!unknowns.learns("scale")) return 0;
  const auto [seen, expected] = squares_by_sender(likelihood, point);
  const double common = std::log(seen.sum() / expected.sum());
  Point moved = point;
  for (Eigen::Index k = 0; k < unknowns.size(); ++k) {
    if (unknowns[k].input != "scale") continue;
    const double own = std::log(seen[unknowns[k].sender] / expected[unknowns[k].sender]);
    if (std::isfinite(own) && std::isfinite(common))
      moved[k] = std::clamp(point[k] + (pooled ? common : own), -Unknowns::kLargestLogarithm,
                            Unknowns::kLargestLogarithm);
  }
  if (!std::isfinite(likelihood.at(moved).cost)) return 0;
  return (moved - std::exchange(point, moved)).lpNorm<Eigen::Infinity>();
}

/// Turns every sensor about one axis in eighths of a circle, and gives each the heading at which its own
/// residuals were least. The axis is counted from the last of a mount's numbers.
void face_the_right_way(Likelihood& likelihood, Point& point, std::size_t axis) {
  constexpr int kHeadings = 8;
  const Unknowns& unknowns = likelihood.unknowns();
  std::vector<Eigen::Index> angles;
  for (Index sender = 0; sender < unknowns.senders(); ++sender) {
    const std::size_t last = unknowns.rotation_of("mount", sender) ? 5 : 2;
    if (const auto k = unknowns.find("mount", sender, last - axis); k && unknowns.is_angle(unknowns[*k]))
      angles.push_back(*k);
  }
  if (angles.empty()) return;
  const double cost = likelihood.at(point).cost;
  Eigen::VectorXd least = squares_by_sender(likelihood, point).first;
  Point best = point;
  for (int heading = 1; heading < kHeadings; ++heading) {
    Point turned = point;
    for (const Eigen::Index k : angles)
      turned[k] = std::remainder(point[k] + 2 * std::numbers::pi * heading / kHeadings, 2 * std::numbers::pi);
    const Eigen::VectorXd seen = squares_by_sender(likelihood, turned).first;
    for (const Eigen::Index k : angles) {
      const Index sender = unknowns[k].sender;
      if (seen[sender] < least[sender]) std::tie(least[sender], best[k]) = std::pair(seen[sender], turned[k]);
    }
  }
  if (likelihood.at(best).cost < cost - static_cast<double>(point.size())) point = best;
}

bool is_process_noise(const Unknowns::Unknown& unknown) { return unknown.input == "process_noise"; }

}  // namespace

Whitening::Whitening(Likelihood& likelihood, const Point& point)
    : units(Eigen::VectorXd::Zero(point.size())) {
  constexpr double kRidge = 0.01;  // Some unknowns of one sender may do the very same.
  const Unknowns& unknowns = likelihood.unknowns();
  std::vector<Eigen::MatrixXd> blocks = likelihood.information(point);
  for (Eigen::Index k = unknowns.first_of(unknowns.senders()); k < point.size(); ++k)
    blocks.emplace_back(Eigen::MatrixXd::Constant(1, 1, curvature_of(likelihood, point, k)));

  std::vector<Eigen::Triplet<double>> entries;
  int columns = 0;
  for (Eigen::Index first = 0; Eigen::MatrixXd & block : blocks) {
    std::vector<Eigen::Index> known;
    for (Eigen::Index k = 0; k < block.rows(); ++k) {
      if (likelihood.holds(first + k) || block(k, k) <= 0 || !std::isfinite(block(k, k))) continue;
      // Where a logarithm's cost is flat, a step is still short.
      if (unknowns[first + k].is_logarithm()) block(k, k) += 1;
      units[first + k] = 1 / std::sqrt(block(k, k));
      known.push_back(k);
    }
    const Eigen::VectorXd own = units.segment(first, block.rows())(known);
    Eigen::MatrixXd correlation = own.asDiagonal() * block(known, known) * own.asDiagonal();
    correlation.diagonal().array() += kRidge;
    if (!known.empty())
      correlation = Eigen::SelfAdjointEigenSolver<Eigen::MatrixXd>(correlation).operatorInverseSqrt();
    for (Eigen::Index j = 0; j < own.size(); ++j, ++columns) {
      for (Eigen::Index i = 0; i < own.size(); ++i)
        entries.emplace_back(first + known[i], columns, own[i] * correlation(i, j));
    }
    first += block.rows();
  }
  directions.resize(point.size(), columns);
  directions.setFromTriplets(entries.begin(), entries.end());
}

double scan_decades(Likelihood& likelihood, Point& point,
                    const std::function<bool(const Unknowns::Unknown&)>& moves) {
  constexpr int kMostDecades = 24;
  Point decade = Point::Zero(point.size());
  for (Eigen::Index k = 0; k < point.size(); ++k)
    decade[k] = moves(likelihood.unknowns()[k]) ? std::numbers::ln10 : 0;
  if (decade.isZero()) return 0;
  double least = likelihood.at(point).cost;
  int best = 0;
  for (int decades = 1; decades <= kMostDecades; ++decades) {
    const double cost = likelihood.at(point + decades * decade).cost;
    if (!(cost < least + 1)) break;
    if (cost < least - 1) std::tie(best, least) = std::pair(decades, cost);
  }
  for (int decades = -1; decades == best - 1 && decades >= -kMostDecades; --decades) {
    const double cost = likelihood.at(point + decades * decade).cost;
    if (cost < least - 1) std::tie(best, least) = std::pair(decades, cost);
  }
  point += best * decade;
  return std::abs(best) * std::numbers::ln10;
}

Point shift(Likelihood& likelihood, Point point) {
  return minimise_some(likelihood, std::move(point), 1, [&](const Unknowns::Unknown& unknown) {
    return (unknown.input == "mount" || unknown.input == "lever") && !likelihood.unknowns().is_angle(unknown);
  });
}

Point approach(Likelihood& likelihood, Point point) {
  constexpr int kMostIterations = 10;
  const Unknowns& unknowns = likelihood.unknowns();
  const auto moves_means = [](const Unknowns::Unknown& unknown) { return !unknown.is_logarithm(); };
  bool has_any = false;
  for (Eigen::Index k = 0; k < unknowns.size(); ++k) has_any = has_any || moves_means(unknowns[k]);
  scan_decades(likelihood, point, is_process_noise);
  rescale(likelihood, point, true);
  // A sensor that faces the wrong way is turned first. Otherwise its mount runs far off, or a model makes its
  // ranges negative.
  if (unknowns.learns("mount")) {
    for (std::size_t axis = 0; axis < 3; ++axis) face_the_right_way(likelihood, point, axis);
    point = minimise_some(likelihood, point, 1,
                          [&](const Unknowns::Unknown& unknown) { return unknowns.is_angle(unknown); });
    rescale(likelihood, point, true);
  }
  for (int iteration = 0; iteration < kMostIterations; ++iteration) {
    const double change = scan_decades(likelihood, point, is_process_noise);
    if (has_any) point = minimise_some(likelihood, point, 1, moves_means);
    if (rescale(likelihood, point, true) + change < 2) break;
  }
  // A density that is too large on one axis would drive the factor of the sender that measures it to 0.
  if (unknowns.learns("scale") &&
      unknowns.find("process_noise", kAllSenders, unknowns.learning().tied_densities))
    point = minimise_some(likelihood, point, 1, is_process_noise);
  for (int iteration = 0; iteration < kMostIterations && rescale(likelihood, point, false) > 0.3;)
    ++iteration;
  return point;
}

bool restart_collapsed(Likelihood& likelihood, Point& point) {
  // A sender is believed outright if a row's expected squared residual is below this.
  constexpr double kLeastExpected = 0.01;
  const Eigen::VectorXd expected = squares_by_sender(likelihood, point).second;
  Eigen::VectorXd rows = Eigen::VectorXd::Zero(expected.size());
  for (const Index sender : likelihood.sample().sender) ++rows[sender];
  const auto has_collapsed = [&](const Unknowns::Unknown& unknown) {
    return unknown.input == "scale" && expected[unknown.sender] < kLeastExpected * rows[unknown.sender];
  };
  const double change = scan_decades(likelihood, point, has_collapsed);
  return change + scan_decades(likelihood, point, is_process_noise) > 0;
}

Point minimise(Likelihood& likelihood, Point point, double tolerance) {
  return minimise_some(likelihood, std::move(point), tolerance,
                       [](const Unknowns::Unknown& /*unknown*/) { return true; });
}

}  // namespace fusegrad::host
