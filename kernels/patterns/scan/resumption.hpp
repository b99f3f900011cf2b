/// The filter on a stretch of each track: it takes the state before the stretch, and gives the one after each
/// message. It runs only on a CPU, since a live tracker holds those states in the host's memory.
#pragma once

#include <array>

#include "kernels/patterns/scan/filter.hpp"

namespace fusegrad::kernels {

/// One sender's latest message that drifts. The list has one for each slot, and then those with no slot.
struct Heard {
  static constexpr int kSize = 3;

  double sender;  ///< From 1, and 0 if the place is empty
  double time;
  double drift_time;

  [[nodiscard]] double age_at(double later) const {
    return sender == 0 || drift_time == 0 ? kInfinity<double> : (later - time) / drift_time;
  }
};

/// The numbers that a track carries from one message to the next. Users' files hold them in this order.
struct Carried {
  /// How many later messages the decisions so far rest on. `RunningTrack::each_field` follows.
  static constexpr int kPending = 0;
  static constexpr int kTime = 1;
  static constexpr int kLastUsed = 2;
  static constexpr int kMisses = 3;
  static constexpr int kHeader = 12;

  /// The size of each part, the list of `Heard` last. With more slots, each part only grows at its end.
  static constexpr std::array<int, 6> parts(const ScanJob& job, int heard) {
    const int d = job.sizes.d();
    const int k = job.sizes.k();
    const int n = job.whole_dim();
    if (has_fixed_model(job)) return {kHeader + d * (2 * d + 5) + 1};
    return {kHeader + n, n * (n + 1) / 2, 2, n * k, k, heard * Heard::kSize};
  }
};

struct Resumption {
  ScanJob job;    ///< The gradients at a message are those of that message's own cost.
  int size = 0;   ///< The numbers in a state
  int heard = 0;  ///< The length of its list of senders
  Operand sender{};
  const double* before = nullptr;  ///< [groups]. Null if the tracks have had no message.
  double* after = nullptr;         ///< [N], or null
  double* fault = nullptr;         ///< [N]: the status of the message by itself
  double* age = nullptr;           ///< [N]: scratch, for a drift

  [[nodiscard]] constexpr int filter_size() const { return size - heard * Heard::kSize; }

  /// In lanes, after the model's scratch: one step's record, and one state.
  [[nodiscard]] constexpr int own_scratch_size() const {
    return record_size(job.whole_dim()) + rare_record_size(job.whole_dim()) + size;
  }
};

/// Resumes each track from its stored state. The items are the groups, longest first. Their messages lie one
/// after another, in order of time.
template <class Model>
struct Resume {
  static constexpr KernelTraits kTraits{.large = false, .cuda = false};

  const Resumption* own;

  /// resume.hpp has the body, which is not CUDA code.
  template <class Lane, class Dim>
  FUSEGRAD_KERNEL void operator()(const Tile<Lane, Dim>& tile) const;
};

}  // namespace fusegrad::kernels
