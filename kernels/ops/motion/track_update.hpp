/// The Kalman update of a state that may have flat directions: the limit as the variance along those grows
/// without bound.
#pragma once

#include "kernels/linalg/cancelling.hpp"
#include "kernels/ops/motion/track_state.hpp"
#include "kernels/ops/update.hpp"

namespace fusegrad::kernels {

/// Which flat directions a measurement of H x resolves, by Gauss–Jordan elimination on B = H U. Each axis of
/// the measurement, in its order, is a pivot if it sees a direction that those before it left flat. One that
/// is outclassed (`kOutclassed`) waits until the others have had their turn.
///
/// The gain J = U E makes the pivots' innovations 0. That leaves the innovations T e, with T = I − H J, and
/// the directions U − J B. The arrays are set only if some lane has flat directions.
template <class Lane, class Dim>
struct Resolution {
  using Size = Extents<Dim, Dim>;

  Square<Lane, Dim> coefficients;  ///< E
  Square<Lane, Dim> gain;          ///< J
  Square<Lane, Dim> left;          ///< T
  Square<Lane, Dim> rest;          ///< U − J B
  Vector<Mask<Lane>, Dim> pivots;
  Mask<Lane> resolves{};

  /// A pivot takes the first direction in which it is above `least_share` of its largest.
  FUSEGRAD_NOINLINE Resolution(const TrackState<Lane, Dim>& state, const Square<Lane, Dim>& h,
                               const Symmetric<Lane, Dim>& noise, double least_share)
      : coefficients(Size(width(state.flat), height(h))),
        gain(Size(width(h), height(h))),
        left(height(h)),
        rest(state.flat.dim()),
        pivots(height(h)) {
    if (any(state.open > Lane{})) eliminate(state.flat, h, diagonal(noise), least_share);
  }

 private:
  FUSEGRAD_NOINLINE void eliminate(const Square<Lane, Dim>& flat, const Square<Lane, Dim>& h,
                                   const Vector<Lane, Dim>& variances, double least_share) {
    const auto measured = measured_axes(variances);
    auto seen = cancelling_product(h, flat);
    auto basis = full(identity<Lane>(width(flat)));
    coefficients = Square<Lane, Dim>(coefficients.dim(), Lane{});
    left = full(identity<Lane>(height(h)));
    rest = flat;
    int iterations = height(h);
    for (int iteration = 0; iteration < iterations; ++iteration) {
      const bool is_first = iteration < height(h);
      const int i = is_first ? iteration : iteration - height(h);
      auto row = row_at(seen, i);
      Mask<Lane> is_pivot = measured[i];
      auto pick = reciprocal_of_pivot(row, least_share, is_pivot);
      if (is_first) {
        const Mask<Lane> waits = is_outclassed(seen * pick, variances, i);
        if (any(waits)) iterations = 2 * height(h);
        is_pivot = is_pivot && !waits;
        fill_where(waits, pick, Lane{});
      }
      FUSEGRAD_ONCE(crew) pivots[i] = is_first ? is_pivot : is_pivot || pivots[i];
      if (!any(is_pivot)) continue;
      fill_where(!is_pivot, row, Lane{});
      resolves = resolves || is_pivot;
      const auto unexplained = row_at(left, i);
      cancel_outer(coefficients, -1.0F * (basis * pick), unexplained);
      cancel_outer(left, seen * pick, unexplained);
      cancel_outer(basis, basis * pick, row);
      cancel_outer(rest, rest * pick, row);
      cancel_outer(seen, seen * pick, row);
    }
    gain = cancelling_product(flat, coefficients);
  }

  /// `column` is what each axis sees of a direction, of which axis `i` sees 1.
  static FUSEGRAD_NOINLINE Mask<Lane> is_outclassed(const Vector<Lane, Dim>& column,
                                                    const Vector<Lane, Dim>& variances, int i) {
    Mask<Lane> lanes{};
    FUSEGRAD_FOR(l, i + 1, column.dim())
      lanes = lanes || column[l] * column[l] * variances[i] > constant<Lane>(kOutclassed) * variances[l];
    return lanes;
  }

  /// A vector c with one entry, for which row · c = 1. A lane that has none leaves `lanes`.
  static FUSEGRAD_NOINLINE Vector<Lane, Dim> reciprocal_of_pivot(const Vector<Lane, Dim>& row,
                                                                 double least_share, Mask<Lane>& lanes) {
    Lane least{};
    FUSEGRAD_FOR(j, 0, row.dim()) least = max(least, constant<Lane>(least_share) * abs(row[j]));
    Lane column = constant<Lane>(-1);
    for (int j = row.dim() - 1; j >= 0; --j)
      column = select(lanes && abs(row[j]) > least, constant<Lane>(j), column);
    lanes = column >= Lane{};
    Vector<Lane, Dim> pick(row.dim());
    FUSEGRAD_SPREAD(j, 0, row.dim()) pick[j] = select(column == constant<Lane>(j), 1 / row[j], Lane{});
    return pick;
  }
};

/// The update by an innovation e with the noise R. With C = H P Hᵀ + R, the information is
/// W = Tᵀ (T C Tᵀ)⁻¹ T and the gain is K = J + (P Hᵀ − J C) W. Joseph's form and the gradients of
/// `KalmanStep` hold with those. The cost is that of T e, so pivots cost nothing.
///
/// The state and the message must outlive it.
template <class Lane, class Dim>
class TrackUpdate {
 public:
  using Message = Gaussian<Lane, Dim>;  ///< e and R

  /// With `mends`, a singular T C Tᵀ gets a little more noise.
  FUSEGRAD_NOINLINE TrackUpdate(const ScanJob& job, const TrackState<Lane, Dim>& state,
                                const Message& message, const Square<Lane, Dim>& h, bool mends)
      : state_(state),
        message_(message),
        resolution_(state, h, message.cov, job.least_pivot),
        h_(any(resolution_.resolves) ? product(resolution_.left, h) : h),
        step_(Prior{{state.mean.dim(), Lane{}}, state.cov}, unresolved(mends), h_) {
    if (any(resolution_.resolves)) resolve(h);
    floor_variances();
  }

  /// Returns the Kalman step, whose mean is the change K e.
  [[nodiscard]] FUSEGRAD_KERNEL const KalmanStep<Lane, Dim>& step() const { return step_; }
  [[nodiscard]] FUSEGRAD_KERNEL const Resolution<Lane, Dim>& resolution() const { return resolution_; }

  /// T e.
  [[nodiscard]] FUSEGRAD_NOINLINE Vector<Lane, Dim> tested() const {
    return any(resolution_.resolves) ? resolution_.left * message_.mean : message_.mean;
  }

  struct Gradients {
    Message message;
    Symmetric<Lane, Dim> cov;
    Square<Lane, Dim> h;  ///< With e held fixed
  };

  /// `grad_flat` goes from after the update to before it. The loss may depend on Kᵀ too.
  [[nodiscard]] FUSEGRAD_NOINLINE Gradients pull_back(const Evaluation<Lane, Dim>& loss,
                                                      Square<Lane, Dim>& grad_flat,
                                                      const Square<Lane, Dim>* grad_gain_t = nullptr) const {
    const auto grad_c = (0.5F * loss.value) * (information() - outer(step_.weighted_error.x));
    Gradients found{
        {step_.grad_z(loss), step_.grad_r(loss, grad_c)}, step_.grad_s(loss, grad_c), step_.grad_h(loss)};
    if (grad_gain_t != nullptr) pull_back_gain(*grad_gain_t, found);
    if (any(resolution_.resolves))
      pull_back_elimination(grad_resolving_gain(loss, grad_gain_t), grad_flat, found.h);
    return found;
  }

 private:
  struct Prior {
    Vector<Lane, Dim> mean;
    const Symmetric<Lane, Dim>& cov;
  };

  static constexpr double kSingularNoise = 1e-12;

  [[nodiscard]] FUSEGRAD_KERNEL Vector<Mask<Lane>, Dim> measured() const {
    return measured_axes(diagonal(message_.cov));
  }

  /// C, with zeros for the axes that are not measured.
  [[nodiscard]] FUSEGRAD_NOINLINE Symmetric<Lane, Dim> spread() const {
    return only_on(measured(), sandwich(h_, state_.cov) + message_.cov);
  }

  [[nodiscard]] FUSEGRAD_NOINLINE Symmetric<Lane, Dim> information() const {
    return any(resolution_.resolves) ? sandwich(transposed(resolution_.left), step_.c.inverse())
                                     : step_.c.inverse();
  }

  /// Overwrites X with W X.
  FUSEGRAD_NOINLINE void weigh(Square<Lane, Dim>& x) const {
    if (any(resolution_.resolves)) x = product(resolution_.left, x);
    step_.c.solve_in_place(x);
    if (any(resolution_.resolves)) x = product(transposed(resolution_.left), x);
  }

  /// T e and T R Tᵀ, in which the pivots measure nothing.
  [[nodiscard]] FUSEGRAD_NOINLINE Message unresolved(bool mends) const {
    Message rest{tested(), message_.cov};
    if (any(resolution_.resolves)) {
      rest.cov = sandwich(resolution_.left, only_on(measured(), message_.cov));
      leave_out(resolution_.pivots, measured(), rest.cov);
    }
    if (mends) mend(rest.cov);
    return rest;
  }

  /// An axis with no variance at all is left out.
  FUSEGRAD_NOINLINE void mend(Symmetric<Lane, Dim>& noise) const {
    const auto predicted = sandwich(h_, state_.cov) + noise;
    const Mask<Lane> singular = !is_ok(Cholesky(predicted).status());
    if (!any(singular)) return;
    const auto more = [singular](Lane variance) {
      const Lane part = select(variance > Lane{}, constant<Lane>(kSingularNoise) * variance,
                               constant<Lane>(kInfinity<Lane>));
      return select(singular, part, Lane{});
    };
    add_to_diagonal(noise, on_each_axis(more, diagonal(predicted)));
  }

  FUSEGRAD_NOINLINE void resolve(const Square<Lane, Dim>& h) {
    h_ = h;
    const auto& j = resolution_.gain;
    step_.weighted_error.x = transposed(resolution_.left) * step_.weighted_error.x;
    step_.gain_t = product(h_, state_.cov) - product(spread(), transposed(j));
    step_.mean = select(resolution_.resolves,
                        transposed(step_.gain_t) * step_.weighted_error.x + j * message_.mean, step_.mean);
    weigh(step_.gain_t);
    step_.gain_t += full(transposed(j));
    step_.cov = select(resolution_.resolves, step_.joseph(state_.cov, message_.cov), step_.cov);
  }

  /// A variance that has cancelled is no less than its rounding error, and so never negative.
  FUSEGRAD_NOINLINE void floor_variances() {
    const auto variances = diagonal(step_.cov);
    const auto has_shrunk = variances < constant<Lane>(1e-12) * diagonal(state_.cov);
    if (!any(on_some_axis(has_shrunk))) return;
    const auto rounding = constant<Lane>(8 * kUnitRoundoff<Lane>) * variance_bound(step_.kept(), state_.cov);
    set_diagonal(step_.cov, select(both(has_shrunk, variances < rounding), rounding, variances));
  }

  /// Through K = P Hᵀ C⁻¹, by Mᵀ = W K̄ᵀ.
  FUSEGRAD_NOINLINE void pull_back_gain(Square<Lane, Dim> m_t, Gradients& found) const {
    const auto& gain_t = step_.gain_t;
    found.h += -1.0F * product(product(gain_t, transposed(m_t)), gain_t);
    weigh(m_t);
    found.h += product(m_t, step_.cov);
    found.message.cov += -0.5F * plus_transposed(product(gain_t, transposed(m_t)));
    found.cov += 0.5F * plus_transposed(product(transposed(h_), product(m_t, step_.kept())));
  }

  /// The gradient at J. It is the limit of 2κ P̄ J for the prior P + κ J Jᵀ, in which the pivots' flat parts
  /// are estimated as δ = G e, and have the covariance D with the new state.
  [[nodiscard]] FUSEGRAD_NOINLINE Square<Lane, Dim> grad_resolving_gain(
      const Evaluation<Lane, Dim>& loss, const Square<Lane, Dim>* grad_gain_t) const {
    auto g_t = full(spread());
    auto d = product(transposed(step_.gain_t), g_t) - product(state_.cov, transposed(h_));
    weigh(g_t);
    subtract_from_identity(g_t);
    g_t = select_columns(resolution_.pivots, g_t, Square<Lane, Dim>(g_t.dim(), Lane{}));
    d = product(d, g_t);
    const auto delta = transposed(g_t) * message_.mean;

    auto by_kept = product(2.0F * loss.grad_cov, d);
    add_outer(by_kept, loss.grad_mean, delta);
    auto by_h = loss.value * g_t;
    add_outer(by_h, step_.weighted_error.x, transposed(d) * loss.grad_mean - loss.value * delta);
    if (grad_gain_t != nullptr) {
      by_kept += product(transposed(*grad_gain_t), g_t);
      g_t = product(*grad_gain_t, d);
      weigh(g_t);
      by_h += g_t;
    }
    by_kept = product(transposed(step_.kept()), by_kept);
    return by_kept + product(transposed(h_), by_h);
  }

  /// Through J = U E and U − J B, where dE = −E dB E.
  FUSEGRAD_NOINLINE void pull_back_elimination(Square<Lane, Dim> grad_j, Square<Lane, Dim>& grad_flat,
                                               Square<Lane, Dim>& grad_h) const {
    grad_j += -1.0F * product(product(grad_flat, transposed(state_.flat)), transposed(h_));
    grad_flat += product(grad_j, transposed(resolution_.coefficients));
    const auto grad_b = -1.0F * product(transposed(resolution_.gain), grad_flat);
    grad_flat += product(transposed(h_), grad_b);
    grad_h += product(grad_b, transposed(state_.flat));
  }

  const TrackState<Lane, Dim>& state_;
  const Message& message_;
  Resolution<Lane, Dim> resolution_;
  Square<Lane, Dim> h_;  ///< T H while the step is made, and then H
  KalmanStep<Lane, Dim> step_;
};

}  // namespace fusegrad::kernels
