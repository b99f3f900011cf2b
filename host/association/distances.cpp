#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <numbers>
#include <utility>

#include "host/association/common_estimates.hpp"

namespace fusegrad::host {

void append_error(const CommonEstimates& axes, EstimateView own, EstimateView other,
                  EstimateColumns& errors) {
  std::array<Estimate, 2> turned;
  std::optional<Rotation::Numbers> step;
  const auto is_whole = [&](EstimateView one) {
    const auto [a, b, c] = axes.orientation->numbers_in(one.mean);
    return axes.orientation->count_measured(one.mean, one.cov) == 3 && !std::isnan(a + b + c);
  };
  if (axes.orientation && is_whole(own) && is_whole(other)) {
    step = axes.orientation->in(own.mean).minus(axes.orientation->in(other.mean));
    turned = {own.copy(), other.copy()};
    for (Estimate& one : std::span(turned).first(axes.orientation->is_vector() ? 0 : 2))
      static_cast<void>(axes.orientation->change_form(one.mean, one.cov));
    own = view_of(turned[0]);
    other = view_of(turned[1]);
  }
  errors.append(own);
  const std::span error = std::span(errors.mean).last(axes.dim);
  const std::span cov = std::span(errors.cov).last(axes.dim * axes.dim);
  std::ranges::transform(error, other.mean, error.begin(), std::minus());
  std::ranges::transform(cov, other.cov, cov.begin(), std::plus());
  if (axes.orientation && step) axes.orientation->put(*step, error);
}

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
  std::vector<double> weighted_errors(errors.mean.size());
  runtime.apply_into({.name = "cost", .cost = Cost("nll")},
                     {{"mean", {std::as_const(errors.mean), {nll.size(), dim}}},
                      {"cov", errors.cov},
                      {"cost", nll},
                      {"grad_mean", weighted_errors},
                      {"status", status}});
  for (std::size_t at = 0; at < weighted_errors.size(); ++at)
    squared[at / dim] += errors.mean[at] * weighted_errors[at];
}

}  // namespace fusegrad::host
