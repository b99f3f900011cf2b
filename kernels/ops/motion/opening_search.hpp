#pragma once

#include <cmath>

#include "kernels/linalg/cancelling.hpp"
#include "kernels/ops/motion/opening.hpp"

namespace fusegrad::kernels {

/// Finds the best start of an `Opening`, by Levenberg–Marquardt from several guesses.
///
/// The opening first has twice as many measured axes as the state has. It doubles until it fixes the start so
/// well that the models are nearly linear around it, or until no one path fits it any longer. A few messages
/// can agree on a wrong path by calling the rest outliers, so an opening that has any doubles at least twice.
template <class Dim>
class OpeningSearch {
 public:
  using Point = Vector<double, Dim>;
  using Fit = typename Opening<Dim>::Fit;

  FUSEGRAD_NOINLINE explicit OpeningSearch(const Opening<Dim>& opening)
      : opening_(opening), job_(opening.inputs().job), k_(job_.sizes.k()), start_(guess(0, 0)) {
    Index kept = 0;
    for (int round = 0, wanted = 2 * k_; grow(wanted) || round == 0; ++round, wanted *= 2) {
      Fit best = descend(start_, kRough);
      // A path that suited fewer messages may be far from the best, as when it spins on the spot. So every
      // round has a fresh guess.
      const int count = round < 2 || best.misfits() ? guess_count() : 1;
      try_guesses(best, count, 0);
      if (best.outliers > 0 && may_guess_from_second()) try_guesses(best, count, 1);
      if (round > 0 && best.misfits()) break;
      start_ = best.start;
      kept = last_;
      if ((best.outliers == 0 || round >= 2) && is_nearly_linear(best)) break;
    }
    last_ = kept;
    start_ = descend(start_, kExact).start;
  }

  [[nodiscard]] FUSEGRAD_KERNEL const Point& start() const { return start_; }
  /// The position of the opening's last message.
  [[nodiscard]] FUSEGRAD_KERNEL Index last() const { return last_; }
  /// The furthest position that it looked at, which may be past the track's end.
  [[nodiscard]] FUSEGRAD_KERNEL Index reach() const { return reach_; }

 private:
  // Squared steps, in standard deviations, at which a descent stops
  static constexpr double kRough = 1e-4;
  static constexpr double kExact = 1e-22;
  static constexpr int kDirections = 8;

  /// Returns whether it took in any message.
  FUSEGRAD_NOINLINE bool grow(int wanted) {
    const int before = messages_;
    for (Index at = messages_ > 0 ? last_ + 1 : 0; axes_ < wanted && messages_ < kLongestOpening; ++at) {
      reach_ = at;
      if (at == opening_.length()) break;
      const int measured = opening_.axes(at);
      if (measured == 0) continue;
      if (opening_.time(at) - opening_.time(last_) > job_.motion.max_age) break;
      axes_ += measured;
      last_ = at;
      ++messages_;
    }
    return messages_ > before;
  }

  [[nodiscard]] FUSEGRAD_KERNEL int guess_count() const {
    return job_.models.measure != nullptr ? 2 * kDirections : kDirections;
  }

  /// Where messages give axes of the state outright, an outlier in the first spoils every guess made from it.
  [[nodiscard]] FUSEGRAD_KERNEL bool may_guess_from_second() const {
    return job_.models.measure == nullptr && last_ > 0 && opening_.axes(1) > 0;
  }

  [[nodiscard]] FUSEGRAD_NOINLINE Fit descend(const Point& from, double tolerance) const {
    const int most_steps = tolerance < kRough ? 500 : 50;  // Among outliers it converges only linearly.
    constexpr double kBelowRounding = 1e-8;                // The cost cannot judge such a step.
    Fit best = opening_.fit(from, last_);
    double damping = tolerance < kRough ? 1e-9 : 1e-3;
    for (int iteration = 0; iteration < most_steps && std::isfinite(best.cost); ++iteration) {
      const auto [step, gain] = Opening<Dim>::damped(best.normal, damping).solve(best.descent);
      if (!(gain > tolerance * min(1.0, 1e-6 / damping))) break;
      const Fit next = opening_.fit(best.start + step, last_);
      const bool is_better = next.cost < best.cost + (gain < kBelowRounding ? kBelowRounding : 0);
      if (is_better) best = next;
      damping = max(is_better ? damping / 10 : max(10 * damping, 1e-4), 1e-12);
    }
    return best;
  }

  /// Descends from so many guesses, and keeps the best fit. The first of equal fits wins, unless it goes
  /// backwards.
  FUSEGRAD_NOINLINE void try_guesses(Fit& best, int count, Index at) const {
    constexpr double kEqual = 0.01;
    for (int number = 1; number <= count; ++number) {
      const Fit found = descend(guess(number, at), kRough);
      const int gain = reversals(best.start) - reversals(found.start);
      if (found.cost < best.cost + (gain > 0 ? kEqual : -kEqual)) best = found;
    }
  }

  [[nodiscard]] FUSEGRAD_KERNEL int reversals(const Point& x) const {
    int count = 0;
    for (int j = 0; j < k_; ++j)
      count += job_.guesses[j] == Guess::speed && (x[j] < 0) != (job_.initial_mean[j] < 0) ? 1 : 0;
    return count;
  }

  /// Guess 0 has the own axes of the message at that position, and the job's initial values. The others turn
  /// each angle, and go round the sensors. A second lap lies among them, since a descent from outside often
  /// ends at a mirror image.
  [[nodiscard]] FUSEGRAD_NOINLINE Point guess(int number, Index at) const {
    const auto seen = load_messages<double, Dim>(job_, opening_.rows(at));
    const auto picks = opening_.inputs().matrix(opening_.rows(at));
    const auto measured = measured_axes(diagonal(seen.cov));
    const auto known = transposed(picks) * only_on(measured, Point(seen.mean.dim(), 1));
    Point x = transposed(picks) * only_on(measured, seen.mean);
    const Surroundings around =
        number > 0 && job_.models.measure != nullptr ? surroundings() : Surroundings{};
    const double turn = 2 * kPi * (number - 0.5) / kDirections;
    const double side = number % 2 == 1 ? 1 : -1;
    const double radius = number > kDirections ? around.size / 10 : around.size;
    const Vector3<double> place =
        around.centre + radius * Vector3<double>{std::cos(turn), std::sin(turn), side / 3};
    FUSEGRAD_SHARE(crew, j, 0, k_) {
      if (known[j] > 0) continue;
      const Guess kind = number > 0 ? job_.guesses[j] : Guess::given;
      x[j] = job_.initial_mean[j] + (kind == Guess::angle ? 3 * turn : 0) +
             (kind == Guess::either_side ? side * around.size : 0);
      if (kind >= Guess::x) x[j] = place[static_cast<int>(kind) - static_cast<int>(Guess::x)];
    }
    return x;
  }

  struct Surroundings {
    Vector3<double> centre;  ///< The centre of the sensors
    double size;             ///< How far apart they are, or how large their readings, whichever is more
  };

  [[nodiscard]] FUSEGRAD_NOINLINE Surroundings surroundings() const {
    Vector3<double> sum{};
    Vector3<double> first{};
    double size = 0;
    for (Index at = 0; at <= last_; ++at) {
      if (opening_.axes(at) == 0) continue;
      const Rows<double> rows = opening_.rows(at);
      Vector3<double> sensor{};
      const Operand& frame = job_.values.frame;
      for (int k = 0; frame.data != nullptr && k < 6; ++k)
        sensor[k % 3] +=
            gather<double>(frame.as<double>() + k / 3 * (kFrameSize / 2) + k % 3, rows, frame.stride);
      if (at == 0) first = sensor;
      sum = sum + sensor;
      size = max(size, std::sqrt(dot(sensor - first, sensor - first)));
      const auto seen = load_messages<double, Dim>(job_, rows);
      for (int i = 0; at == 0 && i < seen.mean.dim(); ++i) {
        const bool is_angle = job_.is_angle != nullptr && job_.is_angle[i] != 0;
        if (!is_angle && seen.cov(i, i) < kInfinity<double>) size = max(size, std::abs(seen.mean[i]));
      }
    }
    return {(1.0 / messages_) * sum, size > 0 ? size : 1};
  }

  /// Whether the information is about the same two standard deviations away, in every direction.
  [[nodiscard]] FUSEGRAD_NOINLINE bool is_nearly_linear(const Fit& fit) const {
    constexpr double kMostChange = 0.5;
    const Cholesky factors(fit.information);
    if (!is_ok(factors.status())) return false;
    const auto cov = factors.inverse();
    const auto directions = full(factors.inverse_root());
    for (int probe = 0; probe < 2 * k_; ++probe) {
      const auto step = (probe % 2 == 0 ? 2.0 : -2.0) * row_at(directions, probe / 2);
      if (!(std::abs(dot(cov, opening_.fit(fit.start + step, last_).information) - k_) < kMostChange))
        return false;
    }
    return true;
  }

  const Opening<Dim>& opening_;
  const ScanJob& job_;
  Dim k_;
  Index last_ = 0;
  Index reach_ = 0;
  int messages_ = 0;
  int axes_ = 0;
  Point start_;
};

}  // namespace fusegrad::kernels
