#include <cmath>
#include <numbers>
#include <utility>

#include "host/association/common_estimates.hpp"

namespace fusegrad::host {

/// An axis that does not count gets the variance 1/2π, which adds nothing to the cost.
Distances::Distances(const Runtime& runtime, EstimateColumns& errors, std::size_t dim,
                     std::span<const int> angles)
    : nll(errors.mean.size() / dim), squared(nll.size()), axes(nll.size(), dim), status(nll.size()) {
  for (std::size_t row = 0; row < nll.size(); ++row) {
    double* error = &errors.mean[row * dim];
    double* cov = &errors.cov[row * dim * dim];
    for (const int axis : angles) error[axis] = std::remainder(error[axis], 2 * std::numbers::pi);
    for (std::size_t i = 0; i < dim; ++i) {
      if (!std::isinf(cov[i * dim + i])) continue;
      for (std::size_t j = 0; j < dim; ++j) cov[i * dim + j] = cov[j * dim + i] = 0;
      cov[i * dim + i] = std::numbers::inv_pi / 2;
      error[i] = 0;
      --axes[row];
    }
  }
  std::vector<double> pulls(errors.mean.size());
  runtime.apply_into({.name = "cost", .cost = Cost("nll")},
                     {{"mean", {std::as_const(errors.mean), {nll.size(), dim}}},
                      {"cov", errors.cov},
                      {"cost", nll},
                      {"grad_mean", pulls},
                      {"status", status}});
  for (std::size_t at = 0; at < pulls.size(); ++at) squared[at / dim] += errors.mean[at] * pulls[at];
}

}  // namespace fusegrad::host
