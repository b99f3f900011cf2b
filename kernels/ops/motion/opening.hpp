/// A nonlinear track's first messages, taken together.
#pragma once

#include <cmath>

#include "kernels/linalg/cholesky.hpp"
#include "kernels/ops/motion/comparison.hpp"

namespace fusegrad::kernels {

/// The most messages in an opening.
inline constexpr int kLongestOpening = 128;

/// The numbers that its pull-back keeps: a point, a direction and a position for each message.
constexpr int opening_scratch_size(int k) { return (2 * k + 1) * kLongestOpening; }

/// Compares the messages from a start up to some position with a path that has no process noise. With s the
/// NIS of a message against its own covariance, the path's cost is Σ c log(1 + s/c). That is Cauchy's, so
/// outliers hardly move its minimum. It works on one track.
template <class Dim>
class Opening {
 public:
  using Point = Vector<double, Dim>;

  struct Fit {
    Point start;
    Point descent;                       ///< Σ w Jᵀ R⁻¹ e, for the weights w = 1/(1 + s/c)
    Symmetric<double, Dim> normal;       ///< Σ w Jᵀ R⁻¹ J
    Symmetric<double, Dim> information;  ///< Σ Jᵀ R⁻¹ J
    double cost = 0;                     ///< Infinite where a model has no value
    int messages = 0;
    int outliers = 0;
    int fitting_axes = 0;  ///< The axes of the messages that are not outliers
    // The s of the first two messages, over the s from which a message is an outlier
    double first_excess = 0;
    double second_excess = 0;

    [[nodiscard]] FUSEGRAD_KERNEL bool misfits() const { return 4 * outliers > messages || std::isinf(cost); }
  };

  /// `at` counts from the track's first message. The scratch starts with the models' slots.
  // NOLINTNEXTLINE(readability-non-const-parameter): it is written to, which clang-tidy misses in a template.
  FUSEGRAD_NOINLINE Opening(const ScanJob& job, Index track, Index at, double* scratch)
      : inputs_(job, {track}, scratch), k_(job.sizes.k()), first_(job.groups.offsets[track] + at) {}

  [[nodiscard]] FUSEGRAD_KERNEL const TrackInputs<double, Dim>& inputs() const { return inputs_; }
  [[nodiscard]] FUSEGRAD_KERNEL Rows<double> rows(Index after) const {
    return {inputs_.job.groups.member_at(first_ + after)};
  }
  [[nodiscard]] FUSEGRAD_KERNEL double time(Index after) const {
    const Operand& times = inputs_.job.values.time;
    return gather<double>(times.as<double>(), rows(after), times.stride);
  }
  /// How many messages the track has from the start on.
  [[nodiscard]] FUSEGRAD_KERNEL Index length() const {
    return inputs_.job.groups.offsets[inputs_.tracks[0] + 1] - first_;
  }

  /// How many axes the message at that position measures. It is 0 for one with a fault.
  [[nodiscard]] FUSEGRAD_NOINLINE int axes(Index after) const {
    const auto seen = load_messages<double, Dim>(inputs_.job, rows(after));
    const bool is_valid =
        is_ok(first_fault(seen.status, Cholesky(seen.cov).status())) && std::isfinite(time(after));
    return is_valid ? static_cast<int>(count_axes<double>(measured_axes(diagonal(seen.cov)))) : 0;
  }

  [[nodiscard]] FUSEGRAD_NOINLINE Fit fit(const Point& start, Index last) const {
    Fit fit{start, {k_, 0}, {k_, 0}, {k_, 0}};
    Point x = start;
    auto along = full(identity<double>(k_));  // ∂x/∂start
    for (Index at = 0, before = 0; at <= last; ++at) {
      const int measured = axes(at);
      if (measured == 0) continue;
      const Step<double> step = step_between(before, at);
      before = at;
      const Movement<double, Dim> movement(inputs_, step, x);
      x = movement.f * x + movement.offset;
      along = product(movement.f, along);
      const auto seen = load_messages<double, Dim>(inputs_.job, step.rows);
      const Comparison<double, Dim> comparison(inputs_, step.rows, x, seen);
      add(fit, Cholesky(seen.cov), comparison.error, product(comparison.h, along), measured);
      if (!is_ok(movement.status)) fit.cost = kInfinity<double>;
    }
    if (!std::isfinite(fit.cost + nan_unless_finite(fit.normal))) fit.cost = kInfinity<double>;
    return fit;
  }

  /// Whether the first message is far off a path on which ample later ones agree. A filter cannot tell that
  /// of a message that determines something new, since it has nothing to compare it with. The next message
  /// must be far nearer, since a track that only wanders from the path does so by degrees.
  [[nodiscard]] FUSEGRAD_NOINLINE bool first_strays(const Point& start, Index last) const {
    if (!(fit(start, 0).first_excess > 2)) return false;
    const Fit all = fit(start, min(last, length() - 1));
    return !all.misfits() && all.fitting_axes > 2 * k_ && all.first_excess > 4 * all.second_excess;
  }

  /// A + ridge · diag A. An axis on which A is 0 is left out.
  static FUSEGRAD_NOINLINE Cholesky<double, Dim> damped(Symmetric<double, Dim> a, double ridge) {
    const auto raised = [ridge](double entry) {
      return entry == 0 ? kInfinity<double> : entry * (1 + ridge);
    };
    set_diagonal(a, on_each_axis(raised, diagonal(a)));
    return Cholesky(a);
  }

  /// Adds to every input's gradient what reaches it through the best start, by the implicit function theorem.
  /// `trail` has `opening_scratch_size`.
  FUSEGRAD_NOINLINE void pull_back(const Point& start, Index last, const Point& grad_start, double* trail,
                                   double* grad_parameters,  // NOLINT(readability-non-const-parameter)
                                   int stride) const {
    constexpr double kRidge = 1e-12;
    TrackSums<double, Dim> sums{inputs_.densities, grad_parameters, stride, Giving::nothing};
    Square<double, Dim> hessian(k_, 0);
    for (int axis = 0; axis < k_; ++axis) {
      const auto unit = unit_vector<double>(k_, axis);
      add_outer(hessian, -0.5F * sweep(start, last, unit, trail, sums), unit);
    }
    const auto factors = damped(plus_transposed(hessian), kRidge);
    if (!is_ok(factors.status())) return;  // The messages leave the start open.
    sums.giving = Giving::adds;
    static_cast<void>(sweep(start, last, factors.solve(grad_start).x, trail, sums));
  }

 private:
  static constexpr double kScale = 10;  ///< c

  [[nodiscard]] FUSEGRAD_KERNEL Step<double> step_between(Index before, Index at) const {
    Step<double> step(rows(at), 0);
    step.gap = time(at) - time(before);
    step.moves = at > 0;
    return step;
  }

  static FUSEGRAD_NOINLINE void add(Fit& fit, const Cholesky<double, Dim>& noise, const Point& error,
                                    const Square<double, Dim>& jacobian, int measured) {
    const auto [u, s] = noise.solve(error);
    const double weight = 1 / (1 + s / kScale);
    auto weighted = jacobian;
    noise.solve_in_place(weighted);
    const auto information = product<SymmetricShape>(transposed(jacobian), weighted);
    fit.descent += weight * (transposed(jacobian) * u);
    fit.normal += weight * information;
    fit.information += information;
    fit.cost += kScale * std::log1p(s / kScale);
    const double excess = s / (kScale + 2 * measured);
    if (fit.messages < 2) (fit.messages == 0 ? fit.first_excess : fit.second_excess) = excess;
    ++fit.messages;
    fit.outliers += excess > 1 ? 1 : 0;
    fit.fitting_axes += excess > 1 ? 0 : measured;
  }

  /// Pulls back the descent's component along a direction, and returns its gradient at the start.
  [[nodiscard]] FUSEGRAD_NOINLINE Point sweep(Point x, Index last, Point direction, double* trail,
                                              TrackSums<double, Dim>& sums) const {
    const int size = 2 * k_ + 1;
    Writer<double> writer{trail};
    int count = 0;
    for (Index at = 0, before = 0; at <= last; ++at) {
      if (axes(at) == 0) continue;
      const Movement<double, Dim> movement(inputs_, step_between(before, at), x);
      x = movement.f * x + movement.offset;
      direction = movement.f * direction;
      double position = before = at;
      writer(x, direction, position);
      ++count;
    }
    Point grad_x(k_, 0);
    Point grad_direction(k_, 0);
    double position = 0;
    Reader<double>{trail + --count * size}(x, direction, position);
    for (;;) {
      const auto at = static_cast<Index>(position);
      pull_back_message(rows(at), x, direction, grad_x, grad_direction, sums);
      if (count == 0) return grad_x;
      Reader<double>{trail + --count * size}(x, direction, position);
      pull_back_step(static_cast<Index>(position), at, x, direction, grad_x, grad_direction, sums);
    }
  }

  /// Pulls back the message's term w uᵀ H v, where u = R⁻¹e and v is the direction.
  FUSEGRAD_NOINLINE void pull_back_message(const Rows<double>& own, const Point& x, const Point& v,
                                           Point& grad_x, Point& grad_v,
                                           const TrackSums<double, Dim>& sums) const {
    const auto seen = load_messages<double, Dim>(inputs_.job, own);
    const Comparison<double, Dim> comparison(inputs_, own, x, seen);
    const Cholesky noise(seen.cov);
    const auto [u, s] = noise.solve(comparison.error);
    const double weight = 1 / (1 + s / kScale);
    const double grad_s = -weight * weight / kScale * dot(u, comparison.h * v);
    const auto y = weight * noise.solve(comparison.h * v).x;
    auto grad_mean = y + (2 * grad_s) * u;
    const auto grad_cov = -1.0F * outer(y + grad_s * u, u);
    grad_v += weight * (transposed(comparison.h) * u);
    grad_x += comparison.pull_back(grad_mean, full_outer(weight * u, v), sums);
    const TrackArrays& out = inputs_.job.gradients;
    for (int i = 0; i < u.dim(); ++i) {
      sums.give(out.mean, i, own, grad_mean[i]);
      for (int j = 0; j < u.dim(); ++j) sums.give(out.cov, i * u.dim() + j, own, entry(grad_cov, i, j));
    }
  }

  FUSEGRAD_NOINLINE void pull_back_step(Index before, Index at, const Point& x, const Point& v, Point& grad_x,
                                        Point& grad_v, TrackSums<double, Dim>& sums) const {
    const Step<double> step = step_between(before, at);
    const Movement<double, Dim> movement(inputs_, step, x);
    Line<double, Dim> grad{full_outer(grad_v, v) + full_outer(grad_x, x), grad_x, {k_, 0}};
    grad_x = transposed(movement.f) * grad_x;
    grad_v = transposed(movement.f) * grad_v;
    const double grad_gap = pull_back_movement(inputs_, step, x, movement.f, grad, grad_x, sums);
    sums.give(inputs_.job.gradients.time, 0, rows(at), grad_gap);
    sums.give(inputs_.job.gradients.time, 0, rows(before), -grad_gap);
  }

  TrackInputs<double, Dim> inputs_;
  Dim k_;
  Index first_;
};

}  // namespace fusegrad::kernels
