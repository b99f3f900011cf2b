/// Before a filter: gives each sender of a track a slot for its drift, and each message its
/// `DriftCoefficient`s.
#pragma once

#include <cmath>

#include "kernels/linalg/cholesky.hpp"
#include "kernels/patterns/rows.hpp"
#include "kernels/patterns/scan/tracks.hpp"

namespace fusegrad::kernels {

/// One message's drift, as the caller gave it.
struct GivenDrift {
  static constexpr double kLeastShare = 1e-14;  ///< So that its root has a gradient
  static constexpr double kLeastWhite = 1e-9;   ///< So that two messages of one time can differ

  double time;
  double share;
  double drift_time;

  FUSEGRAD_KERNEL GivenDrift(const ScanJob& job, Index row)
      : time(*row_of<double>(job.values.time, row)),
        share(*row_of<double>(job.values.drift, row)),
        drift_time(*row_of<double>(job.values.drift_time, row)) {}

  [[nodiscard]] FUSEGRAD_KERNEL bool is_valid() const { return share >= 0 && share <= 1 && drift_time >= 0; }

  /// Whether the message is valid, and measures something.
  template <class Lane, class Dim>
  [[nodiscard]] FUSEGRAD_KERNEL bool counts(const ScanJob& job, Index row) const {
    const auto seen = load_messages<Lane, Dim>(job, {row});
    return is_ok(first_fault(seen.status, Cholesky(seen.cov).status())) && std::isfinite(time) &&
           on_some_axis(measured_axes(diagonal(seen.cov)));
  }

  /// The age of this message at a later time, in drift times.
  [[nodiscard]] FUSEGRAD_KERNEL double age_at(double later) const {
    return drift_time == 0 ? kInfinity<double> : (later - time) / drift_time;
  }

  /// The age of an earlier message at this one, in drift times. It is infinite if there was none.
  [[nodiscard]] FUSEGRAD_KERNEL double age_of(const ScanJob& job, Index earlier) const {
    return earlier < 0 || drift_time == 0 ? kInfinity<double>
                                          : (time - *row_of<double>(job.values.time, earlier)) / drift_time;
  }

  /// A drift that the state has no room for counts as white noise with the same power at low frequencies. Its
  /// variance is then divided by this.
  static FUSEGRAD_KERNEL double news_at(double age) { return max(std::tanh(age / 2), kLeastWhite); }

  FUSEGRAD_KERNEL void write_coefficients(const ScanJob& job, Index row, int slot, double age,
                                          bool counts) const {
    const auto coefficient = [&](DriftCoefficient which) -> double& {
      return DriftRows::coefficient(job.drift.coefficients, row, which);
    };
    const double own = is_valid() ? share : 0;
    coefficient(DriftCoefficient::slot) = slot;
    coefficient(DriftCoefficient::loss) = -std::expm1(-age);
    coefficient(DriftCoefficient::gain) = slot >= 0 ? std::sqrt(max(own, kLeastShare)) : 0;
    coefficient(DriftCoefficient::white) =
        slot >= 0 ? max(1 - own, kLeastWhite) : 1 - own + own / news_at(age);
    if (counts && !is_valid()) coefficient(DriftCoefficient::gain) = nan_unless_finite(kInfinity<double>);
  }

  struct Gradients {
    double share;
    double lag;  ///< At the seconds since the earlier message
  };

  [[nodiscard]] FUSEGRAD_KERNEL Gradients pull_back_coefficients(const ScanJob& job, Index row,
                                                                 double age) const {
    const auto coefficient = [&](DriftCoefficient which) {
      return DriftRows::coefficient(job.drift.coefficients, row, which);
    };
    const auto grad = [&](DriftCoefficient which) {
      return DriftRows::coefficient(job.drift.gradients, row, which);
    };
    const double news = news_at(age);
    double grad_share = grad(DriftCoefficient::white) * (1 / news - 1);
    double grad_age = grad(DriftCoefficient::white) * share * (1 - 1 / (news * news)) / 2;
    if (coefficient(DriftCoefficient::slot) >= 0) {
      grad_share = grad(DriftCoefficient::gain) / (2 * coefficient(DriftCoefficient::gain)) -
                   grad(DriftCoefficient::white);
      grad_age = grad(DriftCoefficient::loss) * std::exp(-age);
    }
    return {grad_share, std::isinf(age) ? 0 : grad_age / drift_time};
  }
};

/// Returns the slot for a sender that holds none, or −1. A slot goes to another sender once its own has long
/// been silent: `age_in(slot)` says how long, in drift times.
FUSEGRAD_KERNEL int vacant_slot(int slots, int& used, const auto& age_in) {
  constexpr double kForgotten = 30;
  constexpr double kFaint = 3;
  int oldest = -1;
  double greatest = kFaint;
  for (int slot = 0; slot < used; ++slot) {
    if (const double age = age_in(slot); age > greatest) {
      oldest = slot;
      greatest = age;
    }
  }
  return greatest < kForgotten && used < slots ? used++ : oldest;
}

/// Assigns the slots, with a group as each item. After a silence of `max_age` a track starts afresh, and so
/// do its slots.
struct AssignSlots {
  static constexpr KernelTraits kTraits{.lanes = LaneKind::scalar, .large = false};

  ScanJob job;         ///< With as many slots as there may be
  const Index* alike;  ///< [N]: the first message of the same sender and track. Null if there is one sender.
  Index* latest;       ///< [N]: scratch, at those first messages
  Index* earlier;      ///< [N]: the message whose drift this one's follows, or −1
  int* slots_used;     ///< [groups]

  template <class Lane, class Dim>
  FUSEGRAD_KERNEL void operator()(const Tile<Lane, Dim>& tile) const {
    const Index group = tile.rows()[0];
    const Index begin = job.groups.offsets[group];
    const Index end = job.groups.offsets[group + 1];
    FUSEGRAD_SHARE(crew, at, begin, end) latest[job.groups.member_at(at)] = -1;
    Index occupants[kMaxLaneDim];  // Each slot's latest message
    int used = 0;
    int most_used = 0;
    double heard = -kInfinity<double>;  // The time of the latest message that drifts
    double afresh = heard;
    for (Index at = begin; at < end; ++at) {
      const Index row = job.groups.member_at(at);
      const GivenDrift own(job, row);
      const bool counts = own.counts<Lane, Dim>(job, row);
      const bool drifts = counts && own.is_valid() && (own.share > 0 || job.gradients.drift.data != nullptr);
      if (drifts && own.time - heard > job.motion.max_age) {
        afresh = own.time;
        used = 0;
      }
      Index& last = latest[alike != nullptr ? alike[row] : job.groups.member_at(begin)];
      Index before = drifts && last >= 0 && GivenDrift(job, last).time >= afresh ? last : -1;
      const int slot = drifts ? slot_for(own, before, occupants, used) : -1;
      if (slot >= 0) occupants[slot] = row;
      if (drifts) heard = own.time;
      most_used = max(most_used, used);
      FUSEGRAD_ONCE(crew) {
        own.write_coefficients(job, row, slot, own.age_of(job, before), counts);
        earlier[row] = before;
        if (drifts) last = row;
      }
    }
    FUSEGRAD_ONCE(crew) slots_used[group] = most_used;
  }

 private:
  /// A sender that gets a new slot has no message `before`.
  FUSEGRAD_KERNEL int slot_for(const GivenDrift& own, Index& before, const Index* occupants,
                               int& used) const {
    for (int slot = 0; slot < used; ++slot) {
      if (occupants[slot] == before) return slot;
    }
    const int slot = vacant_slot(
        job.drift.slots, used, [&](int other) { return GivenDrift(job, occupants[other]).age_at(own.time); });
    if (slot >= 0) before = -1;
    return slot;
  }
};

/// From the gradients at the coefficients to those at each message's drift, drift time and time.
struct PullBackSlots {
  static constexpr KernelTraits kTraits{.lanes = LaneKind::rows};

  ScanJob job;
  const Index* earlier;

  FUSEGRAD_KERNEL void operator()(Index group) const {
    auto* grad_time = job.gradients.time.as<double>();
    for (Index at = job.groups.offsets[group]; at < job.groups.offsets[group + 1]; ++at) {
      const Index row = job.groups.member_at(at);
      const GivenDrift own(job, row);
      const double age = own.age_of(job, earlier[row]);
      const auto [grad_share, grad_lag] = own.pull_back_coefficients(job, row, age);
      if (job.gradients.drift.data != nullptr) job.gradients.drift.as<double>()[row] = grad_share;
      if (job.gradients.drift_time.data != nullptr)
        job.gradients.drift_time.as<double>()[row] = std::isinf(age) ? 0 : -grad_lag * age;
      if (grad_time == nullptr || std::isinf(age)) continue;
      grad_time[row] += grad_lag;
      grad_time[earlier[row]] -= grad_lag;
    }
  }
};

}  // namespace fusegrad::kernels
