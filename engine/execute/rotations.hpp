/// Runs an operation on estimates that have an orientation in space, by way of a chart in which that is three
/// plain axes. docs/frames.md has the method.
#pragma once

#include <functional>

#include "engine/execute/call.hpp"
#include "engine/patterns/patterns.hpp"

namespace fusegrad::engine {

/// Whether the call takes an orientation as a rotation. Models, and a track's own matrices, take it as
/// angles.
bool has_rotation(const Call& call);
/// Whether its cost does so too.
bool compares_rotations(const Call& call);

template <class Real>
class Rotations {
 public:
  using RunMap = std::function<void(const MapJob&)>;
  using RunFold = std::function<void(FoldJob<Real>)>;

  Rotations(const Launcher& launcher, const Call& call);

  /// A prediction or a track, which works on rotation vectors.
  void move(const MapJob& job, Index count, Index tracks, const RunMap& run) const;

  /// A cost, in the chart around each target. `run` must leave the estimates' gradients unscaled.
  void compare(const MapJob& job, Index count, double scale, const RunMap& run) const;

  /// A fusion, in a chart around each group. `evaluate` takes the cost of the fused estimates.
  void fold(const FoldJob<Real>& job, const RunFold& run, const RunMap& evaluate) const;

 private:
  class Folding;

  const Launcher& launcher_;
  const Call& call_;
  kernels::Triple at_;
  kernels::Chart chart_;
};

}  // namespace fusegrad::engine
