#pragma once

#include "kernels/linalg/angles.hpp"
#include "kernels/ops/motion/link.hpp"
#include "kernels/ops/update.hpp"

namespace fusegrad::kernels {

/// A track's formulas for any F, Q and H, as whole matrices. Models give them afresh at each state, which
/// makes it the extended filter. A step's record is the state before it, from which the way back repeats the
/// step.
template <class Lane, class Dim>
class LinearModel {
 public:
  /// A state, or a loss's gradients at one.
  using State = Gaussian<Lane, Dim>;

  /// The matrices of one message.
  struct Matrices : Link<Lane, Dim> {
    Rows<Lane> rows;
    Square<Lane, Dim> h;  ///< Under a model of the measurements, `compare` replaces it.
  };

  FUSEGRAD_NOINLINE LinearModel(const ScanJob& job, const Rows<Lane>& tracks, const LinkGradients& smoothing,
                                Lane* scratch)
      : job_(job),
        smoothing_(smoothing),
        d_(job.sizes.d()),
        k_(job.sizes.k()),
        inputs_(job, tracks, scratch),
        prior_(zero()),
        status_(check_densities(inputs_.densities)),
        grad_densities_(inputs_.densities.dim(), Lane{}),
        grad_prior_(zero()),
        grad_parameters_(scratch + job.models.slots) {
    FUSEGRAD_SHARE(crew, p, 0, job.sizes[Extent::model]) grad_parameters_[p] = Lane{};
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
  // NOLINTNEXTLINE(bugprone-return-const-ref-from-parameter): it spares a copy at each step.
  [[nodiscard]] static FUSEGRAD_KERNEL const State& joined(const State& state) { return state; }

  /// A fault in the matrices goes into `status`, and one in F or Q stops the step from moving.
  FUSEGRAD_NOINLINE Matrices link(const State& before, Step<Lane>& step, Lane& status) const {
    Matrices all{{inputs_, step, before.mean}, step.rows, given_matrix(step.rows)};
    const Lane own = fault_if_nan(nan_unless_finite(all.h));
    if (any(!is_ok(own))) fill_where(!is_ok(own), all.h, Lane{});
    step.moves = step.moves && is_ok(all.status);
    status = first_fault(status, all.status, own);
    return all;
  }

  FUSEGRAD_NOINLINE void predict(State& state, const Matrices& link, Writer<Lane>& tape) const {
    if (tape.next != nullptr) state.each_field(tape);
    state = {link.f * state.mean + link.offset, sandwich(link.f, state.cov) + link.q};
  }

  /// From the prior, or else from the message, whose H then only picks axes.
  FUSEGRAD_NOINLINE void start(State& state, const Matrices& link, Mask<Lane> lanes,
                               const Estimate<Lane, Dim>& seen) const {
    if (job_.starts_with == nullptr) return state.set_where(lanes, prior_);
    const auto measured = measured_axes(diagonal(seen.cov));
    State first{transposed(link.h) * only_on(measured, seen.mean),
                sandwich(transposed(link.h), only_on(measured, seen.cov))};
    const auto variances = diagonal(first.cov);
    const auto known = Vector<Lane, Dim>(k_, Lane{}) < variances;
    first.mean = select(known, first.mean, load_vector<Lane>(job_.initial_mean, 0, link.rows, k_));
    auto spread = only_on(known, variances, constant<Lane>(job_.initial_variance));
    if (job_.values.arm.data != nullptr) {  // It may point anywhere.
      const Vector3<Lane> arm = arm_of<Lane>(job_, link.rows);
      add_to_part(spread, job_.state_axes->vectors[0], {dot(arm, arm), dot(arm, arm), dot(arm, arm)});
    }
    set_diagonal(first.cov, spread);
    state.set_where(lanes, first);
  }

  /// It brings the message's angles to within π of the state's.
  FUSEGRAD_NOINLINE KalmanStep<Lane, Dim> compare(const State& state, Matrices& link,
                                                  const Estimate<Lane, Dim>& seen) const {
    State message{seen.mean, seen.cov};
    if (job_.models.measure != nullptr) {
      const auto measured = measured_axes(diagonal(seen.cov));
      const auto model = inputs_.measure(link.rows, on_some_axis(measured)).forward(state.mean);
      link.h = select_rows(measured, model.jacobian, Square<Lane, Dim>(link.h.dim(), Lane{}));
      message.mean = (seen.mean - model.value) + link.h * state.mean;
    }
    if (job_.state_axes != nullptr) {
      link.h = given_matrix(link.rows);
      message.mean = seen.mean - link.h * state.mean;
      Sight<Lane, Dim>(job_, link.rows, state.mean, seen).apply(message.mean, link.h);
      message.mean += link.h * state.mean;
    }
    if (job_.is_angle != nullptr)
      message.mean = message.mean - whole_turns(message.mean - link.h * state.mean, job_.is_angle);
    return {state, message, link.h};
  }

  FUSEGRAD_KERNEL void accept(State& state, const KalmanStep<Lane, Dim>& update,
                              const Estimate<Lane, Dim>& /*seen*/, Writer<Lane>& /*tape*/) const {
    state.mean = job_.turns ? settled(update.mean, state.mean, job_.state_axes->angles) : update.mean;
    state.cov = update.cov;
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
    Matrices matrices = link(before, step, ignored);
    auto found = pull_back_update(adjoint, step, weight, matrices, before);
    found.gap = pull_back_prediction(adjoint, step, matrices, before);
    return found;
  }

  FUSEGRAD_NOINLINE void store_track_gradients(const Rows<Lane>& tracks) const {
    const TrackArrays& out = job_.gradients;
    if (out.process_noise.data != nullptr) store(out.process_noise.as<double>(), tracks, grad_densities_);
    store_gaussian(out.prior_mean, out.prior_cov, tracks, grad_prior_,
                   {.consecutive = false, .rows = tracks});
    for (int p = 0; out.motion_params.data != nullptr && p < job_.sizes[Extent::model]; ++p)
      scatter(out.motion_params.as<double>() + p, tracks, grad_parameters_[p], out.motion_params.stride);
  }

 private:
  [[nodiscard]] FUSEGRAD_NOINLINE Square<Lane, Dim> given_matrix(const Rows<Lane>& rows) const {
    return load_matrix<Lane>(job_.values.matrix.as<double>(), job_.values.matrix.stride, rows, d_, k_);
  }

  FUSEGRAD_NOINLINE void add_parameter_gradients(const ModelRun<Lane, Dim>& run) {
    FUSEGRAD_SHARE(crew, p, 0, job_.sizes[Extent::model]) grad_parameters_[p] += run.grad_parameter(p);
  }

  FUSEGRAD_NOINLINE MessageGradients<Lane, Dim> pull_back_update(State& adjoint, const Step<Lane>& step,
                                                                 Lane weight, Matrices& link, State state) {
    auto seen = load_messages<Lane, Dim>(job_, step.rows);
    const auto measured = measured_axes(diagonal(seen.cov));
    Writer<Lane> no_tape{nullptr};
    predict(state, link, no_tape);
    if (any(step.starts)) start(state, link, step.starts, seen);
    hide<Lane>(!step.updates, seen);

    const auto update = compare(state, link, seen);
    Vector3<Lane> past_update{};
    if (job_.turns)
      past_update = pull_back_settling(adjoint.mean, update.mean, state.mean, job_.state_axes->angles);
    const Evaluation<Lane, Dim> loss{weight, adjoint.mean, adjoint.cov, no_fault<Lane>()};
    MessageGradients<Lane, Dim> found{{update.grad_z(loss), update.grad_r(loss)}, no_fault<Lane>()};
    if (job_.gradients.matrix.data != nullptr)
      store(job_.gradients.matrix.as<double>(), step.rows, update.grad_h(loss));
    adjoint.cov = update.grad_s(loss);
    if (job_.state_axes != nullptr) {
      auto grad_h = update.grad_h(loss);
      add_outer(grad_h, found.seen.mean, state.mean);
      const auto now_measured = measured_axes(diagonal(seen.cov));
      grad_h = select_rows(now_measured, grad_h, Square<Lane, Dim>(link.h.dim(), Lane{}));
      adjoint.mean += Sight<Lane, Dim>(job_, step.rows, state.mean, seen)
                          .pull_back(found.seen.mean, grad_h, given_matrix(step.rows));
      add_to_part(adjoint.mean, job_.state_axes->angles, past_update);
    } else {
      adjoint.mean = adjoint.mean - transposed(link.h) * found.seen.mean;
    }
    if (job_.models.measure != nullptr) {
      const auto grad_h = select_rows(measured, update.grad_h(loss), Square<Lane, Dim>(link.h.dim(), Lane{}));
      adjoint.mean +=
          pull_back_measure(step, state.mean, link.h, grad_h, only_on(measured, -1.0F * found.seen.mean));
    }
    if (!any(step.starts)) return found;

    if (job_.starts_with == nullptr) {
      grad_prior_.set_where(step.starts, {grad_prior_.mean + adjoint.mean, grad_prior_.cov + adjoint.cov});
    } else {
      const auto picks = given_matrix(step.rows);
      found.seen.set_where(step.starts, {only_on(measured, picks * adjoint.mean),
                                         only_on(measured, sandwich(picks, adjoint.cov))});
      if (job_.gradients.arm.data != nullptr) pull_back_first_arm(step, adjoint.cov);
    }
    adjoint.set_where(step.starts, zero());
    return found;
  }

  FUSEGRAD_NOINLINE void pull_back_first_arm(const Step<Lane>& step,
                                             const Symmetric<Lane, Dim>& grad_cov) const {
    const auto [x, y, z] = part(diagonal(grad_cov), job_.state_axes->vectors[0]).at;
    const Vector3<Lane> slope = 2 * (x + y + z) * arm_of<Lane>(job_, step.rows);
    for (int i = 0; i < 3; ++i) {
      double* column = job_.gradients.arm.as<double>() + i;
      scatter(column, step.rows, select(step.starts, slope[i], gather<Lane>(column, step.rows, 3)), 3);
    }
  }

  /// Returns what the change of H and its offset adds to the gradient at the predicted mean x.
  FUSEGRAD_NOINLINE Vector<Lane, Dim> pull_back_measure(const Step<Lane>& step, const Vector<Lane, Dim>& x,
                                                        const Square<Lane, Dim>& h,
                                                        const Square<Lane, Dim>& grad_h,
                                                        const Vector<Lane, Dim>& grad_offset) {
    const auto run = inputs_.measure(step.rows, step.updates);
    const auto grad_x = pull_back_tangent(run, x, h, grad_h, grad_offset);
    add_parameter_gradients(run);
    auto* grad_frame = job_.gradients.frame.as<double>();
    for (int k = 0; grad_frame != nullptr && k < kFrameSize; ++k)
      scatter(grad_frame + k, step.rows, run.grad_extra(k), kFrameSize);
    return grad_x;
  }

  /// Returns the gradient at the gap.
  FUSEGRAD_NOINLINE Lane pull_back_prediction(State& adjoint, const Step<Lane>& step, const Matrices& link,
                                              const State& before) {
    auto grad_f = grad_of_sandwich(adjoint.cov, link.f, before.cov);
    add_outer(grad_f, adjoint.mean, before.mean);
    auto grad_offset = adjoint.mean;
    auto grad_q = adjoint.cov;
    if (smoothing_.transition != nullptr) {
      grad_f += load_matrix<Lane>(smoothing_.transition, k_ * k_, step.rows, k_, k_);
      grad_offset += load_vector<Lane>(smoothing_.offset, k_, step.rows, k_);
      grad_q += load_symmetric_part<Lane>(smoothing_.noise, k_ * k_, step.rows, k_);
    }
    fill_where(!step.moves, grad_f, Lane{});
    fill_where(!step.moves, grad_offset, Lane{});
    fill_where(!step.moves, grad_q, Lane{});
    adjoint = {transposed(link.f) * adjoint.mean, sandwich(transposed(link.f), adjoint.cov)};

    const TrackArrays& out = job_.gradients;
    if (out.transition.data != nullptr) store(out.transition.as<double>(), step.rows, grad_f);
    if (out.noise.data != nullptr) store(out.noise.as<double>(), step.rows, grad_q);
    if (job_.values.transition.data != nullptr) return Lane{};
    Lane grad_gap =
        job_.turns ? pull_back_turn(adjoint.mean, step, link.f, before.mean, grad_f, grad_offset) : Lane{};
    grad_gap +=
        Kinematics(job_.motion, k_, step.gap, inputs_.densities).pull_back(grad_f, grad_q, grad_densities_);
    if (job_.models.motion == nullptr) return grad_gap;
    const auto run = inputs_.motion(step);
    adjoint.mean += pull_back_tangent(run, before.mean, link.f, grad_f, grad_offset);
    add_parameter_gradients(run);
    return grad_gap + run.grad_extra(0);
  }

  /// As `pull_back_tangent` does, for the orientation's rows.
  FUSEGRAD_NOINLINE Lane pull_back_turn(Vector<Lane, Dim>& grad_x, const Step<Lane>& step,
                                        const Square<Lane, Dim>& f, const Vector<Lane, Dim>& x,
                                        Square<Lane, Dim>& grad_f,
                                        const Vector<Lane, Dim>& grad_offset) const {
    const Triple& at = job_.state_axes->angles;
    Vector<Lane, Dim> against(k_, Lane{});
    set_part(against, at, Vector3<Lane>{} - part(grad_offset, at));
    add_outer(grad_f, against, x);
    grad_x += transposed(f) * against;
    return Turning<Lane, Dim>(*job_.state_axes, x, step.gap).pull_back(part(grad_offset, at), grad_f, grad_x);
  }

  const ScanJob& job_;
  const LinkGradients& smoothing_;
  Dim d_;
  Dim k_;
  TrackInputs<Lane, Dim> inputs_;
  State prior_;
  Lane status_;
  Vector<Lane, Dim> grad_densities_;
  State grad_prior_;
  Lane* grad_parameters_;
};

struct AnyLinearModel {
  template <class Lane, class Dim>
  using In = LinearModel<Lane, Dim>;
};

}  // namespace fusegrad::kernels
