#include "host/calibration/doubts.hpp"

#include <algorithm>
#include <cmath>

#include "host/arrays/chi_squared.hpp"
#include "host/calibration/search.hpp"
#include "host/calibration/sightings.hpp"
#include "host/calibration/starts.hpp"

namespace fusegrad::host {

std::vector<double> excesses(Likelihood& likelihood, const Point& point, double probability,
                             bool trusts_noise) {
  const Sample& used = likelihood.sample();
  const Likelihood::Evaluation& found = likelihood.at(point);
  std::vector<double> squares(used.size());
  std::vector<std::vector<double>> by_sender(likelihood.unknowns().senders());
  for (std::size_t i = 0; i < used.size(); ++i) {
    squares[i] = std::fmin(found.squared_residual(i) * found.white_share(i) * used.doubt[i], INFINITY);
    by_sender[used.sender[i]].push_back(squares[i]);
  }
  for (std::vector<double>& own : by_sender) std::ranges::nth_element(own, own.begin() + std::ssize(own) / 2);
  const auto degrees = static_cast<double>(found.dim);
  const double median = chi_squared_quantile(0.5, degrees);
  const double most = chi_squared_quantile(probability, degrees) / median;
  for (std::size_t i = 0; i < used.size(); ++i) {
    const std::vector<double>& own = by_sender[used.sender[i]];
    squares[i] /= most * std::max(own[own.size() / 2], trusts_noise ? median : 0);
  }
  return squares;
}

bool update_doubts(Likelihood& likelihood, const Point& point) {
  constexpr double kQuantile = 0.999;
  constexpr int kMostRounds = 4;
  const auto has_converged = [](double now, double before) { return std::abs(now - before) <= 0.05 * now; };
  for (int round = 0; round < kMostRounds; ++round) {
    std::vector<double> doubts = excesses(likelihood, point, kQuantile, true);
    for (double& doubt : doubts) doubt = std::isfinite(doubt) ? std::max(doubt, 1.0) : 1;
    if (std::ranges::equal(doubts, likelihood.sample().doubt, has_converged)) return round > 0;
    likelihood.change_sample().doubt = std::move(doubts);
  }
  return true;
}

Point reweigh(Likelihood& likelihood, Point point, bool softens) {
  constexpr int kMostRounds = 12;
  for (int round = 0; round < kMostRounds && std::isfinite(likelihood.at(point).cost); ++round) {
    const bool is_pinned_anew = pin_starts(likelihood, point);
    const bool has_moved = relinearise_sightings(likelihood, point) || is_pinned_anew;
    if (!(softens && update_doubts(likelihood, point)) && !has_moved) break;
    const double cost = likelihood.at(point).cost;
    point = minimise(likelihood, point, kRoundTolerance);
    if (!has_moved && is_small_gain(cost - likelihood.at(point).cost, point)) break;
  }
  return point;
}

}  // namespace fusegrad::host
