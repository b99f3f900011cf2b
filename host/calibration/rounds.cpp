#include "host/calibration/rounds.hpp"

#include <bit>
#include <cmath>
#include <functional>
#include <random>

#include "host/arrays/array_rows.hpp"
#include "host/arrays/chi_squared.hpp"
#include "host/calibration/aim.hpp"
#include "host/calibration/delays.hpp"
#include "host/calibration/doubts.hpp"
#include "host/calibration/search.hpp"
#include "host/calibration/starts.hpp"

namespace fusegrad::host {
namespace {

/// One track keeps one lane of one core busy, so a few long ones are cut into pieces. Each piece loses only
/// the evidence of its first rows.
std::vector<Index> cut_long_tracks(const Sample& all, const std::vector<Index>& rows,
                                   const std::vector<Index>& groups, const std::vector<double>& delays) {
  constexpr std::size_t kMostPieces = 8;
  constexpr std::size_t kShortest = 1500;
  const std::size_t length = std::max(rows.size() / kMostPieces, kShortest);
  std::vector<std::vector<Index>> tracks(groups.empty() ? 0 : std::ranges::max(groups) + 1);
  for (Index i = 0; const Index group : groups) tracks[group].push_back(i++);
  std::vector<Index> pieces(rows.size());
  for (std::size_t first = 0; std::vector<Index> & own : tracks) {
    const std::size_t count = std::bit_floor(std::max<std::size_t>(own.size() / length, 1));
    if (count > 1)
      std::ranges::sort(own, {}, [&](Index i) { return all.time[rows[i]] - delays[all.sender[rows[i]]]; });
    for (std::size_t at = 0; at < own.size(); ++at)
      pieces[own[at]] = static_cast<Index>(first + at * count / own.size());
    first += count;
  }
  return pieces;
}

}  // namespace

Rounds::Rounds(const Problem& problem, const Unknowns& unknowns, Sample sample,
               std::function<void(int, std::size_t)> on_round)
    : problem_(problem),
      gate_(problem.settings.sensors.gate),
      on_round_(std::move(on_round)),
      everything_(problem, unknowns, std::move(sample)) {}

Point Rounds::run() {
  constexpr int kMostRounds = 20;
  Point point = Point::Zero(everything_.unknowns().size());
  const bool is_aimed = aim(everything_, point);
  if (!is_aimed) find_delays(everything_, point);
  delays_ = everything_.unknowns().at(point).at("delay").values;
  choose(first_rows(point), point);
  if (is_aimed) point = shift(*fit_, point);
  if (gate_ > 0) lost_tail_ = tail_lost_to_the_gate();
  const bool restarts = softens() && problem_.evidence == Evidence::innovation;
  if (restarts) update_doubts(*fit_, point);  // Otherwise outliers pass for motion.
  point = gate_ > 0 ? approach_without_outliers(point) : approach(*fit_, point);
  pin_starts(*fit_, point);
  const double tolerance = gate_ > 0 || restarts ? 1 : kLastTolerance;
  point = minimise(*fit_, point, tolerance);
  if (restart_collapsed(*fit_, point)) point = minimise(*fit_, point, tolerance);
  if (restarts) point = reweigh(*fit_, point, true);
  for (bool has_converged = false; !has_converged && round_ < kMostRounds;) {
    const Point earlier = point;
    const bool has_changed = choose(everything_.screen(with_lost_tail(point), gate_, true), point);
    if (!has_changed && gate_ == 0) break;
    pin_starts(*fit_, point);
    if (restarts) update_doubts(*fit_, point);
    const double cost = fit_->at(earlier).cost;
    point = minimise(*fit_, point, kRoundTolerance);
    has_converged = is_small_gain(cost - fit_->at(point).cost, point);
  }
  return reweigh(*fit_, point, softens());
}

Point Rounds::with_lost_tail(Point point) const {
  for (Eigen::Index k = 0; k < point.size(); ++k)
    point[k] += everything_.unknowns()[k].is_logarithm() ? lost_tail_ : 0;
  return point;
}

/// The first fits need only come close, so of the many sightings of one object they take a sample. A track
/// needs them all.
Likelihood::Screening Rounds::first_rows(const Point& point) {
  constexpr Index kEnoughForASender = 600;
  constexpr Index kEnoughForAGroup = 32;
  Likelihood::Screening screening = everything_.screen(point, 0, false);
  if (problem_.evidence == Evidence::innovation) return screening;
  const Sample& all = everything_.sample();
  std::vector<Index> rows(everything_.unknowns().senders());
  for (const Index row : all.row) rows[all.sender[row]] += screening.status[row] == Status::ok ? 1 : 0;
  std::mt19937 random(1);
  for (const Index row : all.row) {
    const Index stride =
        std::min(rows[all.sender[row]] / kEnoughForASender, everything_.members_with(row) / kEnoughForAGroup);
    if (stride > 1 && random() % stride != 0) screening.status[row] = Status::superseded;
  }
  return screening;
}

/// Makes the valid rows those of the fit. Returns whether they are others than before.
bool Rounds::choose(Likelihood::Screening screening, const Point& point) {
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
    // A nonlinear track's start is a search, which would cost more than a cut saves.
    if (problem_.evidence == Evidence::innovation && is_linear(problem_.settings.motion))
      groups = cut_long_tracks(all, rows, groups, delays_);
    if (fit_ && rows == fit_->sample().row && groups == fit_->sample().group) return !is_first;
    round_ += is_first ? 1 : 0;
    on_round_(round_, rows.size());
    fit_ =
        std::make_unique<Likelihood>(problem_, everything_.unknowns(), all.subset(rows, std::move(groups)));
    if (std::isfinite(fit_->at(point).cost)) return true;
    // Without an outlier, its group may lack an axis.
    const std::vector<Status>& faults = fit_->at(point).results.get<Status>("status");
    for (std::size_t i = 0; i < rows.size(); ++i) status_[rows[i]] = faults[i];
  }
}

/// Even a few misread rows can lead a fit so far astray that no gate finds them afterwards. So they are
/// trimmed before it starts, and again whenever it has come so much closer that more may show.
Point Rounds::approach_without_outliers(Point point) {
  constexpr int kMostIterations = 4;
  const std::unique_ptr<Likelihood> valid = std::move(fit_);
  round_ = 0;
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

/// Far from the fit the covariances make a poor gate, so this one goes by each sender's median.
Likelihood::Screening Rounds::trimmed(Likelihood& valid, const Point& point) {
  const std::vector<double> beyond = excesses(valid, point, gate_, false);
  Likelihood::Screening screening = first_rows(point);
  for (std::size_t i = 0; i < beyond.size(); ++i) {
    if (beyond[i] > 1) screening.status[valid.sample().row[i]] = Status::gated;
  }
  return screening;
}

double Rounds::tail_lost_to_the_gate() const {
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
  return -tests_each * std::log(after_one_test);
}

}  // namespace fusegrad::host
