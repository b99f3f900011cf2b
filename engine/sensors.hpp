#pragma once

#include <cstdint>
#include <vector>

#include "engine/workspace.hpp"
#include "fusegrad/sensors.hpp"

namespace fusegrad::engine {

/// A caller's estimates with `Sensors` applied: the axes and the floor by a copy, if there is any to make,
/// and the rest as a `Screen` for the kernels.
template <class Real>
class SensedEstimates {
 public:
  SensedEstimates(const Estimates<Real>& given, const Sensors& sensors);
  SensedEstimates(const SensedEstimates&) = delete;
  SensedEstimates& operator=(const SensedEstimates&) = delete;
  ~SensedEstimates() = default;

  [[nodiscard]] Index count() const { return count_; }
  [[nodiscard]] int dim() const { return view_.dim; }

  kernels::EstimateRows<Real> place(Workspace& workspace) const;
  kernels::Screen screen(Workspace& workspace) const {
    return {workspace.input<std::uint8_t>(is_angle_), gate_};
  }

 private:
  void copy(const std::vector<int>& axes, Real min_variance);

  Estimates<Real> view_;
  Index count_;
  std::vector<double> mean_;
  std::vector<Real> cov_;
  std::vector<std::uint8_t> is_angle_;
  double gate_ = 0;
};

}  // namespace fusegrad::engine
