/// What the sweeps along a track share: which message each lane is at, and how a state is kept for later.
#pragma once

#include "kernels/launch.hpp"
#include "kernels/linalg/axes.hpp"
#include "kernels/linalg/products.hpp"
#include "kernels/scan_job.hpp"

namespace fusegrad::kernels {

/// The tracks of a tile, one in each lane. The tile's first item must be its longest.
///
/// The longest gets the last lane. A lane whose track has ended takes the last lane's rows, and what it
/// writes there is overwritten, since every store goes through the lanes in order.
template <class Lane>
class Tracks {
 public:
  template <class Dim>
  FUSEGRAD_KERNEL Tracks(const Groups& groups, const Tile<Lane, Dim>& tile) : groups_(groups) {
    const Rows<Lane> items = tile.rows();
    for (int lane = 0; lane < kWidth<Lane>; ++lane) {
      const Index group = numbers_[lane] = items[kLast - lane];
      first_[lane] = groups.offsets[group];
      length_[lane] = groups.offsets[group + 1] - first_[lane];
      Lanes<Lane>::set(lengths_, lane, length_[lane]);
    }
  }

  [[nodiscard]] FUSEGRAD_KERNEL const Rows<Lane>& numbers() const { return numbers_; }
  [[nodiscard]] FUSEGRAD_KERNEL Index steps() const { return length_[kLast]; }

  /// The longest track's position among all messages.
  [[nodiscard]] FUSEGRAD_KERNEL Index first() const { return first_[kLast]; }

  [[nodiscard]] FUSEGRAD_KERNEL Mask<Lane> active(Index step) const {
    return constant<Lane>(step) < lengths_;
  }

  [[nodiscard]] FUSEGRAD_KERNEL Rows<Lane> rows(Index step) const {
    Rows<Lane> positions;
    FUSEGRAD_EACH(lane, kWidth<Lane>)
      positions[lane] = (step < length_[lane] ? first_[lane] : first()) + step;
    return look_up(groups_.order, positions);
  }

  /// For prefetching. The step may lie beyond either end.
  [[nodiscard]] FUSEGRAD_KERNEL Prefetch<Lane> plan_prefetch(Index step) const {
    return {.consecutive = false, .rows = rows(min(max(step, 0), steps() - 1))};
  }

 private:
  static constexpr int kLast = kWidth<Lane> - 1;

  const Groups& groups_;
  Rows<Lane> numbers_;
  Rows<Lane> first_;
  Rows<Lane> length_;
  Lane lengths_{};
};

/// Two conditions that exclude each other, as one number.
template <class Lane>
FUSEGRAD_KERNEL Lane as_sign(Mask<Lane> positive, Mask<Lane> negative) {
  return select(positive, constant<Lane>(1), select(negative, constant<Lane>(-1), Lane{}));
}

/// Stores or loads lanes and arrays, one after another.
template <class Lane, bool Store>
struct LaneCursor {
  Lane* next;

  FUSEGRAD_KERNEL void operator()(auto&... fields) { (move(fields), ...); }

  template <class Field>
  FUSEGRAD_KERNEL void move(Field& field) {
    if constexpr (!std::is_class_v<Field>) {
      if constexpr (Store)
        FUSEGRAD_ONCE(crew) *next = field;
      if constexpr (!Store) field = *next;
      ++next;
    } else {
      if constexpr (Store) pack(field, next);
      if constexpr (!Store) unpack(next, field);
      next += field.size();
    }
  }
};

template <class Lane>
using Writer = LaneCursor<Lane, true>;
template <class Lane>
using Reader = LaneCursor<Lane, false>;

/// What a step leaves for the way back. Most steps have no rare part, so that lies elsewhere and stays out of
/// the cache.
template <class Lane, bool Store>
struct StepTape {
  LaneCursor<Lane, Store> hot{};  ///< Null if there is no way back
  LaneCursor<Lane, Store> rare{};
};

/// The lanes that a model writes in each part of a `StepTape`.
struct RecordSizes {
  int hot;
  int rare;
};

/// The lanes in each part that come before the model's.
inline constexpr int kRecordHeader = 4;

template <class Lane, class Dim>
FUSEGRAD_KERNEL Gaussian<Lane, Dim> load_gaussian(const Operand& mean, const Operand& cov,
                                                  const Rows<Lane>& rows, Dim dim) {
  return {load_vector<Lane>(mean.as<double>(), mean.stride, rows, dim),
          load_symmetric_part<Lane>(cov.as<double>(), cov.stride, rows, dim)};
}

/// Stores the mean and the covariance, each only if it is wanted.
template <class Lane, class Dim>
FUSEGRAD_KERNEL void store_gaussian(const Operand& mean, const Operand& cov, const Rows<Lane>& rows,
                                    const Gaussian<Lane, Dim>& value, const Prefetch<Lane>& to_prefetch) {
  if (mean.data != nullptr) {
    prefetch<Lane>(mean.as<double>(), to_prefetch, mean.stride, value.mean.dim());
    store(mean.as<double>(), rows, value.mean);
  }
  if (cov.data != nullptr) store(cov.as<double>(), rows, value.cov, &to_prefetch);
}

/// How a state's covariance differs from the one that the caller is shown.
template <class Lane>
struct Shown {
  Lane open_axes{};  ///< As the bits of a whole number. Each has the variance ∞, with zeros beside it.
  Lane factor = constant<Lane>(1);

  [[nodiscard]] FUSEGRAD_KERNEL Mask<Lane> differs() const { return open_axes + factor > constant<Lane>(1); }

  template <class Dim>
  FUSEGRAD_KERNEL void store(const TrackArrays& to, const Rows<Lane>& rows, Gaussian<Lane, Dim> state,
                             const Prefetch<Lane>& to_prefetch) const {
    if (any(differs())) [[unlikely]]
      apply(state.cov, kInfinity<Lane>);
    store_gaussian(to.state_mean, to.state_cov, rows, state, to_prefetch);
  }

  template <class Dim>
  FUSEGRAD_KERNEL void pull_back(Symmetric<Lane, Dim>& gradient) const {
    if (any(differs())) [[unlikely]]
      apply(gradient, 0);
  }

 private:
  template <class Dim>
  FUSEGRAD_KERNEL void apply(Symmetric<Lane, Dim>& cov, double open_variance) const {
    Vector<Mask<Lane>, Dim> known(cov.dim());
    FUSEGRAD_SPREAD(i, 0, cov.dim())
      known[i] = map_lanes(open_axes,
                           [i](double bits) { return static_cast<std::int64_t>(bits) >> i & 1; }) == Lane{};
    cov = only_on(known, factor * cov);
    set_diagonal(cov, only_on(known, diagonal(cov), constant<Lane>(open_variance)));
  }
};

/// What one message does to its track. One that is set aside is like one that measures nothing.
template <class Lane>
struct Step {
  /// As an aggregate it would first be cleared whole, by an instruction that is slow to start.
  FUSEGRAD_KERNEL Step(const Rows<Lane>& its_rows, Index position) : rows(its_rows), at(position) {}

  Rows<Lane> rows;
  Index at;               ///< The position in the tracks
  Lane gap{};             ///< The time since the state before, where it moves, and elsewhere 0
  Mask<Lane> moves{};     ///< The state before is predicted to this message.
  Mask<Lane> starts{};    ///< The state before is dropped.
  Mask<Lane> restarts{};  ///< The state before is dropped because it has lost its object.
  Mask<Lane> updates{};   ///< The message is a measurement of the state.
  Mask<Lane> used{};
  Mask<Lane> resolves{};  ///< The message determines something that was flat.
  Lane excess{};          ///< For an outlier, the w − 1 of ops/motion/softening.hpp
  Lane ahead{};  ///< How many later messages the step's decisions rest on, with any that the track lacks yet
  Shown<Lane> shown{};
};

template <class Lane, class Dim>
FUSEGRAD_KERNEL Estimate<Lane, Dim> load_messages(const ScanJob& job, const Rows<Lane>& rows,
                                                  const Prefetch<Lane>* to_prefetch = nullptr) {
  return load_screened<Lane, true>(estimate_rows<double>(job.values.mean, job.values.cov), rows,
                                   Dim(job.sizes.d()), to_prefetch);
}

/// Makes the messages of these lanes measure nothing.
template <class Lane, class Dim>
FUSEGRAD_KERNEL void hide(Mask<Lane> lanes, Estimate<Lane, Dim>& seen) {
  auto variances = diagonal(seen.cov);
  fill_where(lanes, variances, constant<Lane>(kInfinity<Lane>));
  fill_where(lanes, seen.cov, Lane{});
  set_diagonal(seen.cov, variances);
}

/// A loss's gradients at one message.
template <class Lane, class Dim>
struct MessageGradients {
  Gaussian<Lane, Dim> seen;
  Lane gap;
};

/// A `TrackState` for each message.
struct StateRows {
  Operand mean{};
  Operand cov{};
  double* open = nullptr;
  double* guided = nullptr;
  double* flat = nullptr;  ///< These two are written only where they matter.
  double* guide = nullptr;
};

/// What the smoother adds to the gradients at each message's F, b and Q.
struct LinkGradients {
  double* transition = nullptr;
  double* offset = nullptr;
  double* noise = nullptr;
};

/// What the filter and the smoother hand to each other. Each is null if it is not needed.
struct SmootherRows {
  double* gap = nullptr;     ///< Each message's `Step::gap`
  double* sign = nullptr;    ///< Each message's `moves` and `starts`
  double* factor = nullptr;  ///< Each message's `Shown::factor`
  StateRows filtered{};
  StateRows grad_filtered{};
  LinkGradients grad_links{};
};

}  // namespace fusegrad::kernels
