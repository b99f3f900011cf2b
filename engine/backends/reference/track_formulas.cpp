#include "engine/backends/reference/track_formulas.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "engine/backends/reference/model.hpp"
#include "engine/backends/reference/rows.hpp"
#include "engine/backends/reference/space.hpp"
#include "kernels/ops/motion/turning.hpp"

namespace fusegrad::engine::reference {
namespace {

Traced drift_term(const TrackMessage& message, kernels::DriftCoefficient which) {
  return part(message.drift, {static_cast<Eigen::Index>(which)});
}

}  // namespace

TrackFormulas::TrackFormulas(const kernels::ScanJob& job, Traced densities, Traced parameters)
    : job_(job),
      recording_(*densities.recording),
      motion_{job.motion, job.models.motion, job.turns ? job.state_axes : nullptr, densities, parameters},
      d_(job.sizes.d()),
      k_(job.sizes.k()),
      n_(job.whole_dim()) {}

TrackState TrackFormulas::with_drifts(const TracedGaussian& start, const Matrix& flat) const {
  const Traced drifts = recording_.add(Matrix::Identity(n_ - k_, n_ - k_));
  return {placed(start.mean, n_, 1), placed(start.cov, n_, n_) + placed(drifts, n_, n_, k_, k_),
          placed(recording_.add(flat), n_, k_), recording_.add(Matrix::Zero(k_, 1))};
}

TrackState TrackFormulas::from_prior(const TracedGaussian& prior) const {
  return with_drifts(prior, Matrix::Zero(k_, k_));
}

TrackState TrackFormulas::from_message(const TrackMessage& message, Traced guide, Index guided) const {
  const Traced picks = part(message.matrix, message.measured, first_axes(k_));
  const bool is_flat = std::isinf(job_.initial_variance);
  Matrix unknown = Matrix::Zero(k_, k_);
  for (int i = 0; i < k_; ++i) unknown(i, i) = picks.value().col(i).sum() > 0 ? 0 : 1;
  Traced mean = recording_.add(read<double>({const_cast<double*>(job_.initial_mean)}, 0, k_, 1));
  if (job_.state_axes != nullptr)
    mean = recording_.add(unknown) * mean + transpose(picks) * part(message.mean, message.measured);
  if (is_flat) unknown.setZero();
  TrackState state = with_drifts(
      {guided > 0 ? guide : mean, recording_.add(unknown * (is_flat ? 0 : job_.initial_variance))},
      Matrix::Identity(k_, k_) - unknown);
  state.guide = guide;
  state.guided = guided;
  return state;
}

void TrackFormulas::leave_out_waiting_axes(TrackMessage& message) const {
  if (std::isinf(job_.initial_variance) || job_.models.measure == nullptr) return;
  std::erase_if(message.measured,
                [&](Eigen::Index axis) { return message.matrix.value().row(axis).sum() == 0; });
}

/// The matrix that takes the drift of the message's sender out of the state.
Traced TrackFormulas::slot_of(const TrackMessage& message) const {
  const auto slot = static_cast<int>(drift_term(message, kernels::DriftCoefficient::slot).value()(0, 0));
  Matrix picks = Matrix::Zero(d_, n_);
  if (slot >= 0) picks.middleCols(k_ + slot * d_, d_).setIdentity();
  return recording_.add(picks);
}

TrackFormulas::Link TrackFormulas::link(const TrackState& state, const TrackMessage& message,
                                        Traced gap) const {
  const Traced own = part(state.mean, first_axes(k_));
  const Traced point = state.guided > 1 ? state.guide : own;
  const Movement moved = job_.values.transition.data != nullptr
                             ? Movement{message.transition * point, message.transition, message.noise}
                             : movement_at(motion_, point, gap);
  Traced drifts = placed(recording_.add(Matrix::Identity(n_ - k_, n_ - k_)), n_, n_, k_, k_);
  Traced q = placed(moved.q, n_, n_);
  if (job_.drift.coefficients != nullptr) {
    const Traced loss = drift_term(message, kernels::DriftCoefficient::loss);
    const Traced slot = transpose(slot_of(message)) * slot_of(message);
    drifts = drifts - scaled(loss, slot);
    q = q + scaled(2 * loss - loss * loss, slot);
  }
  return {placed(moved.value + moved.f * (own - point), n_, 1) + drifts * state.mean,
          placed(moved.f, n_, n_) + drifts, q, moved.value};
}

TrackState TrackFormulas::predicted(const TrackState& state, const TrackMessage& message, Traced gap) const {
  const auto [mean, f, q, guide] = link(state, message, gap);
  return {mean, sandwich(f, state.cov) + q, cancelling_product(f, state.flat), guide, state.guided};
}

/// On the measured axes. Its `error` is what the message would be if the state were this point.
Measurement TrackFormulas::expected_at(Traced point, const TrackMessage& message) const {
  const Axes& axes = message.measured;
  const Traced noise = part(message.cov, axes, axes);
  if (job_.models.measure != nullptr) {
    const auto [value, jacobian] =
        run_model(*job_.models.measure, point, message.frame, motion_.parameters, axes);
    return {jacobian, value, noise};
  }
  Traced h = message.matrix;
  Traced value = h * point;
  if (job_.state_axes != nullptr) {
    const kernels::FrameAxes& own = *job_.message_axes;
    const kernels::Triple& at = job_.state_axes->angles;
    const Traced orientation = part_of(point, at);
    if (job_.turns) {
      Matrix lacking = Matrix::Zero(3, 1);
      for (const int axis : own.angles.axis) lacking(0) += std::ranges::count(axes, axis) == 0 ? 1 : 0;
      const Traced given = part_of(message.mean, own.angles);
      const auto results = traced<3>(kernels::Difference{}, {given, orientation, recording_.add(lacking)});
      value = with_part(value, own.angles, given - results[0]);
      h = with_part(h, own.angles, rows_of(&results[1], at, k_));
    }
    const auto reach = traced<2>(kernels::Reach{job_.state_axes->chart}, {orientation, message.arm});
    const Traced to_position = transpose(picking(recording_, own.vectors[0], d_));
    value = value + to_position * reach[0];
    h = h + to_position * rows_of(&reach[1], at, k_);
  }
  return {part(h, axes, first_axes(k_)), part(value, axes), noise};
}

Measurement TrackFormulas::compare(const TrackState& state, const TrackMessage& message) const {
  const Axes& axes = message.measured;
  const Traced point = state.guided > 0 ? state.guide : part(state.mean, first_axes(k_));
  auto [h, expected, noise] = expected_at(point, message);
  const Traced difference = part(message.mean, axes) - expected;
  Matrix turns = difference.value();
  for (Eigen::Index i = 0; i < turns.size(); ++i)
    turns(i) = job_.is_angle != nullptr && job_.is_angle[axes[i]] != 0 ? turns(i) - wrap(turns(i)) : 0;
  h = placed(h, turns.size(), n_);
  if (job_.drift.coefficients != nullptr) {
    const Traced slot = part(slot_of(message), axes, first_axes(n_));
    h = h + scaled(drift_term(message, kernels::DriftCoefficient::gain),
                   cholesky_root(noise, kLimits<double>) * slot);
    noise = scaled(drift_term(message, kernels::DriftCoefficient::white), noise);
  }
  return {h, difference - recording_.add(turns) - h * (state.mean - placed(point, n_, 1)), noise};
}

/// A mean after a step, which turns its orientation.
Traced TrackFormulas::stepped(Traced mean, Traced step) const {
  if (!job_.turns) return mean + step;
  const kernels::Triple& at = job_.state_axes->angles;
  return with_part(mean + step, at,
                   traced<2>(kernels::Retract{}, {part_of(mean + step, at), part_of(mean, at)})[0]);
}

UpdatedTrack TrackFormulas::updated(const TrackState& state, const TrackMessage& message,
                                    Number limit) const {
  Measurement seen = compare(state, message);
  Conditioned update = condition(state.cov, state.flat, seen, job_.least_pivot);
  if (update.nis.value()(0, 0) > limit) {
    const Traced excess = 1 / limit * update.nis - recording_.add(number(1));
    seen.noise = seen.noise + scaled(excess, sandwich(seen.h, state.cov) + seen.noise);
    update = condition(state.cov, state.flat, seen, job_.least_pivot);
  }
  return {{stepped(state.mean, update.gain * seen.error), update.cov, update.flat, state.guide, state.guided},
          update};
}

/// The next state is a measurement of F x with the noise Q. If its covariance is singular, an axis that has
/// no variance is left out, and the others get a little more.
TrackState TrackFormulas::smoothed(const TrackState& filtered, const TrackState& next,
                                   const TrackMessage& message, Traced gap) const {
  const Link moved = link(filtered, message, gap);
  Traced error = next.mean - moved.mean;
  if (job_.turns) {
    const kernels::Triple& turn = job_.state_axes->angles;
    const std::array ends{part_of(next.mean, turn), part_of(moved.mean, turn),
                          recording_.add(Matrix::Zero(3, 1))};
    error = with_part(error, turn, traced(kernels::Difference{}, ends)[0]);
  }
  Conditioned update;
  const auto update_with = [&](Traced noise) {
    update = condition(filtered.cov, filtered.flat, {moved.f, error, noise}, job_.least_pivot);
  };
  if (attempt([&] { update_with(moved.q); }, {}) != Status::ok) {
    const Matrix variances = sandwich(moved.f.value(), filtered.cov.value()) + moved.q.value();
    const bool has_flat = !filtered.flat.value().isZero(0);
    Matrix more = Matrix::Zero(n_, n_);
    for (int i = 0; i < n_; ++i) {
      const bool is_flat = has_flat && !times(moved.f.value().row(i), filtered.flat.value()).isZero(0);
      more(i, i) = variances(i, i) > 0 || is_flat ? 1e-12L * variances(i, i) : 1;
    }
    update_with(moved.q + recording_.add(more));
  }
  return {stepped(filtered.mean, update.gain * error), update.cov + sandwich(update.gain, next.cov),
          update.flat + cancelling_product(update.resolving_gain, next.flat), filtered.guide};
}

}  // namespace fusegrad::engine::reference
