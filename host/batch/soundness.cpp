#include "host/batch/soundness.hpp"

#include <algorithm>
#include <numeric>

#include "host/batch/precision.hpp"

namespace fusegrad::host {

std::vector<Status> own_faults(const Runtime& runtime, Rule rule, const EstimateColumns& estimates, int dim,
                               const Sensors& sensors, Precision precision) {
  std::vector<Index> alone(estimates.mean.size() / dim);
  std::iota(alone.begin(), alone.end(), 0);
  const Rule plain = inverts_members(rule) ? Rule::information : Rule::average;
  const auto screen = [&]<class Real>(Real) {
    return runtime.fuse<Real>(plain, {dim, estimates.mean, as<Real>(estimates.cov)}, alone, sensors)
        .member_status;
  };
  std::vector<Status> faults = precision == Precision::f64 ? screen(double{}) : screen(float{});
  std::ranges::replace(faults, Status::unobserved, Status::ok);  // Others may measure that axis.
  return faults;
}

}  // namespace fusegrad::host
