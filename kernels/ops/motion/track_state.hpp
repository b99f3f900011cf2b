#pragma once

#include "kernels/linalg/resize.hpp"
#include "kernels/patterns/scan/tracks.hpp"

namespace fusegrad::kernels {

/// The state x = m + U δ + ε of any model, or a loss's gradients at one. ε has the covariance P, and nothing
/// at all is known of δ: the columns of U are the flat directions. The axes of the senders' drifts follow the
/// k of the motion.
template <class Lane, class Dim>
struct TrackState : Gaussian<Lane, Dim> {
  Square<Lane, Dim> flat;   ///< U, with k columns
  Vector<Lane, Dim> guide;  ///< On the path that a track's `Opening` found
  Lane open{};              ///< `nonzero_rows` of U
  Lane guided{};            ///< For so many more messages, the models are linearised at the guide.

  FUSEGRAD_NOINLINE explicit TrackState(const ScanJob& job)
      : Gaussian<Lane, Dim>{{Dim(job.whole_dim()), Lane{}}, {Dim(job.whole_dim()), Lane{}}},
        flat({Dim(job.whole_dim()), Dim(job.sizes.k())}, Lane{}),
        guide(Dim(job.sizes.k()), Lane{}) {}

  FUSEGRAD_KERNEL void each_field(auto& cursor) { cursor(this->mean, this->cov, open, guided, flat, guide); }

  FUSEGRAD_NOINLINE void set_where(Mask<Lane> lanes, const TrackState& other) {
    Gaussian<Lane, Dim>::set_where(lanes, other);
    flat = select(lanes, other.flat, flat);
    guide = select(lanes, other.guide, guide);
    open = select(lanes, other.open, open);
    guided = select(lanes, other.guided, guided);
  }

  /// Whether U or the guide matters in any lane.
  [[nodiscard]] FUSEGRAD_KERNEL bool is_young() const { return any(open + guided > Lane{}); }

  /// Where the models are linearised.
  [[nodiscard]] FUSEGRAD_NOINLINE Vector<Lane, Dim> point(Mask<Lane> at_guide) const {
    return select(at_guide, guide, resized(this->mean, guide.dim()));
  }

  /// For gradients: adds one that is at that point.
  FUSEGRAD_NOINLINE void add_at_point(Mask<Lane> at_guide, const Vector<Lane, Dim>& gradient) {
    const Vector<Lane, Dim> none(guide.dim(), Lane{});
    guide += select(at_guide, gradient, none);
    this->mean += resized(select(at_guide, none, gradient), this->mean.dim());
  }

  /// The motion's axes alone.
  [[nodiscard]] FUSEGRAD_NOINLINE Gaussian<Lane, Dim> of_motion() const {
    return {resized(this->mean, guide.dim()), resized(this->cov, guide.dim())};
  }

  FUSEGRAD_NOINLINE void save(const StateRows& to, const Rows<Lane>& rows) const {
    store_gaussian<Lane, Dim>(to.mean, to.cov, rows, *this, {.consecutive = false, .rows = rows});
    store(to.open, rows, open);
    store(to.guided, rows, guided);
    if (!is_young()) return;
    store(to.flat, rows, flat);
    store(to.guide, rows, guide);
  }

  FUSEGRAD_NOINLINE void load(const StateRows& from, const Rows<Lane>& rows) {
    static_cast<Gaussian<Lane, Dim>&>(*this) =
        load_gaussian<Lane>(from.mean, from.cov, rows, this->mean.dim());
    const bool was_young = is_young();
    open = gather<Lane>(from.open, rows);
    guided = gather<Lane>(from.guided, rows);
    if (is_young()) {
      flat = load_matrix<Lane>(from.flat, flat.size(), rows, height(flat), width(flat));
      guide = load_vector<Lane>(from.guide, guide.size(), rows, guide.dim());
    }
    if (was_young || is_young()) fill_where(!(open > Lane{}), flat, Lane{});
  }
};

/// From a loss's gradients at the states that the caller is shown, to those at the whole states.
template <class Lane, class Dim>
FUSEGRAD_NOINLINE Gaussian<Lane, Dim> gradient_at_shown(const ScanJob& job, const Rows<Lane>& rows,
                                                        const Shown<Lane>& shown) {
  auto given =
      load_gaussian<Lane>(job.gradients.state_mean, job.gradients.state_cov, rows, Dim(job.sizes.k()));
  shown.pull_back(given.cov);
  return {resized(given.mean, Dim(job.whole_dim())), resized(given.cov, Dim(job.whole_dim()))};
}

}  // namespace fusegrad::kernels
