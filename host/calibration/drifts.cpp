#include "host/calibration/drifts.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>
#include <random>
#include <set>
#include <tuple>

#include "host/arrays/array_rows.hpp"
#include "host/calibration/best_fit.hpp"

namespace fusegrad::host {
namespace {

/// The gaps between each sender's successive messages about one object.
struct Repeats {
  Repeats(const Sample& sample, Index senders) : count(senders), usual_gap(senders) {
    std::vector<Index> order = counting(sample.size());
    const auto series = [&](Index i) { return std::pair(sample.group[i], sample.sender[i]); };
    std::ranges::sort(order, {}, [&](Index i) { return std::pair(series(i), sample.time[i]); });
    std::vector<std::vector<double>> gaps(senders);
    for (std::size_t at = 1; at < order.size(); ++at) {
      const auto [before, own] = std::pair(order[at - 1], order[at]);
      is_seen_twice =
          is_seen_twice || (sample.group[before] == sample.group[own] && series(before) != series(own));
      if (series(before) == series(own) && sample.time[own] > sample.time[before])
        gaps[sample.sender[own]].push_back(sample.time[own] - sample.time[before]);
    }
    for (Index sender = 0; std::vector<double> & own : gaps) {
      std::ranges::nth_element(own, own.begin() + std::ssize(own) / 2);
      count[sender] = static_cast<double>(own.size());
      usual_gap[sender++] = own.empty() ? 0 : own[own.size() / 2];
    }
  }

  std::vector<double> count;
  std::vector<double> usual_gap;
  bool is_seen_twice = false;  ///< Whether some object has two senders
};

class DriftSearch {
 public:
  DriftSearch(Likelihood& likelihood, Point point, const Learning& wanted)
      : likelihood_(likelihood),
        white_(likelihood.unknowns()),
        white_point_(std::move(point)),
        repeats_(likelihood.sample(), white_.senders()),
        times_(repeats_.usual_gap) {
    constexpr double kFewestRepeats = 10;
    for (Index sender = 0; sender < white_.senders(); ++sender) {
      if (wanted.has("drift", sender) && repeats_.count[sender] >= kFewestRepeats) senders_.push_back(sender);
    }
    const Problem& problem = likelihood.problem();
    if (problem.evidence != Evidence::innovation) return;
    if (!repeats_.is_seen_twice) senders_.clear();
    // Two senders cannot show which of them drifts more, and nor can senders that each measure something
    // else.
    const std::set heard(likelihood.sample().sender.begin(), likelihood.sample().sender.end());
    is_shared_ =
        senders_.size() == heard.size() && (heard.size() == 2 || !problem.settings.motion.measure.empty());
  }

  Point run() {
    if (!senders_.empty()) keep_those_that_persist();
    if (senders_.empty()) return back_to_white();
    Point point = first_guess();
    for (bool has_changed = true; has_changed;) {
      point = bounded(minimise(likelihood_, point, kRoundTolerance));
      has_changed = drop_the_faint(point);
      if (senders_.empty()) return back_to_white();
      if (has_changed) point = likelihood_.change_unknowns(drifting(), point);
    }
    return point;
  }

 private:
  Point back_to_white() {
    static_cast<void>(likelihood_.change_unknowns(white_, Point::Zero(likelihood_.unknowns().size())));
    return white_point_;
  }

  [[nodiscard]] Unknowns drifting() const {
    Learning learning = white_.learning();
    Tables start = white_.start();
    for (const Index sender : senders_) {
      learning.items.push_back({"drift", sender});
      start.at("drift_time").values[sender] = times_[is_shared_ ? senders_.front() : sender];
    }
    if (is_shared_) learning.shared.emplace_back("drift");
    return white_.with(std::move(learning), std::move(start));
  }

  /// The white fit with drifts, each of whose unknowns is `logarithm(sender)`.
  Point with_drifts(const auto& logarithm) {
    static_cast<void>(back_to_white());
    Point point = likelihood_.change_unknowns(drifting(), white_point_);
    for (Eigen::Index k = 0; k < point.size(); ++k) {
      if (const Unknowns::Unknown& own = likelihood_.unknowns()[k]; own.input == "drift")
        point[k] = logarithm(own.sender == kAllSenders ? senders_.front() : own.sender);
    }
    return point;
  }

  /// A score test: how steeply the cost falls with a faint drift, in standard deviations of that gradient.
  void keep_those_that_persist() {
    constexpr double kBeyondChance = 3.3;
    constexpr double kFaint = -7;
    const bool is_shared = std::exchange(is_shared_, false);
    std::vector<double> best(times_.size(), kBeyondChance);
    std::vector<double> best_times(times_.size());
    for (const double gaps : {3, 15, 75}) {
      std::ranges::transform(repeats_.usual_gap, times_.begin(), [gaps](double gap) { return gaps * gap; });
      const Point point =
          with_drifts([&](Index sender) { return white_.log_scale(white_point_, sender) + kFaint; });
      std::vector<double> sums(times_.size());
      std::vector<double> squares(times_.size());
      for (std::size_t i = 0;
           const double gradient : likelihood_.at(point).results.get<double>("grad_drift")) {
        const Index sender = likelihood_.sample().sender[i++];
        sums[sender] -= gradient;
        squares[sender] += 2 * gradient * gradient;  // Each pair of messages is in two gradients.
      }
      for (const Index sender : senders_) {
        if (const double score = sums[sender] / std::sqrt(squares[sender]); score > best[sender])
          std::tie(best[sender], best_times[sender]) = std::pair(score, times_[sender]);
      }
    }
    times_ = best_times;
    is_shared_ = is_shared;
    if (is_shared) std::ranges::fill(times_, std::ranges::max(best_times));
    std::erase_if(senders_, [&](Index sender) { return times_[sender] == 0; });
  }

  /// The logarithm of the senders' mean white factor, which shows how far they really are from each other.
  [[nodiscard]] double log_pooled_scale() const {
    double sum = 0;
    for (const Index sender : likelihood_.sample().sender)
      sum += std::exp(white_.log_scale(white_point_, sender));
    return std::log(sum / static_cast<double>(likelihood_.sample().size()));
  }

  Point first_guess() {
    const double pooled = log_pooled_scale();
    return with_drifts([&](Index sender) {
      if (!white_.learns_scale(sender)) return 0.0;
      return (is_shared_ ? pooled : std::max(pooled, white_.log_scale(white_point_, sender))) -
             std::numbers::ln2;
    });
  }

  /// In a track, errors that depend on the geometry look like a random walk, whose variance has no bound.
  Point bounded(Point point) {
    constexpr double kMostOverWhite = 4;
    if (likelihood_.problem().evidence != Evidence::innovation) return point;
    const double pooled = log_pooled_scale();
    bool has_changed = false;
    for (Eigen::Index k = 0; k < point.size(); ++k) {
      const Unknowns::Unknown& own = likelihood_.unknowns()[k];
      const Index sender = own.sender == kAllSenders ? senders_.front() : own.sender;
      if (own.input != "drift" || !white_.learns_scale(sender)) continue;
      const double most = std::max(pooled, is_shared_ ? pooled : white_.log_scale(white_point_, sender)) +
                          std::log(kMostOverWhite);
      if (point[k] <= most) continue;
      point[k] = most;
      likelihood_.hold(k);
      has_changed = true;
    }
    return has_changed ? minimise(likelihood_, point, kRoundTolerance) : point;
  }

  /// Drops each drift that makes successive errors no more alike than chance could. Returns whether there was
  /// any.
  bool drop_the_faint(const Point& point) {
    const Tables found = likelihood_.unknowns().at(point);
    const auto is_faint = [&](Index sender) {
      const double kept = std::exp(-repeats_.usual_gap[sender] / found.at("drift_time").values[sender]);
      return found.at("drift").values[sender] * kept * std::sqrt(repeats_.count[sender]) < 1;
    };
    if (is_shared_ && !std::ranges::all_of(senders_, is_faint)) return false;
    return std::erase_if(senders_, is_faint) > 0;
  }

  Likelihood& likelihood_;
  Unknowns white_;
  Point white_point_;
  Repeats repeats_;
  std::vector<double> times_;   // At which each drift time starts
  std::vector<Index> senders_;  // The senders that may have a drift
  bool is_shared_ = false;
};

/// So many rows that they show a drift well: of many short series some whole ones, and of long ones some
/// rows.
std::vector<Index> enough_rows(const Sample& sample, Index senders) {
  constexpr double kEnoughForASender = 600;
  constexpr double kEnoughInAll = 3000;
  constexpr double kEnoughForASeries = 32;
  const auto rows = static_cast<double>(sample.size());
  const std::vector<double> repeats = Repeats(sample, senders).count;
  const double repeated = std::reduce(repeats.begin(), repeats.end());
  const double share = std::max(kEnoughInAll, kEnoughForASender * senders) / rows;
  const double of_series = std::max(share, std::min(kEnoughForASeries * (rows - repeated) / rows, 1.0));
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): the same data gives the same fit.
  std::uniform_real_distribution<double> uniform;
  std::vector<double> lots(sample.size());
  std::ranges::generate(lots, [&] { return uniform(random); });
  std::vector<Index> kept = counting(repeated > 0 ? sample.size() : 0);
  std::erase_if(kept, [&](Index i) {
    return uniform(random) > of_series || lots[sample.group[i]] > share / of_series;
  });
  return kept;
}

/// Some residuals, as messages in the common frame. A target is a further sender that knows that they should
/// be 0.
Sample residuals_of(Likelihood& likelihood, const Point& point) {
  constexpr double kOfATarget = 1e-6;
  const Sample& sample = likelihood.sample();
  const Index senders = likelihood.unknowns().senders();
  const Likelihood::Evaluation& found = likelihood.at(point);
  std::vector<Index> rows = enough_rows(sample, senders);
  const std::size_t count = rows.size();
  std::set<Index> groups;
  for (std::size_t at = 0; at < count && likelihood.problem().evidence == Evidence::targets; ++at) {
    if (groups.insert(sample.group[rows[at]]).second) rows.push_back(rows[at]);
  }
  const std::size_t dim = found.dim;
  const std::vector<Index> own_groups = picked(sample.group, 1, rows);
  Sample some = sample.subset(rows, ranks_of({own_groups.begin(), own_groups.end()}));
  std::vector<double> means(rows.size() * dim);
  std::vector<double> covs = picked(found.results.get<double>("common_cov"), dim * dim, rows);
  for (std::size_t at = 0; at < rows.size(); ++at) {
    if (at < count) found.residual(rows[at], &means[at * dim]);
    for (double& entry : std::span(covs).subspan(at * dim * dim, dim * dim))
      entry *= (at < count ? 1 : kOfATarget) / some.doubt[at];
    if (at >= count) std::tie(some.sender[at], some.doubt[at]) = std::pair(senders, 1);
  }
  some.mean = {std::move(means), rows.size(), dim};
  some.cov = {std::move(covs), rows.size(), dim * dim};
  some.pose = some.pose_cov = {{}, rows.size(), 0};
  some.sighting_error.clear();
  return some;
}

}  // namespace

Point add_drifts(Likelihood& likelihood, Point point, const Learning& wanted) {
  return DriftSearch(likelihood, std::move(point), wanted).run();
}

std::optional<Tables> drifts_of_residuals(Likelihood& likelihood, const Point& point,
                                          const Learning& wanted) {
  if (likelihood.at(point).dim > kMaxStateDim) return {};
  Sample residuals = residuals_of(likelihood, point);
  if (residuals.size() == 0) return {};
  const Index senders = likelihood.unknowns().senders();
  Learning factors;
  Learning drifts;
  for (Index sender = 0; sender < senders; ++sender) {
    if (likelihood.unknowns().learns_scale(sender)) factors.items.push_back({"scale", sender});
    if (wanted.has("drift", sender)) drifts.items.push_back({"drift", sender});
  }
  const Operation settings{.name = "fuse"};
  const Problem problem{likelihood.problem().runtime,
                        settings,
                        Evidence::disagreement,
                        {},
                        nullptr,
                        [&](std::size_t, double cost) { likelihood.problem().on_evaluation(0, cost); },
                        true};
  const std::vector<double> no_delays(senders + 1);
  const Unknowns unknowns(settings, factors,
                          start_of(settings, {{"delay", no_delays}}, residuals, factors, 0));
  Likelihood own(problem, unknowns, std::move(residuals));
  const Point found = add_drifts(own, Point::Zero(unknowns.size()), drifts);
  if (!own.unknowns().learns("drift")) return {};
  const BestFit best = best_fit_near(own, found, CalibrationOptions().most_exact_errors);
  return own.unknowns().results(best.curvature.minimum(), best.curvature.errors());
}

}  // namespace fusegrad::host
