/// The rounds of a calibration, each of which chooses rows and fits them.
#include "fusegrad/calibrate.hpp"

#include <cmath>
#include <functional>
#include <memory>
#include <random>
#include <tuple>

#include "host/arrays/array_rows.hpp"
#include "host/arrays/chi_squared.hpp"
#include "host/calibration/aim.hpp"
#include "host/calibration/best_fit.hpp"
#include "host/calibration/search.hpp"
#include "host/calibration/stillness.hpp"

namespace fusegrad {
namespace host {
namespace {

constexpr double kLowestGate = 0.95;  // Making up for the lost tail overshoots by 5% here, and by 17% at 0.9.
constexpr int kMostRounds = 20;
constexpr double kRoundTolerance = 0.3;  // In standard errors

Evidence evidence_in(const Operation& settings, const ArrayViews& inputs, bool has_truth) {
  const bool has_fixed_targets = inputs.contains("target_mean") || inputs.contains("target_cov");
  if (has_truth && has_fixed_targets)
    throw std::invalid_argument("targets either move or stand still, not both");
  if (has_truth && !inputs.contains("time"))
    throw std::invalid_argument("a `target` with times needs the time of each message");
  const bool has_targets = has_truth || has_fixed_targets;
  if (settings.motion.model.empty()) return has_targets ? Evidence::targets : Evidence::disagreement;
  if (has_targets) throw std::invalid_argument("a calibration takes a `motion` or a `target`, not both");
  return Evidence::innovation;
}

class Rounds {
 public:
  Rounds(const Runtime& runtime, const Operation& settings, const ArrayViews& inputs,
         const CalibrationOptions& options, Sample sample)
      : options_(options),
        gate_(settings.sensors.gate),
        unknowns_(settings, inputs, options, sample),
        problem_{runtime,
                 settings,
                 unknowns_,
                 evidence_in(settings, inputs, options.truth != nullptr),
                 only(inputs, {"target_mean", "target_cov"}),
                 options.truth.get(),
                 [this](std::size_t rows, double cost) { report(rows, cost); }},
        everything_(problem_, std::move(sample)) {}

  Calibration run() {
    Point point = Point::Zero(unknowns_.size());
    const bool is_aimed = aim(problem_, everything_.sample(), options_.anchor, point);
    choose(first_rows(point), point);
    if (is_aimed) point = shift(*fit_, point);
    const Point lost_tail = gate_ > 0 ? tail_lost_to_the_gate() : Point::Zero(point.size());
    point = gate_ > 0 ? approach_without_outliers(point) : approach(*fit_, point);
    const double tolerance = gate_ > 0 ? 1 : kLastTolerance;
    point = minimise(*fit_, point, tolerance);
    if (restart_collapsed(*fit_, point)) point = minimise(*fit_, point, tolerance);
    bool has_converged = false;
    while (!has_converged && progress_.round < kMostRounds) {
      const Point earlier = point;
      const bool has_changed = choose(everything_.screen(point + lost_tail, gate_), point);
      if (!has_changed && gate_ == 0) break;
      const double cost = fit_->at(earlier).cost;
      point = minimise(*fit_, point, kRoundTolerance);
      // A move of s standard errors in every unknown lowers the cost by s²/2 for each.
      has_converged = cost - fit_->at(point).cost <= 0.05 * static_cast<double>(point.size());
    }
    if (options_.softens && gate_ == 0 && problem_.evidence != Evidence::innovation) point = soften(point);
    if (problem_.evidence == Evidence::disagreement && objects_move(*fit_, point))
      throw std::runtime_error("the senders agree that the objects move, so give a `motion`");
    return finish(point, lost_tail);
  }

 private:
  void report(std::size_t rows, double cost) {
    ++progress_.evaluations;
    if (!fit_ || rows != fit_->sample().size()) return;  // It only chose the next rows.
    std::tie(progress_.rows, progress_.cost) = std::tie(rows, cost);
    if (options_.progress) options_.progress(progress_);
  }

  /// The first fits need only come close, so of the many sightings of one object they take a sample. A track
  /// needs them all.
  Likelihood::Screening first_rows(const Point& point) {
    constexpr Index kEnoughForASender = 600;
    constexpr Index kEnoughForAGroup = 32;
    Likelihood::Screening screening = everything_.screen(point, 0);
    if (problem_.evidence == Evidence::innovation) return screening;
    const Sample& all = everything_.sample();
    std::vector<Index> rows(unknowns_.senders());
    for (const Index row : all.row) rows[all.sender[row]] += screening.status[row] == Status::ok ? 1 : 0;
    std::mt19937 random(1);
    for (const Index row : all.row) {
      const Index stride = std::min(rows[all.sender[row]] / kEnoughForASender,
                                    everything_.members_with(row) / kEnoughForAGroup);
      if (stride > 1 && random() % stride != 0) screening.status[row] = Status::superseded;
    }
    return screening;
  }

  /// Makes the valid rows those of the fit. Returns whether they are others than before.
  bool choose(Likelihood::Screening screening, const Point& point) {
    const Sample& all = everything_.sample();
    status_ = std::move(screening.status);
    for (bool is_first = true;; is_first = false) {
      std::vector<Index> rows;
      std::vector<std::int64_t> keys;
      for (const Index row : all.row) {
        if (status_[row] != Status::ok) continue;
        rows.push_back(row);
        keys.push_back(std::int64_t{all.group[row]} << 32 |
                       (screening.segment.empty() ? 0 : screening.segment[row]));
      }
      if (problem_.evidence != Evidence::targets) drop_loners(rows, keys);
      std::vector<Index> groups = ranks_of(keys);
      if (fit_ && rows == fit_->sample().row && groups == fit_->sample().group) return !is_first;
      progress_.round += is_first ? 1 : 0;
      fit_ = std::make_unique<Likelihood>(problem_, all.subset(rows, std::move(groups)));
      if (std::isfinite(fit_->at(point).cost)) return true;
      // Without an outlier, its group may lack an axis.
      const std::vector<Status>& faults = fit_->at(point).results.get<Status>("status");
      for (std::size_t i = 0; i < rows.size(); ++i) status_[rows[i]] = faults[i];
    }
  }

  /// Even a few misread rows can lead a fit so far astray that no gate finds them afterwards. So they are
  /// trimmed before it starts, and again whenever it has come so much closer that more may show.
  Point approach_without_outliers(Point point) {
    constexpr int kMostIterations = 4;
    const std::unique_ptr<Likelihood> valid = std::move(fit_);
    progress_.round = 0;
    for (int iteration = 0; iteration < kMostIterations; ++iteration) {
      const std::vector<Status> earlier = status_;
      choose(trimmed(*valid, point), point);
      const auto is_newly_gated = [](Status now, Status before) {
        return now == Status::gated && before == Status::ok;
      };
      if (iteration > 0 && std::ranges::equal(status_, earlier, std::not_fn(is_newly_gated))) break;
      const double cost = fit_->at(point).cost;
      point = approach(*fit_, point);
      if (iteration > 0 && cost - fit_->at(point).cost < 0.5 * static_cast<double>(fit_->sample().size()))
        break;
    }
    return point;
  }

  /// Each message's squared residual over the quantile that its sender's median would go with. With
  /// `trusts_noise`, a median that is less than the covariances promise counts as that.
  std::vector<double> excesses(Likelihood& some, const Point& point, double probability,
                               bool trusts_noise) const {
    const Sample& used = some.sample();
    const Likelihood::Evaluation& found = some.at(point);
    std::vector<double> squares(used.size());
    std::vector<std::vector<double>> by_sender(unknowns_.senders());
    for (std::size_t i = 0; i < used.size(); ++i)
      by_sender[used.sender[i]].push_back(
          squares[i] = std::fmin(found.squared_residual(i) * some.doubts()[i], INFINITY));
    for (std::vector<double>& own : by_sender)
      std::ranges::nth_element(own, own.begin() + std::ssize(own) / 2);
    const auto degrees = static_cast<double>(found.dim);
    const double median = chi_squared_quantile(0.5, degrees);
    const double most = chi_squared_quantile(probability, degrees) / median;
    for (std::size_t i = 0; i < used.size(); ++i) {
      const std::vector<double>& own = by_sender[used.sender[i]];
      squares[i] /= most * std::max(own[own.size() / 2], trusts_noise ? median : 0);
    }
    return squares;
  }

  /// Far from the fit the covariances make a poor gate, so this one goes by each sender's median.
  Likelihood::Screening trimmed(Likelihood& valid, const Point& point) {
    const std::vector<double> beyond = excesses(valid, point, gate_, false);
    Likelihood::Screening screening = first_rows(point);
    for (std::size_t i = 0; i < beyond.size(); ++i) {
      if (beyond[i] > 1) screening.status[valid.sample().row[i]] = Status::gated;
    }
    return screening;
  }

  /// Widens each outlier's covariance until it is no longer one, and fits again, until that settles.
  Point soften(Point point) {
    constexpr double kQuantile = 0.999;
    const auto is_settled = [](double now, double before) { return std::abs(now - before) <= 0.02 * now; };
    for (int round = 0; round < kMostRounds; ++round) {
      std::vector<double> doubts = excesses(*fit_, point, kQuantile, true);
      for (double& doubt : doubts) doubt = std::isfinite(doubt) ? std::max(doubt, 1.0) : 1;
      if (std::ranges::equal(doubts, fit_->doubts(), is_settled)) break;
      fit_->set_doubts(std::move(doubts));
      point = minimise(*fit_, point, kRoundTolerance);
    }
    return point;
  }

  /// What to add to each logarithm, since a gate leaves only so much of a Gaussian's covariance.
  [[nodiscard]] Point tail_lost_to_the_gate() const {
    const auto dim = static_cast<double>(fit_->sample().dim());
    const double after_one_test = chi_squared_probability(chi_squared_quantile(gate_, dim), dim + 2) / gate_;
    // A group of n has n − 1 independent differences, and they face n tests; a pair faces one.
    double differences = 0;
    double tests = 0;
    for (std::size_t i = 0; i < fit_->sample().size(); ++i) {
      differences += 1 - 1.0 / fit_->members_with(i);
      tests += fit_->members_with(i) > 2 ? 1 : 0.5;
    }
    const double tests_each =
        problem_.evidence == Evidence::disagreement && differences > 0 ? tests / differences : 1;
    return Point::NullaryExpr(unknowns_.size(), [&](Eigen::Index k) {
      return unknowns_[k].is_logarithm() ? -tests_each * std::log(after_one_test) : 0;
    });
  }

  Calibration finish(const Point& point, const Point& lost_tail) {
    const BestFit best = best_fit_near(*fit_, point, options_.most_exact_errors);
    Calibration result;
    result.converged = best.converged;
    result.has_exact_errors = best.has_exact_errors;
    result.inputs =
        unknowns_.results(best.point + (best.point.array() == 0).select(0, lost_tail), best.errors);
    result.status = status_;
    std::tie(result.cost_before, result.residual_before) = summary_at(Point::Zero(point.size()));
    std::tie(result.cost, result.residual) = summary_at(best.point);
    result.evaluations = progress_.evaluations;
    return result;
  }

  std::pair<double, std::vector<double>> summary_at(const Point& point) {
    const Likelihood::Evaluation& found = fit_->at(point);
    std::vector<double> residuals(status_.size() * found.dim, NAN);
    for (std::size_t i = 0; const Index row : fit_->sample().row)
      found.residual(i++, &residuals[row * found.dim]);
    return {found.cost, std::move(residuals)};
  }

  const CalibrationOptions& options_;
  double gate_;
  Unknowns unknowns_;
  Problem problem_;
  Likelihood everything_;
  std::unique_ptr<Likelihood> fit_;
  std::vector<Status> status_;
  CalibrationProgress progress_;
};

}  // namespace
}  // namespace host

ArrayViews Calibration::applied_to(ArrayViews arrays) const {
  for (const auto& [name, input] : inputs) arrays[name] = {input.values, input.shape};
  return arrays;
}

Calibration calibrate(const Runtime& runtime, const Operation& settings, const ArrayViews& inputs,
                      const CalibrationOptions& options) {
  host::check_names(
      "calibrate", inputs, 4,
      {"mean", "cov", "sender", "group", "time", "pose", "pose_cov", "bias", "scale", "delay", "mount",
       "lever", "correct_params", "process_noise", "motion_params", "target_mean", "target_cov"});
  settings.sensors.check();
  if (settings.sensors.gate > 0 && settings.sensors.gate < host::kLowestGate)
    throw std::invalid_argument("this `gate` cuts too much to calibrate on; give 0.95 or more");
  return host::Rounds(runtime, settings, inputs, options, host::Sample::read(runtime, settings, inputs))
      .run();
}

}  // namespace fusegrad
