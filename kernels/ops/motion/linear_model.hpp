#pragma once

#include "kernels/linalg/angles.hpp"
#include "kernels/ops/motion/link.hpp"
#include "kernels/ops/update.hpp"

namespace fusegrad::kernels {

/// A track's formulas for any F, Q and H, as whole matrices. A step's record is the state before it, from
/// which the way back repeats the step.
template <class Lane, class Dim>
class LinearModel {
 public:
  /// A state, or a loss's gradients at one.
  using State = Gaussian<Lane, Dim>;

  /// The matrices of one message.
  struct Matrices : Link<Lane, Dim> {
    Square<Lane, Dim> h;
  };

  FUSEGRAD_NOINLINE LinearModel(const ScanJob& job, const Rows<Lane>& tracks, const LinkGradients& smoothing)
      : job_(job),
        smoothing_(smoothing),
        d_(job.sizes.d()),
        k_(job.sizes.k()),
        densities_(load_densities<Lane, Dim>(job, tracks)),
        prior_(zero()),
        status_(check_densities(densities_)),
        grad_densities_(densities_.dim(), Lane{}),
        grad_prior_(zero()) {
    if (job.starts_with != nullptr) return;
    const auto prior =
        load_screened<Lane>(estimate_rows<double>(job.values.prior_mean, job.values.prior_cov), tracks, k_);
    status_ = first_fault(status_, prior.status);
    prior_ = {prior.mean, prior.cov};
  }

  /// Of each track's own inputs.
  [[nodiscard]] FUSEGRAD_KERNEL Lane status() const { return status_; }
  [[nodiscard]] FUSEGRAD_KERNEL int record_size() const { return k_ * (k_ + 3) / 2 + 3; }
  [[nodiscard]] FUSEGRAD_KERNEL State zero() const { return {{k_, Lane{}}, {k_, Lane{}}}; }
  [[nodiscard]] static FUSEGRAD_KERNEL const State& joined(const State& state) { return state; }

  /// A fault in the matrices goes into `status`, and one in F or Q stops the step from moving.
  FUSEGRAD_NOINLINE Matrices link(Step<Lane>& step, Lane& status) const {
    const Operand& matrix = job_.values.matrix;
    Matrices all{{job_, densities_, step},
                 load_matrix<Lane>(matrix.as<double>(), matrix.stride, step.rows, d_, k_)};
    const Lane own = fault_if_nan(nan_unless_finite(all.h));
    if (any(!is_ok(own))) fill_where(!is_ok(own), all.h, Lane{});
    step.moves = step.moves && is_ok(all.status);
    status = first_fault(status, all.status, own);
    return all;
  }

  FUSEGRAD_NOINLINE void predict(State& state, const Matrices& link, Writer<Lane>& tape) const {
    if (tape.next != nullptr) state.each_field(tape);
    state = {link.f * state.mean, sandwich(link.f, state.cov) + link.q};
  }

  /// From the prior, or else from the message, whose H then only picks axes.
  FUSEGRAD_NOINLINE void start(State& state, const Matrices& link, Mask<Lane> lanes,
                               const Estimate<Lane, Dim>& seen) const {
    if (job_.starts_with == nullptr) return state.set_where(lanes, prior_);
    const auto measured = measured_axes(diagonal(seen.cov));
    State first{transposed(link.h) * only_on(measured, seen.mean),
                sandwich(transposed(link.h), only_on(measured, seen.cov))};
    const auto variances = diagonal(first.cov);
    set_diagonal(first.cov, only_on(Vector<Lane, Dim>(k_, Lane{}) < variances, variances,
                                    constant<Lane>(job_.initial_variance)));
    state.set_where(lanes, first);
  }

  /// It brings the message's angles to within π of the state's.
  FUSEGRAD_NOINLINE KalmanStep<Lane, Dim> compare(const State& state, const Matrices& link,
                                                  Estimate<Lane, Dim>& seen) const {
    if (job_.is_angle != nullptr)
      seen.mean = seen.mean - whole_turns(seen.mean - link.h * state.mean, job_.is_angle);
    return {state, seen, link.h};
  }

  static FUSEGRAD_KERNEL void accept(State& state, const KalmanStep<Lane, Dim>& update,
                                     const Estimate<Lane, Dim>& /*seen*/, Writer<Lane>& /*tape*/) {
    state = {update.mean, update.cov};
  }

  FUSEGRAD_NOINLINE void add_loss(State& adjoint, const Rows<Lane>& rows, Mask<Lane> lanes) const {
    const auto given = load_gaussian<Lane>(job_.gradients.state_mean, job_.gradients.state_cov, rows, k_);
    adjoint.set_where(lanes, {adjoint.mean + given.mean, adjoint.cov + given.cov});
  }

  FUSEGRAD_NOINLINE MessageGradients<Lane, Dim> pull_back(State& adjoint, Step<Lane> step, Lane weight,
                                                          Reader<Lane> tape) {
    State before = zero();
    before.each_field(tape);
    Lane ignored{};
    const Matrices matrices = link(step, ignored);
    auto found = pull_back_update(adjoint, step, weight, matrices, before);
    found.gap = pull_back_prediction(adjoint, step, matrices, before);
    return found;
  }

  FUSEGRAD_NOINLINE void store_track_gradients(const Rows<Lane>& tracks) const {
    const TrackArrays& out = job_.gradients;
    if (out.process_noise.data != nullptr) store(out.process_noise.as<double>(), tracks, grad_densities_);
    store_gaussian(out.prior_mean, out.prior_cov, tracks, grad_prior_,
                   {.consecutive = false, .rows = tracks});
  }

 private:
  FUSEGRAD_NOINLINE MessageGradients<Lane, Dim> pull_back_update(State& adjoint, const Step<Lane>& step,
                                                                 Lane weight, const Matrices& link,
                                                                 State state) {
    auto seen = load_messages<Lane, Dim>(job_, step.rows);
    const auto measured = measured_axes(diagonal(seen.cov));
    Writer<Lane> no_tape{nullptr};
    predict(state, link, no_tape);
    if (any(step.starts)) start(state, link, step.starts, seen);
    hide<Lane>(!step.updates, seen);

    const auto update = compare(state, link, seen);
    const Evaluation<Lane, Dim> loss{weight, adjoint.mean, adjoint.cov, no_fault<Lane>()};
    MessageGradients<Lane, Dim> found{{update.grad_z(loss), update.grad_r(loss)}, no_fault<Lane>()};
    if (job_.gradients.matrix.data != nullptr)
      store(job_.gradients.matrix.as<double>(), step.rows, update.grad_h(loss));
    adjoint = {adjoint.mean - transposed(link.h) * found.seen.mean, update.grad_s(loss)};
    if (!any(step.starts)) return found;

    if (job_.starts_with == nullptr) {
      grad_prior_.set_where(step.starts, {grad_prior_.mean + adjoint.mean, grad_prior_.cov + adjoint.cov});
    } else {
      found.seen.set_where(step.starts, {only_on(measured, link.h * adjoint.mean),
                                         only_on(measured, sandwich(link.h, adjoint.cov))});
    }
    adjoint.set_where(step.starts, zero());
    return found;
  }

  /// Returns the gradient at the gap.
  FUSEGRAD_NOINLINE Lane pull_back_prediction(State& adjoint, const Step<Lane>& step, const Matrices& link,
                                              const State& before) {
    auto grad_f = grad_of_sandwich(adjoint.cov, link.f, before.cov);
    add_outer(grad_f, adjoint.mean, before.mean);
    auto grad_q = adjoint.cov;
    if (smoothing_.transition != nullptr) {
      grad_f += load_matrix<Lane>(smoothing_.transition, k_ * k_, step.rows, k_, k_);
      grad_q += load_symmetric_part<Lane>(smoothing_.noise, k_ * k_, step.rows, k_);
    }
    fill_where(!step.moves, grad_f, Lane{});
    fill_where(!step.moves, grad_q, Lane{});
    adjoint = {transposed(link.f) * adjoint.mean, sandwich(transposed(link.f), adjoint.cov)};

    const TrackArrays& out = job_.gradients;
    if (out.transition.data != nullptr) store(out.transition.as<double>(), step.rows, grad_f);
    if (out.noise.data != nullptr) store(out.noise.as<double>(), step.rows, grad_q);
    if (job_.values.transition.data != nullptr) return Lane{};
    return Kinematics(job_.motion, k_, step.gap, densities_).pull_back(grad_f, grad_q, grad_densities_);
  }

  const ScanJob& job_;
  const LinkGradients& smoothing_;
  Dim d_;
  Dim k_;
  Vector<Lane, Dim> densities_;
  State prior_;
  Lane status_;
  Vector<Lane, Dim> grad_densities_;
  State grad_prior_;
};

struct AnyLinearModel {
  template <class Lane, class Dim>
  using In = LinearModel<Lane, Dim>;
};

}  // namespace fusegrad::kernels
