#include <algorithm>

#include "host/arrays/array_rows.hpp"
#include "host/arrays/estimate_view.hpp"

namespace fusegrad::host {

std::vector<Status> screen(const Runtime& runtime, const EstimateColumns& estimates, int dim,
                           bool must_invert, double min_variance, Precision precision) {
  const std::vector<Index> alone = counting(estimates.mean.size() / dim);
  const auto fuse_alone = [&]<class Real>(const std::vector<Real>& cov) {
    return runtime
        .fuse<Real>(must_invert ? Rule::information : Rule::average, {dim, estimates.mean, cov}, alone,
                    {.min_variance = min_variance})
        .member_status;
  };
  std::vector<Status> faults =
      precision == Precision::f64
          ? fuse_alone(estimates.cov)
          : fuse_alone(std::vector<float>(estimates.cov.begin(), estimates.cov.end()));
  std::ranges::replace(faults, Status::unobserved, Status::ok);  // Others may measure that axis.
  return faults;
}

}  // namespace fusegrad::host
