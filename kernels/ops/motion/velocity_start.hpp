/// The flat start of a track whose messages measure the positions of a constant velocity. It is `TrackUpdate`
/// by blocks: each axis has its own flat directions, so no elimination is needed.
#pragma once

#include "kernels/linalg/matrix_products.hpp"
#include "kernels/patterns/scan/tracks.hpp"

namespace fusegrad::kernels {

/// The position p and the velocity v, with the blocks of P; or a loss's gradients at them.
template <class Lane, class Dim>
struct VelocityBlocks {
  Vector<Lane, Dim> p;
  Vector<Lane, Dim> v;
  Symmetric<Lane, Dim> pp;
  Square<Lane, Dim> pv;
  Symmetric<Lane, Dim> vv;

  static FUSEGRAD_KERNEL VelocityBlocks zero() {
    constexpr Dim kDim{Dim::kCapacity};
    return {{kDim, Lane{}}, {kDim, Lane{}}, {kDim, Lane{}}, {kDim, Lane{}}, {kDim, Lane{}}};
  }

  FUSEGRAD_KERNEL void set_where(Mask<Lane> lanes, const VelocityBlocks& other) {
    *this = {select(lanes, other.p, p), select(lanes, other.v, v), select(lanes, other.pp, pp),
             select(lanes, other.pv, pv), select(lanes, other.vv, vv)};
  }
};

/// What each axis lacks: 2 for its position and its velocity, 1 for the direction (`since`, 1), and −1 for
/// its position alone.
template <class Lane, class Dim>
struct FlatAxes {
  static constexpr Dim kDim{Dim::kCapacity};

  Vector<Lane, Dim> count{kDim, Lane{}};
  Vector<Lane, Dim> since{kDim, Lane{}};  ///< The time since the axis was first measured
  Lane open_axes{};                       ///< As in `Shown`

  [[nodiscard]] FUSEGRAD_KERNEL bool is_open() const { return any(open_axes > Lane{}); }

  FUSEGRAD_KERNEL void start(Mask<Lane> lanes, bool has_flat_velocity) {
    fill_where(lanes, count, constant<Lane>(has_flat_velocity ? 2 : -1));
    find_open_axes();
  }

  FUSEGRAD_KERNEL void wait(Lane dt) {
    since += Vector<Lane, Dim>(kDim, dt);
    find_open_axes();
  }

  /// The measured axes whose position is flat.
  [[nodiscard]] FUSEGRAD_KERNEL Vector<Mask<Lane>, Dim> pivots(
      const Vector<Mask<Lane>, Dim>& measured) const {
    return both(measured, on_each_axis([](Lane lacks, Lane time) { return has_flat_position(lacks, time); },
                                       count, since));
  }

  FUSEGRAD_KERNEL void resolve(const Vector<Mask<Lane>, Dim>& axes) {
    count = select(axes, on_each_axis([](Lane lacks) { return max(lacks - 1, Lane{}); }, count), count);
    since = select(axes, Vector<Lane, Dim>(kDim, Lane{}), since);
    find_open_axes();
  }

 private:
  static FUSEGRAD_KERNEL Mask<Lane> has_flat_position(Lane lacks, Lane time) {
    return lacks != Lane{} && (lacks != constant<Lane>(1) || time > Lane{});
  }

  FUSEGRAD_KERNEL void find_open_axes() {
    open_axes = Lane{};
    FUSEGRAD_FOR(i, 0, kDim) {
      open_axes += select(has_flat_position(count[i], since[i]), constant<Lane>(1 << i), Lane{}) +
                   select(count[i] > Lane{}, constant<Lane>(1 << (kDim + i)), Lane{});
    }
  }
};

/// J is 1 at a pivot's position, and 1/since at its velocity if that is resolved too.
template <class Lane, class Dim>
class VelocityResolution {
 public:
  using Blocks = VelocityBlocks<Lane, Dim>;

  /// The information W leaves the pivots out.
  FUSEGRAD_KERNEL VelocityResolution(const Blocks& s, const FlatAxes<Lane, Dim>& flat,
                                     const Symmetric<Lane, Dim>& noise,
                                     const Symmetric<Lane, Dim>& information, const Vector<Lane, Dim>& error)
      : s_(s),
        noise_(only_on(measured_axes(diagonal(noise)), noise)),
        spread_(only_on(measured_axes(diagonal(noise)), s.pp + noise)),
        error_(error),
        pivots_(flat.pivots(measured_axes(diagonal(noise)))),
        rates_(only_on(pivots_, on_each_axis(
                                    [](Lane lacks, Lane time) {
                                      return select(lacks == constant<Lane>(1), 1 / time, Lane{});
                                    },
                                    flat.count, flat.since))),
        g_t_(flat_gain_t(information)),
        position_gain_t_(g_t_ + product(information, s.pp)),
        velocity_gain_t_(times_columns(g_t_, rates_) + product(information, s.pv)) {}

  /// In these lanes, gives the state after the message, and the two gains that its pull-back needs.
  FUSEGRAD_KERNEL void apply(Mask<Lane> lanes, Blocks& state, FlatAxes<Lane, Dim>& flat,
                             Square<Lane, Dim>& kept_t, Square<Lane, Dim>& gain_t) const {
    auto own_kept_t = position_gain_t_;
    subtract_from_identity(own_kept_t);
    const auto& k_p = transposed(position_gain_t_);
    const auto& k_v = transposed(velocity_gain_t_);
    state.set_where(lanes, {s_.p + k_p * error_, s_.v + k_v * error_,
                            sandwich(transposed(own_kept_t), s_.pp) + sandwich(k_p, noise_),
                            product(transposed(own_kept_t), s_.pv - product(s_.pp, velocity_gain_t_)) +
                                product(k_p, product(noise_, velocity_gain_t_)),
                            s_.vv - plus_transposed(product(k_v, s_.pv)) + sandwich(k_v, spread_)});
    kept_t = select(lanes, own_kept_t, kept_t);
    gain_t = select(lanes, velocity_gain_t_, gain_t);
    flat.resolve(pivots_);
  }

  /// Keeps D and δ of `TrackUpdate`, each times the derivative of the rate by `since`.
  FUSEGRAD_KERNEL void record(Lane* to) const {
    const auto g_t = times_columns(g_t_, -1.0F * hadamard(rates_, rates_));
    const auto d_p = product(product(transposed(position_gain_t_), spread_) - full(s_.pp), g_t);
    const auto d_v = product(product(transposed(velocity_gain_t_), spread_) - full(transposed(s_.pv)), g_t);
    const auto delta = transposed(g_t) * error_;
    const auto kept =
        select(pivots_, Vector<Lane, Dim>(kDim, Lane{}), Vector<Lane, Dim>(kDim, constant<Lane>(1)));
    Writer<Lane>{to}(d_p, d_v, delta, kept);
  }

  /// From the gradients after the message, to that at `since` before it.
  static FUSEGRAD_KERNEL void pull_back(Lane* from, const Blocks& a, Vector<Lane, Dim>& grad_since) {
    Square<Lane, Dim> d_p(kDim);
    Square<Lane, Dim> d_v(kDim);
    Vector<Lane, Dim> delta(kDim);
    Vector<Lane, Dim> kept(kDim);
    Reader<Lane>{from}(d_p, d_v, delta, kept);
    grad_since = hadamard(kept, grad_since) + hadamard(a.v, delta) +
                 2.0F * diagonal(product(transposed(a.pv), d_p) + product(a.vv, d_v));
  }

 private:
  static constexpr Dim kDim{Dim::kCapacity};

  static FUSEGRAD_KERNEL Square<Lane, Dim> times_columns(Square<Lane, Dim> a,
                                                         const Vector<Lane, Dim>& factors) {
    FUSEGRAD_FOR(k, 0, a.size()) a[k] *= factors[k % kDim];
    return a;
  }

  /// Gᵀ of `TrackUpdate`: the pivots' columns of I − W C.
  [[nodiscard]] FUSEGRAD_KERNEL Square<Lane, Dim> flat_gain_t(const Symmetric<Lane, Dim>& information) const {
    auto g_t = product(information, spread_);
    subtract_from_identity(g_t);
    return select_columns(pivots_, g_t, Square<Lane, Dim>(kDim, Lane{}));
  }

  Blocks s_;
  Symmetric<Lane, Dim> noise_;
  Symmetric<Lane, Dim> spread_;
  Vector<Lane, Dim> error_;
  Vector<Mask<Lane>, Dim> pivots_;
  Vector<Lane, Dim> rates_;
  Square<Lane, Dim> g_t_;
  Square<Lane, Dim> position_gain_t_;
  Square<Lane, Dim> velocity_gain_t_;
};

}  // namespace fusegrad::kernels
