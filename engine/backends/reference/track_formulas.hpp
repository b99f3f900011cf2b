/// The textbook's filter and smoother, one step at a time.
#pragma once

#include <vector>

#include "engine/backends/reference/conditioning.hpp"
#include "engine/backends/reference/motion.hpp"
#include "kernels/scan_job.hpp"

namespace fusegrad::engine::reference {

/// As `kernels::TrackState`.
struct TrackState {
  Traced mean;
  Traced cov;
  Traced flat;
  Traced guide;
  Index guided = 0;

  [[nodiscard]] std::vector<Traced> arrays() const { return {mean, cov, flat, guide}; }
  static TrackState of(const std::vector<Traced>& arrays, Index guided) {
    return {arrays[0], arrays[1], arrays[2], arrays[3], guided};
  }
};

/// One message's inputs.
struct TrackMessage {
  Axes measured;
  Traced mean;
  Traced cov;  ///< An unmeasured axis has some finite variance.
  Traced matrix;
  Traced transition;
  Traced noise;
  Traced frame;
  Traced arm;
  Traced drift;  ///< The `DriftCoefficient`s
};

struct UpdatedTrack {
  TrackState state;
  Conditioned update;
};

class TrackFormulas {
 public:
  TrackFormulas(const kernels::ScanJob& job, Traced densities, Traced parameters);

  [[nodiscard]] TrackState from_prior(const TracedGaussian& prior) const;

  /// The state that a first message then resolves. If `guided` is above 0, it is at the guide.
  [[nodiscard]] TrackState from_message(const TrackMessage& message, Traced guide, Index guided) const;

  /// Removes from a first message's `measured` the axes that wait for the next message.
  void leave_out_waiting_axes(TrackMessage& message) const;

  [[nodiscard]] TrackState predicted(const TrackState& state, const TrackMessage& message, Traced gap) const;

  /// A message whose NIS is above `limit` is softened.
  [[nodiscard]] UpdatedTrack updated(const TrackState& state, const TrackMessage& message,
                                     Number limit) const;

  /// `message` and `gap` are those of the next state.
  [[nodiscard]] TrackState smoothed(const TrackState& filtered, const TrackState& next,
                                    const TrackMessage& message, Traced gap) const;

 private:
  struct Link {
    Traced mean;  ///< The predicted one
    Traced f;
    Traced q;
    Traced guide;
  };

  [[nodiscard]] TrackState with_drifts(const TracedGaussian& start, const Matrix& flat) const;
  [[nodiscard]] Link link(const TrackState& state, const TrackMessage& message, Traced gap) const;
  [[nodiscard]] Measurement compare(const TrackState& state, const TrackMessage& message) const;
  [[nodiscard]] Measurement expected_at(Traced point, const TrackMessage& message) const;
  [[nodiscard]] Traced slot_of(const TrackMessage& message) const;
  [[nodiscard]] Traced stepped(Traced mean, Traced step) const;

  const kernels::ScanJob& job_;
  Recording& recording_;
  MotionInputs motion_;
  int d_;
  int k_;
  int n_;  // With the drifts
};

}  // namespace fusegrad::engine::reference
