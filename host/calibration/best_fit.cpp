#include "host/calibration/best_fit.hpp"

#include <algorithm>
#include <cmath>
#include <optional>
#include <utility>

namespace fusegrad::host {
namespace {

class Finish {
 public:
  Finish(Likelihood& likelihood, Point point, std::size_t most_exact)
      : likelihood_(likelihood), most_exact_(most_exact), point_(std::move(point)) {}

  BestFit run() {
    constexpr int kMostRefits = 4;
    Curvature curvature = converge();
    for (int refit = 0; refit < kMostRefits && hold_open_factors(curvature.errors()); ++refit) {
      point_ = minimise(likelihood_, point_, kLastTolerance);
      curvature = converge();
    }
    for (int refit = 0; refit < kMostRefits && slide_towards_the_start(curvature); ++refit)
      curvature = converge();
    return {curvature, has_converged(curvature)};
  }

 private:
  [[nodiscard]] double size() const { return static_cast<double>(point_.size()); }

  bool has_converged(const Curvature& curvature) {
    constexpr double kFarthest = 0.3;  // In standard errors
    return curvature.distance() < kFarthest * std::sqrt(1 + size() / 100) &&
           std::isfinite(likelihood_.at(point_, true).cost);
  }

  Curvature converge() {
    constexpr int kMostAttempts = 3;
    for (int attempt = 1;; ++attempt) {
      Curvature curvature(likelihood_, point_, most_exact_);
      point_ = curvature.minimum();
      const bool is_done = has_converged(curvature) && curvature.first_distance() < std::sqrt(size());
      if (is_done || point_.size() == 0 || attempt == kMostAttempts) return curvature;
      point_ = minimise(likelihood_, point_, kLastTolerance * std::pow(0.1, attempt - 1));
    }
  }

  /// A factor that the data leave open has often sunk to where its sender is believed outright. Each goes
  /// back towards its start until the cost resists, and is held there. If the cost falls on the way, the
  /// search had only stranded it, and it stays free. Returns whether there was any.
  bool hold_open_factors(const Eigen::VectorXd& errors) {
    constexpr double kClearGain = 0.5;
    std::vector<Eigen::Index> open;
    for (Eigen::Index k = 0; k < point_.size(); ++k) {
      if (!likelihood_.unknowns()[k].is_logarithm() || likelihood_.holds(k)) continue;
      if (!has_vanished(k) && !std::isinf(errors[k])) continue;
      has_no_least_ = has_no_least_ || has_vanished(k);
      open.push_back(k);
    }
    if (open.empty()) return false;
    const double cost = likelihood_.at(point_).cost;
    for (const Eigen::Index k : open)
      point_[k] = has_no_least_
                      ? 0
                      : std::clamp(point_[k], -Unknowns::kLargestLogarithm, Unknowns::kLargestLogarithm);
    if (const auto [least, best] = walk_towards_the_start(open); least < cost - kClearGain) {
      point_ = best;
    } else {
      for (const Eigen::Index k : open) likelihood_.hold(k);
    }
    return true;
  }

  /// Returns the least cost on the way, and its point.
  std::pair<double, Point> walk_towards_the_start(std::vector<Eigen::Index> moving) {
    constexpr double kSteepest = 0.5;  // Near 0, that is also what the factor adds to the cost.
    std::pair<double, Point> best{INFINITY, point_};
    while (!moving.empty()) {
      Point next = point_;
      for (const Eigen::Index k : moving) next[k] -= std::clamp(next[k], -1.0, 1.0);
      const Likelihood::Evaluation& found = likelihood_.at(next);
      if (found.cost < best.first) best = {found.cost, next};
      const auto resists = [&](Eigen::Index k) {
        return !((point_[k] > 0 ? -1 : 1) * found.gradient[k] < kSteepest);
      };
      if (std::erase_if(moving, resists) > 0) continue;  // Their steps have swayed the others' gradients.
      point_(moving) = next(moving);
      std::erase_if(moving, [&](Eigen::Index k) { return point_[k] == 0; });
    }
    return best;
  }

  /// Where senders agree exactly, the cost falls with their factors until only rounding is left. There is no
  /// best fit then, and the open factors go all the way back.
  [[nodiscard]] bool has_vanished(Eigen::Index k) const {
    constexpr double kRounding = 1e-12;
    const Unknowns& unknowns = likelihood_.unknowns();
    const Index sender = unknowns[k].sender;
    if (unknowns[k].input != "scale" || point_[k] >= 0 || sender == kAllSenders || unknowns.drift_of(sender))
      return false;
    if (point_[k] <= -Unknowns::kLargestLogarithm) return true;
    return unknowns.start_of(k) * std::exp(point_[k]) <
           kRounding * kRounding * squares_in_sigmas_(sender, unknowns[k].column);
  }

  /// For each sender and axis, the largest square of a mean over its variance.
  static Eigen::MatrixXd squares_in_sigmas(const Likelihood& likelihood) {
    const Sample& sample = likelihood.sample();
    const std::size_t dim = sample.dim();
    Eigen::MatrixXd squares = Eigen::MatrixXd::Zero(likelihood.unknowns().senders(), dim);
    for (std::size_t i = 0; i < sample.size(); ++i) {
      for (std::size_t j = 0; j < dim; ++j) {
        const double square = sample.mean[i][j] * sample.mean[i][j] / sample.cov[i][j * dim + j];
        if (std::isfinite(square))
          squares(sample.sender[i], j) = std::max(squares(sample.sender[i], j), square);
      }
    }
    return squares;
  }

  /// A flat valley may bend, so a slide along it is followed by a search. Returns whether it has moved.
  bool slide_towards_the_start(const Curvature& curvature) {
    constexpr double kAsGood = 0.1;
    const std::optional<Point> nearest = curvature.nearest_the_start();
    if (!nearest) return false;
    const double cost = likelihood_.at(point_).cost;
    Point moved = minimise(likelihood_, *nearest, kLastTolerance);
    if (!(likelihood_.at(moved).cost < cost + kAsGood)) return false;
    point_ = std::move(moved);
    return true;
  }

  Likelihood& likelihood_;
  std::size_t most_exact_;
  Point point_;
  bool has_no_least_ = false;
  Eigen::MatrixXd squares_in_sigmas_ = squares_in_sigmas(likelihood_);
};

}  // namespace

BestFit best_fit_near(Likelihood& likelihood, Point point, std::size_t most_exact_errors) {
  return Finish(likelihood, std::move(point), most_exact_errors).run();
}

}  // namespace fusegrad::host
