#pragma once

#include <memory>
#include <vector>

#include "host/calibration/likelihood.hpp"

namespace fusegrad::host {

/// The rounds of a calibration, each of which chooses rows and fits them.
class Rounds {
 public:
  /// `on_round` is told the number of each, from 1, and its rows.
  Rounds(const Problem& problem, const Unknowns& unknowns, Sample sample,
         std::function<void(int round, std::size_t rows)> on_round);

  /// Returns a point that is close to the best one, for the rows that it has chosen.
  Point run();

  [[nodiscard]] Likelihood& fit() const { return *fit_; }
  [[nodiscard]] const std::vector<Status>& status() const { return status_; }
  [[nodiscard]] bool softens() const {
    return gate_ == 0 && problem_.settings.motion.outliers == Outliers::soften;
  }
  /// What to add to the logarithm of each variance, since a gate leaves only so much of a Gaussian's.
  [[nodiscard]] double lost_tail() const { return lost_tail_; }

 private:
  Likelihood::Screening first_rows(const Point& point);
  bool choose(Likelihood::Screening screening, const Point& point);
  Point approach_without_outliers(Point point);
  Likelihood::Screening trimmed(Likelihood& valid, const Point& point);
  [[nodiscard]] double tail_lost_to_the_gate() const;
  [[nodiscard]] Point with_lost_tail(Point point) const;

  const Problem& problem_;
  double gate_;
  std::function<void(int, std::size_t)> on_round_;
  Likelihood everything_;
  std::unique_ptr<Likelihood> fit_;
  std::vector<Status> status_;
  std::vector<double> delays_;  // Once they have been scanned
  int round_ = 0;
  double lost_tail_ = 0;
};

}  // namespace fusegrad::host
