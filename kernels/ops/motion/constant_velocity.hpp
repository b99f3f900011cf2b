#pragma once

#include "kernels/linalg/angles.hpp"
#include "kernels/linalg/blocks.hpp"
#include "kernels/linalg/cholesky.hpp"
#include "kernels/linalg/kinematics.hpp"
#include "kernels/ops/motion/softening.hpp"
#include "kernels/ops/motion/velocity_start.hpp"

namespace fusegrad::kernels {

/// The lanes that a step of `ConstantVelocity` leaves for the way back. The gradients at the times need more.
constexpr RecordSizes velocity_record_sizes(int d, bool wants_time) {
  const int symmetric = SymmetricShape::size(d);
  return {.hot = 2 * d * d + symmetric + d + (wants_time ? d + 2 * symmetric : 0),
          .rare = symmetric + (wants_time ? 2 * d * (d + 1) : 0)};
}

/// The formulas of `LinearModel` for the commonest track: a constant velocity, with messages that measure the
/// positions. F and H are then shifts of blocks, and the dimension is fixed.
///
/// With C = Pₚₚ + R, an update multiplies the position's rows of P by G = R C⁻¹. That is I − K H there, but
/// it does not cancel after a long gap.
template <class Lane, class Dim>
class ConstantVelocity {
 public:
  using Blocks = VelocityBlocks<Lane, Dim>;
  static constexpr bool kIsGeneral = false;

  /// A state, or a loss's gradients at one.
  struct State : Blocks {
    FlatAxes<Lane, Dim> flat;

    FUSEGRAD_KERNEL void each_field(auto& cursor) {
      cursor(this->p, this->v, this->pp, this->pv, this->vv, flat.count, flat.since, flat.open_axes);
    }
  };

  struct Innovation {
    Vector<Lane, Dim> error;
    Mask<Lane> has_pivots;
    Cholesky<Lane, Dim> c;
    typename Cholesky<Lane, Dim>::Solution weighted_error;  ///< u = C⁻¹e

    FUSEGRAD_KERNEL Innovation(const Symmetric<Lane, Dim>& cov, const Vector<Lane, Dim>& its_error,
                               Mask<Lane> pivots)
        : error(its_error), has_pivots(pivots), c(cov), weighted_error(c.solve(error)) {}

    [[nodiscard]] FUSEGRAD_KERNEL const Cholesky<Lane, Dim>& factors() const { return c; }
    [[nodiscard]] FUSEGRAD_KERNEL Lane nis() const { return weighted_error.quadratic; }
    [[nodiscard]] FUSEGRAD_KERNEL Mask<Lane> resolves() const { return has_pivots; }
    [[nodiscard]] FUSEGRAD_KERNEL const Vector<Lane, Dim>& tested() const { return error; }
  };

  FUSEGRAD_KERNEL ConstantVelocity(const ScanJob& job, const Rows<Lane>& tracks,
                                   const SmootherRows& /*smoother*/, Lane* /*scratch*/)
      : job_(job), densities_(kDim), grad_densities_(kDim, Lane{}) {
    const Operand& from = job.values.process_noise;
    densities_ = one_density() ? Vector<Lane, Dim>(kDim, gather<Lane>(from.as<double>(), tracks, from.stride))
                               : load_vector<Lane>(from.as<double>(), from.stride, tracks, kDim);
    status_ = check_densities(densities_);
  }

  [[nodiscard]] FUSEGRAD_KERNEL Lane status() const { return status_; }

  [[nodiscard]] FUSEGRAD_KERNEL RecordSizes record_sizes() const {
    return velocity_record_sizes(kDim, wants_time());
  }

  [[nodiscard]] static FUSEGRAD_KERNEL State zero() { return {Blocks::zero(), {}}; }

  [[nodiscard]] static FUSEGRAD_KERNEL Gaussian<Lane, Twice<Dim>> joined(const State& s) {
    return {join_blocks(s.p, s.v), join_blocks(s.pp, s.pv, s.vv)};
  }

  [[nodiscard]] static FUSEGRAD_KERNEL Lane open_axes(const State& s) { return s.flat.open_axes; }

  // This model is never smoothed, has no openings, and loses nothing to a long gap.
  static FUSEGRAD_KERNEL void keep_for_smoother(const State& /*s*/, const Rows<Lane>& /*rows*/) {}
  static FUSEGRAD_KERNEL void pull_back_openings(const auto&... /*unused*/) {}
  static FUSEGRAD_KERNEL Mask<Lane> is_lost(const auto&... /*unused*/) { return Mask<Lane>{}; }

  FUSEGRAD_KERNEL void predict(State& s, const Step<Lane>& step, Lane& /*status*/,
                               StepTape<Lane, true>& tape) const {
    const Lane dt = step.gap;
    if (s.flat.is_open()) [[unlikely]]
      s.flat.wait(dt);
    const auto noise = select(is_ok(status_), dt * densities_, Vector<Lane, Dim>(kDim, Lane{}));
    s.p += dt * s.v;
    s.pp += dt * (plus_transposed(s.pv) + dt * s.vv);
    s.pv += dt * full(s.vv);
    add_to_diagonal(s.pp, (dt * dt * constant<Lane>(1.0 / 3)) * noise);
    add_to_diagonal(s.pv, (0.5F * dt) * noise);
    add_to_diagonal(s.vv, noise);
    if (tape.hot.next == nullptr || !wants_time()) return;
    const auto rate_of_pp = plus_transposed(s.pv);
    tape.hot(s.v, rate_of_pp, s.vv);
  }

  /// The message then resolves the positions.
  FUSEGRAD_KERNEL void start(State& s, const Step<Lane>& /*step*/, Mask<Lane> lanes,
                             const Estimate<Lane, Dim>& /*seen*/) const {
    const bool is_flat = job_.initial_variance == kInfinity<double>;
    Blocks first = Blocks::zero();
    if (!is_flat) first.vv = constant<Lane>(job_.initial_variance) * identity<Lane>(kDim);
    s.set_where(lanes, first);
    s.flat.start(lanes, is_flat);
  }

  [[nodiscard]] FUSEGRAD_KERNEL Innovation compare(const State& s, const Step<Lane>& step,
                                                   const Estimate<Lane, Dim>& seen) const {
    const auto measured = measured_axes(diagonal(seen.cov));
    auto error = only_on(measured, seen.mean - s.p);
    if (job_.is_angle != nullptr) error = error - whole_turns(error, job_.is_angle);
    auto spread = s.pp + noise_of(s, step, seen);
    Mask<Lane> resolves{};
    if (s.flat.is_open()) [[unlikely]] {
      const auto pivots = s.flat.pivots(measured);
      resolves = on_some_axis(pivots);
      leave_out(pivots, measured, spread);
    }
    return {spread, error, resolves};
  }

  FUSEGRAD_KERNEL void accept(State& s, const Innovation& innovation, const Step<Lane>& step,
                              const Estimate<Lane, Dim>& seen, StepTape<Lane, true>& tape) const {
    const auto& u = innovation.weighted_error.x;
    auto g_t = kept(s, innovation.c, noise_of(s, step, seen));
    auto gain_t = s.pv;  // The velocity's gain, transposed
    innovation.c.solve_in_place(gain_t);
    if (tape.hot.next != nullptr && any(step.excess > Lane{})) [[unlikely]] {
      const auto spread = spread_of(s, seen);
      tape.rare(spread);
    }
    if (any(step.resolves)) [[unlikely]] {
      const VelocityResolution<Lane, Dim> resolution(s, s.flat, seen.cov, innovation.c.inverse(),
                                                     innovation.error);
      if (tape.hot.next != nullptr && wants_time()) resolution.record(resolution_record(tape));
      update(s, u, g_t, gain_t);
      resolution.apply(step.resolves, s, s.flat, g_t, gain_t);
    } else {
      update(s, u, g_t, gain_t);
    }
    if (tape.hot.next == nullptr) return;
    const auto information = innovation.c.inverse();
    tape.hot(g_t, gain_t, information, u);
  }

  FUSEGRAD_KERNEL void add_loss(State& a, const Step<Lane>& step, Mask<Lane> lanes) const {
    auto given = load_gaussian<Lane>(job_.gradients.state_mean, job_.gradients.state_cov, step.rows,
                                     Twice<Dim>(2 * kDim));
    step.shown.pull_back(given.cov);
    Blocks sum = a;
    add_blocks(given.mean, sum.p, sum.v);
    add_blocks(given.cov, sum.pp, sum.pv, sum.vv);
    a.set_where(lanes, sum);
  }

  FUSEGRAD_KERNEL MessageGradients<Lane, Dim> pull_back(State& a, const Step<Lane>& step, Lane weight,
                                                        StepTape<Lane, false> tape) {
    Lane* const prediction = tape.hot.next;
    tape.hot.next += wants_time() ? kDim * (kDim + 2) : 0;
    if (any(step.resolves) && wants_time()) [[unlikely]]
      VelocityResolution<Lane, Dim>::pull_back(resolution_record(tape), a, a.flat.since);
    MessageGradients<Lane, Dim> found{pull_back_update(a, step, weight, tape), no_fault<Lane>()};
    if (any(step.starts)) {
      a.set_where(step.starts, Blocks::zero());
      fill_where(step.starts, a.flat.since, Lane{});
    }
    if (wants_time()) found.gap = grad_gap(a, {prediction}) + sum_of(a.flat.since);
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

  static FUSEGRAD_KERNEL Lane* resolution_record(const auto& tape) {
    return tape.rare.next + kDim * (kDim + 1) / 2;
  }

  /// C, with zeros for the axes that are not measured.
  static FUSEGRAD_KERNEL Symmetric<Lane, Dim> spread_of(const State& s, const Estimate<Lane, Dim>& seen) {
    return only_on(measured_axes(diagonal(seen.cov)), s.pp + seen.cov);
  }

  static FUSEGRAD_KERNEL Symmetric<Lane, Dim> noise_of(const State& s, const Step<Lane>& step,
                                                       const Estimate<Lane, Dim>& seen) {
    if (any(step.excess > Lane{})) [[unlikely]]
      return softened(seen.cov, spread_of(s, seen), step.excess);
    return seen.cov;
  }

  /// A velocity's variance that has cancelled is no less than its rounding error, and so never negative.
  static FUSEGRAD_KERNEL void update(Blocks& s, const Vector<Lane, Dim>& u, const Square<Lane, Dim>& g_t,
                                     const Square<Lane, Dim>& gain_t) {
    const auto rounding = constant<Lane>(32 * kUnitRoundoff<Lane>) * diagonal(s.vv);
    s.p += s.pp * u;
    s.v += transposed(s.pv) * u;
    s.vv = s.vv - product<SymmetricShape>(transposed(s.pv), gain_t);
    set_diagonal(
        s.vv, on_each_axis([](Lane least, Lane own) { return max(least, own); }, rounding, diagonal(s.vv)));
    s.pv = product(transposed(g_t), s.pv);
    s.pp = product<SymmetricShape>(transposed(g_t), s.pp);
  }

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

  /// The closed forms of `KalmanStep`, by blocks. The position's rows of (I − K H)ᵀ are [Gᵀ −Kᵥᵀ].
  static FUSEGRAD_KERNEL Gaussian<Lane, Dim> pull_back_update(State& a, const Step<Lane>& step, Lane weight,
                                                              StepTape<Lane, false> tape) {
    Square<Lane, Dim> g_t(kDim);
    Square<Lane, Dim> gain_t(kDim);
    Symmetric<Lane, Dim> information(kDim);
    Vector<Lane, Dim> u(kDim);
    tape.hot(g_t, gain_t, information, u);
    auto position_gain_t = g_t;
    subtract_from_identity(position_gain_t);
    const auto keeping = side_by_side(g_t, -1.0F * gain_t);
    const auto gaining = side_by_side(position_gain_t, gain_t);  // Kᵀ

    const auto whole = joined(a);
    const auto kept = product(keeping, whole.cov);
    const auto kept_p = keeping * whole.mean;
    const auto gained = gaining * whole.mean;
    const auto of_volume = (0.5F * weight) * information;
    const auto half_u = 0.5F * u;
    const auto half_weighted = weight * half_u;
    const auto at_noise = product<SymmetricShape>(side_by_side(full(a.pp), a.pv) - kept, transposed(gaining));
    Gaussian<Lane, Dim> at_message{gained + weight * u,
                                   less_twice_outer(at_noise + of_volume, half_u, gained + half_weighted)};
    a.pp = less_twice_outer(product<SymmetricShape>(kept, transposed(keeping)) + of_volume, half_u,
                            half_weighted - kept_p);
    a.pv = right_block(kept);
    add_outer(a.pv, half_u, a.v);
    a.p = kept_p - weight * u;
    if (any(step.excess > Lane{})) [[unlikely]] {
      Symmetric<Lane, Dim> spread(kDim);
      tape.rare(spread);
      const auto more = pull_back_softening(spread, step.excess, u, at_message.cov);
      at_message = {at_message.mean + more.mean, at_message.cov + more.cov};
      a.p = a.p - more.mean;
      a.pp += more.cov;
    }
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
