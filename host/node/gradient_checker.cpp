#include "fusegrad/gradient_checker.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <sstream>
#include <stdexcept>

namespace fusegrad {
namespace {

/// One entry of the mean, or a mirrored pair of the covariance.
struct Direction {
  std::size_t i;
  std::optional<std::size_t> j;
  double unit;     ///< σᵢ, or σᵢσⱼ
  double claimed;  ///< The derivative by the function's own gradient
};

std::vector<Direction> directions_of(const Estimate& at, const Gradient& gradient) {
  const std::size_t dim = at.mean.size();
  const auto sigma = [&](std::size_t i) {
    const double variance = at.cov[i * dim + i];
    return variance > 0 && std::isfinite(variance) ? std::sqrt(variance) : 1;
  };
  std::vector<Direction> directions;
  for (std::size_t i = 0; i < dim; ++i) {
    directions.push_back({i, std::nullopt, sigma(i), gradient.grad_mean[i]});
    for (std::size_t j = 0; j <= i && !gradient.grad_cov.empty(); ++j) {
      const double both = gradient.grad_cov[i * dim + j] + (i != j ? gradient.grad_cov[j * dim + i] : 0);
      directions.push_back({i, j, sigma(i) * sigma(j), both});
    }
  }
  return directions;
}

/// Over the step that was really taken, which rounding changes for a mean far from 0.
double central_difference(const ValueFunction& value, const Estimate& at, const Direction& along,
                          double step) {
  const std::size_t dim = at.mean.size();
  const auto moved = [&](double by) {
    Estimate estimate = at;
    double& entry = along.j ? estimate.cov[along.i * dim + *along.j] : estimate.mean[along.i];
    entry += by * along.unit;
    if (along.j) estimate.cov[*along.j * dim + along.i] = entry;
    return std::pair(entry, value(estimate));
  };
  const auto [high, high_value] = moved(step);
  const auto [low, low_value] = moved(-step);
  return (high_value - low_value) / (high - low);
}

/// No one step suits every cost, so it tries many, and trusts the one that agrees best with the next.
double measure(const ValueFunction& value, const Estimate& at, const Direction& along) {
  double best = std::numeric_limits<double>::quiet_NaN();
  double least_change = std::numeric_limits<double>::infinity();
  double previous = best;
  for (int power = -6; power >= -20; power -= 2) {
    const double derivative = central_difference(value, at, along, std::ldexp(1, power));
    if (const double change = std::abs(derivative - previous); change < least_change) {
      least_change = change;
      // Richardson's extrapolation, for a quarter of the step
      best = derivative + (derivative - previous) / 15;
    }
    previous = derivative;
  }
  return best;
}

}  // namespace

GradientCheck check_gradient(const CostFunction& function, const Estimate& at,
                             const GradientCheckOptions& options) {
  const std::size_t dim = at.mean.size();
  if (dim == 0 || at.cov.size() != dim * dim)
    throw std::invalid_argument("the estimate needs d means and d * d covariances");
  const Gradient gradient = function(at);
  if (!gradient.cost && !options.value) {
    throw std::invalid_argument("the function returns no cost to compare with; give one as options.value");
  }
  if (gradient.grad_mean.size() != dim ||
      (!gradient.grad_cov.empty() && gradient.grad_cov.size() != dim * dim)) {
    return {.ok = false,
            .error = std::numeric_limits<double>::infinity(),
            .report = "a gradient has the wrong size"};
  }
  const ValueFunction value = options.value ? options.value : [&](const Estimate& x) {
    return function(x).cost.value_or(std::numeric_limits<double>::quiet_NaN());
  };

  const std::vector<Direction> directions = directions_of(at, gradient);
  std::vector<double> measured;
  double scale =
      1e-6 * std::abs(value(at)) + std::numeric_limits<double>::min();  // In case the gradient is 0
  for (const Direction& along : directions) {
    measured.push_back(measure(value, at, along));
    scale = std::max(scale, std::abs(measured.back()) * along.unit);
  }
  GradientCheck check;
  std::ostringstream report;
  for (std::size_t k = 0; k < directions.size(); ++k) {
    const auto& [i, j, unit, claimed] = directions[k];
    const double error = std::abs(claimed - measured[k]) * unit / scale;
    check.error = std::isnan(error) ? std::numeric_limits<double>::infinity() : std::max(check.error, error);
    if (error <= options.tolerance) continue;
    const double entries = j && *j != i ? 2 : 1;
    report << (j ? "grad_cov_" : "grad_mean_") << i;
    if (j) report << '_' << *j;
    report << " is " << claimed / entries << ", but the cost changes by " << measured[k] / entries << '\n';
  }
  check.ok = check.error <= options.tolerance;
  check.report = report.str();
  return check;
}

}  // namespace fusegrad
