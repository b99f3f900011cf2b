#pragma once

#include <cstddef>

#include "engine/backend.hpp"
#include "kernels/work.hpp"

namespace fusegrad::engine {

template <class Real>
struct StepCall {
  std::size_t step;  ///< A position in `kernels::Steps`
  kernels::Work<Real> work;
  Index count;
  std::size_t effort;  ///< About how many covariance entries each item reads
};

/// Fuses and pulls back as a sequence of the kernels' steps. The cpu and cuda back ends differ only in how
/// they launch one.
class StagedBackend : public Backend {
 public:
  void fuse(const InEitherPrecision<FuseJob>& job, Workspace& workspace) const final;
  void pull_back(const InEitherPrecision<PullBackJob>& job, Workspace& workspace) const final;

 private:
  template <class Real>
  class Stages;

  virtual void launch(const InEitherPrecision<StepCall>& call, Workspace& workspace) const = 0;

  /// How many groups share a tile when their weights are found.
  [[nodiscard]] virtual int float64_lanes() const = 0;
};

}  // namespace fusegrad::engine
