#pragma once

#include "kernels/linalg/angles.hpp"
#include "kernels/linalg/blocks.hpp"
#include "kernels/linalg/cholesky.hpp"
#include "kernels/linalg/kinematics.hpp"
#include "kernels/patterns/scan/tracks.hpp"

namespace fusegrad::kernels {

/// The formulas of `LinearModel` for the commonest track: a constant velocity, with messages that measure the
/// positions. F and H are then shifts of blocks, and the dimension is fixed.
///
/// With C = Pₚₚ + R, an update multiplies the position's rows of P by G = R C⁻¹. That is I − K H there, but
/// it does not cancel after a long gap.
template <class Lane, class Dim>
class ConstantVelocity {
 public:
  /// A state, or a loss's gradients at one: the position p and the velocity v, with the blocks of P.
  struct State {
    Vector<Lane, Dim> p;
    Vector<Lane, Dim> v;
    Symmetric<Lane, Dim> pp;
    Square<Lane, Dim> pv;
    Symmetric<Lane, Dim> vv;

    FUSEGRAD_KERNEL void each_field(auto& cursor) { cursor(p, v, pp, pv, vv); }

    FUSEGRAD_KERNEL void set_where(Mask<Lane> lanes, const State& other) {
      *this = {select(lanes, other.p, p), select(lanes, other.v, v), select(lanes, other.pp, pp),
               select(lanes, other.pv, pv), select(lanes, other.vv, vv)};
    }
  };

  struct Innovation {
    Cholesky<Lane, Dim> c;
    typename Cholesky<Lane, Dim>::Solution pull;  ///< u = C⁻¹e

    FUSEGRAD_KERNEL Innovation(const Symmetric<Lane, Dim>& cov, const Vector<Lane, Dim>& error)
        : c(cov), pull(c.solve(error)) {}
  };

  FUSEGRAD_KERNEL ConstantVelocity(const ScanJob& job, const Rows<Lane>& tracks,
                                   const LinkGradients& /*smoothing*/, Lane* /*scratch*/)
      : job_(job), densities_(kDim), grad_densities_(kDim, Lane{}) {
    const Operand& from = job.values.process_noise;
    densities_ = one_density() ? Vector<Lane, Dim>(kDim, gather<Lane>(from.as<double>(), tracks, from.stride))
                               : load_vector<Lane>(from.as<double>(), from.stride, tracks, kDim);
    status_ = check_densities(densities_);
  }

  [[nodiscard]] FUSEGRAD_KERNEL Lane status() const { return status_; }

  [[nodiscard]] FUSEGRAD_KERNEL int record_size() const {
    constexpr int kVectorAndMatrix = kDim * (kDim + 3) / 2;
    return 3 + 2 * kDim * kDim + kVectorAndMatrix + (wants_time() ? kDim * (kDim + 2) : 0);
  }

  [[nodiscard]] static FUSEGRAD_KERNEL State zero() {
    return {{kDim, Lane{}}, {kDim, Lane{}}, {kDim, Lane{}}, {kDim, Lane{}}, {kDim, Lane{}}};
  }

  [[nodiscard]] static FUSEGRAD_KERNEL Gaussian<Lane, Twice<Dim>> joined(const State& s) {
    return {join_blocks(s.p, s.v), join_blocks(s.pp, s.pv, s.vv)};
  }

  /// The gap is all that F and Q need.
  static FUSEGRAD_KERNEL Lane link(const State& /*before*/, const Step<Lane>& step, Lane& /*status*/) {
    return step.gap;
  }

  FUSEGRAD_KERNEL void predict(State& s, Lane dt, Writer<Lane>& tape) const {
    const auto noise = select(is_ok(status_), dt * densities_, Vector<Lane, Dim>(kDim, Lane{}));
    s.p += dt * s.v;
    s.pp += dt * (plus_transposed(s.pv) + dt * s.vv);
    s.pv += dt * full(s.vv);
    add_to_diagonal(s.pp, (dt * dt * constant<Lane>(1.0 / 3)) * noise);
    add_to_diagonal(s.pv, (0.5F * dt) * noise);
    add_to_diagonal(s.vv, noise);
    if (tape.next == nullptr || !wants_time()) return;
    const auto rate_of_pp = plus_transposed(s.pv);
    tape(s.v, rate_of_pp, s.vv);
  }

  FUSEGRAD_KERNEL void start(State& s, Lane /*dt*/, Mask<Lane> lanes, const Estimate<Lane, Dim>& seen) const {
    s.set_where(lanes, {seen.mean,
                        {kDim, Lane{}},
                        seen.cov,
                        {kDim, Lane{}},
                        constant<Lane>(job_.initial_variance) * identity<Lane>(kDim)});
  }

  [[nodiscard]] FUSEGRAD_KERNEL Innovation compare(const State& s, Lane /*dt*/,
                                                   const Estimate<Lane, Dim>& seen) const {
    auto error = only_on(measured_axes(diagonal(seen.cov)), seen.mean - s.p);
    if (job_.is_angle != nullptr) error = error - whole_turns(error, job_.is_angle);
    return {s.pp + seen.cov, error};
  }

  static FUSEGRAD_KERNEL void accept(State& s, const Innovation& innovation, const Estimate<Lane, Dim>& seen,
                                     Writer<Lane>& tape) {
    const auto& u = innovation.pull.x;
    const auto g_t = kept(s, innovation.c, seen.cov);
    auto gain_t = s.pv;  // Of the velocity
    innovation.c.solve_in_place(gain_t);
    if (tape.next != nullptr) {
      const auto information = innovation.c.inverse();
      tape(g_t, gain_t, information, u);
    }
    s.p += s.pp * u;
    s.v += transposed(s.pv) * u;
    s.vv = s.vv - product<SymmetricShape>(transposed(s.pv), gain_t);
    s.pv = product(transposed(g_t), s.pv);
    s.pp = product<SymmetricShape>(transposed(g_t), s.pp);
  }

  FUSEGRAD_KERNEL void add_loss(State& a, const Rows<Lane>& rows, Mask<Lane> lanes) const {
    const auto given =
        load_gaussian<Lane>(job_.gradients.state_mean, job_.gradients.state_cov, rows, Twice<Dim>(2 * kDim));
    State sum = a;
    add_blocks(given.mean, sum.p, sum.v);
    add_blocks(given.cov, sum.pp, sum.pv, sum.vv);
    a.set_where(lanes, sum);
  }

  FUSEGRAD_KERNEL MessageGradients<Lane, Dim> pull_back(State& a, const Step<Lane>& step, Lane weight,
                                                        Reader<Lane> tape) {
    Lane* const prediction = tape.next;
    tape.next += wants_time() ? kDim * (kDim + 2) : 0;
    MessageGradients<Lane, Dim> found{pull_back_update(a, weight, tape), no_fault<Lane>()};
    if (any(step.starts)) {
      found.seen.set_where(step.starts, {a.p, a.pp});
      a.set_where(step.starts, zero());
    }
    if (wants_time()) found.gap = grad_gap(a, {prediction});
    const Lane dt = step.gap;
    grad_densities_ +=
        dt * (dt * (dt * constant<Lane>(1.0 / 3) * diagonal(a.pp) + diagonal(a.pv)) + diagonal(a.vv));
    a.v += dt * a.p;
    a.vv += dt * (plus_transposed(a.pv) + dt * a.pp);
    a.pv += dt * full(a.pp);
    return found;
  }

  FUSEGRAD_KERNEL void store_track_gradients(const Rows<Lane>& tracks) const {
    auto* out = job_.gradients.process_noise.as<double>();
    if (out == nullptr) return;
    one_density() ? store(out, tracks, sum_of(grad_densities_)) : store(out, tracks, grad_densities_);
  }

 private:
  static constexpr Dim kDim{Dim::kCapacity};

  [[nodiscard]] FUSEGRAD_KERNEL bool one_density() const { return job_.sizes[Extent::densities] == 1; }
  [[nodiscard]] FUSEGRAD_KERNEL bool wants_time() const { return job_.gradients.time.data != nullptr; }

  /// Gᵀ = C⁻¹R. In the column of an unmeasured axis it is I − C⁻¹Pₚₚ.
  static FUSEGRAD_KERNEL Square<Lane, Dim> kept(const State& s, const Cholesky<Lane, Dim>& c,
                                                const Symmetric<Lane, Dim>& r) {
    const auto measured = measured_axes(diagonal(r));
    auto g_t = full(r);
    const bool whole = !any(!on_every_axis(measured));
    if (!whole) g_t = select_columns(measured, g_t, full(s.pp));
    c.solve_in_place(g_t);
    if (whole) [[likely]]
      return g_t;
    auto rest = g_t;
    subtract_from_identity(rest);
    return select_columns(measured, g_t, rest);
  }

  /// The closed forms of `KalmanStep`, by blocks. The position's rows of Aᵀ are [Gᵀ −Kᵥᵀ].
  static FUSEGRAD_KERNEL Gaussian<Lane, Dim> pull_back_update(State& a, Lane weight, Reader<Lane> tape) {
    Square<Lane, Dim> g_t(kDim);
    Square<Lane, Dim> gain_t(kDim);
    Symmetric<Lane, Dim> information(kDim);
    Vector<Lane, Dim> u(kDim);
    tape(g_t, gain_t, information, u);
    auto position_gain_t = g_t;
    subtract_from_identity(position_gain_t);

    const auto kept_pp = product(g_t, a.pp) - product(gain_t, transposed(a.pv));
    const auto kept_pv = product(g_t, a.pv) - product(gain_t, a.vv);
    const auto kept_p = g_t * a.p - gain_t * a.v;
    const auto gained = position_gain_t * a.p + gain_t * a.v;
    const auto grad_c = (0.5F * weight) * (information - outer(u));
    const Gaussian<Lane, Dim> at_message{
        gained + weight * u, product<SymmetricShape>(full(a.pp) - kept_pp, transposed(position_gain_t)) +
                                 product<SymmetricShape>(a.pv - kept_pv, transposed(gain_t)) -
                                 outer(gained, u) + grad_c};
    a.pp = product<SymmetricShape>(kept_pp, transposed(g_t)) -
           product<SymmetricShape>(kept_pv, transposed(gain_t)) + outer(kept_p, u) + grad_c;
    a.pv = kept_pv;
    add_outer(a.pv, 0.5F * u, a.v);
    a.p = kept_p - weight * u;
    return at_message;
  }

  /// From the rates at which the predicted state changes with the gap.
  [[nodiscard]] FUSEGRAD_KERNEL Lane grad_gap(const State& a, Reader<Lane> tape) const {
    Vector<Lane, Dim> v(kDim);
    Symmetric<Lane, Dim> rate_of_pp(kDim);
    Symmetric<Lane, Dim> vv(kDim);
    tape(v, rate_of_pp, vv);
    return dot(a.p, v) + dot(a.pp, rate_of_pp) + dot(plus_transposed(a.pv), vv) +
           dot(diagonal(a.vv), densities_);
  }

  const ScanJob& job_;
  Vector<Lane, Dim> densities_;
  Lane status_;
  Vector<Lane, Dim> grad_densities_;
};

struct FixedConstantVelocity {
  template <class Lane, class Dim>
  using In = ConstantVelocity<Lane, Dim>;
};

}  // namespace fusegrad::kernels
