/// What the sweeps along a track share: which message each lane is at, and how a state is kept for later.
#pragma once

#include "kernels/jobs.hpp"
#include "kernels/launch.hpp"
#include "kernels/linalg/axes.hpp"
#include "kernels/linalg/products.hpp"

namespace fusegrad::kernels {

/// The tracks of a tile, one in each lane. The tile's first item must be its longest.
///
/// That one gets the last lane. A lane whose track has ended takes the last lane's rows, and what it writes
/// there is overwritten, since every store goes through the lanes in order.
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
  [[nodiscard]] FUSEGRAD_KERNEL Coming<Lane> coming(Index step) const {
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

/// What one message does to its track. One that is set aside is like one that measures nothing.
template <class Lane>
struct Step {
  Rows<Lane> rows;
  Lane gap;            ///< The time since the state before, where it moves, and elsewhere 0
  Mask<Lane> moves;    ///< The state before is predicted to this message.
  Mask<Lane> starts;   ///< The state before is dropped.
  Mask<Lane> updates;  ///< The message is a measurement of the state.
  Mask<Lane> used;
};

/// Two conditions that exclude each other, as one number.
template <class Lane>
FUSEGRAD_KERNEL Lane as_sign(Mask<Lane> positive, Mask<Lane> negative) {
  return select(positive, constant<Lane>(1), select(negative, constant<Lane>(-1), Lane{}));
}

/// Each message's `Step::gap`, and its `moves` and `starts` as a sign, for the smoother.
struct StepRows {
  double* gap = nullptr;
  double* sign = nullptr;
};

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

template <class Lane, class Dim>
FUSEGRAD_KERNEL Gaussian<Lane, Dim> load_gaussian(const Operand& mean, const Operand& cov,
                                                  const Rows<Lane>& rows, Dim dim) {
  return {load_vector<Lane>(mean.as<double>(), mean.stride, rows, dim),
          load_symmetric_part<Lane>(cov.as<double>(), cov.stride, rows, dim)};
}

/// Those of the two that are wanted.
template <class Lane, class Dim>
FUSEGRAD_KERNEL void store_gaussian(const Operand& mean, const Operand& cov, const Rows<Lane>& rows,
                                    const Gaussian<Lane, Dim>& value, const Coming<Lane>& coming) {
  if (mean.data != nullptr) {
    prefetch<Lane>(mean.as<double>(), coming, mean.stride, value.mean.dim());
    store(mean.as<double>(), rows, value.mean);
  }
  if (cov.data != nullptr) store(cov.as<double>(), rows, value.cov, &coming);
}

template <class Lane, class Dim>
FUSEGRAD_KERNEL Estimate<Lane, Dim> load_messages(const ScanJob& job, const Rows<Lane>& rows,
                                                  const Coming<Lane>* coming = nullptr) {
  return load_screened<Lane, true>(estimate_rows<double>(job.values.mean, job.values.cov), rows,
                                   Dim(job.sizes.d()), coming);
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

/// What the smoother adds to the gradients at each message's F, b and Q. They are null without one.
struct LinkGradients {
  double* transition = nullptr;
  double* offset = nullptr;
  double* noise = nullptr;
};

}  // namespace fusegrad::kernels
