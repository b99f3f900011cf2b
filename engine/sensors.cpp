#include "engine/sensors.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>
#include <stdexcept>
#include <string>
#include <utility>

#include <boost/math/distributions/chi_squared.hpp>

#include "engine/shapes.hpp"

namespace fusegrad {

void Sensors::check() const {
  const auto negative = [](int axis) { return axis < 0; };
  if (std::ranges::any_of(axes, negative) || std::ranges::any_of(angles, negative)) {
    throw std::invalid_argument("axes and angles are numbered from 0");
  }
  if (std::set(axes.begin(), axes.end()).size() != axes.size())
    throw std::invalid_argument("axes names an axis twice");
  if (!axes.empty() && !angles.empty() && std::cmp_greater_equal(std::ranges::max(angles), axes.size())) {
    throw std::invalid_argument("angles uses the new numbers of the axes that are kept, from 0 to " +
                                std::to_string(axes.size() - 1));
  }
  if (std::isnan(gate) || gate < 0 || gate >= 1)
    throw std::invalid_argument("the gate is a probability below 1, such as 0.99");
  if (!(min_variance >= 0) || std::isinf(min_variance))
    throw std::invalid_argument("the least variance must be 0 or more");
}

bool Sensors::fits(int dim) const {
  return std::ranges::all_of(axes.empty() ? angles : axes, [dim](int axis) { return axis < dim; });
}

namespace engine {

template <class Real>
SensedEstimates<Real>::SensedEstimates(const Estimates<Real>& given, const Sensors& sensors)
    : view_(given), count_(count_estimates(given.dim, given.mean.size(), given.cov.size())) {
  sensors.check();
  if (!sensors.fits(given.dim)) {
    throw std::invalid_argument(
        "axes or angles names an axis that estimates of dim = " + std::to_string(given.dim) + " lack");
  }
  if (!sensors.axes.empty() || sensors.min_variance > 0) {
    std::vector<int> all(given.dim);
    std::iota(all.begin(), all.end(), 0);
    copy(sensors.axes.empty() ? all : sensors.axes, static_cast<Real>(sensors.min_variance));
  }
  if (!sensors.angles.empty()) is_angle_.resize(dim());
  for (const int axis : sensors.angles) is_angle_[axis] = 1;
  if (sensors.gate > 0) {
    gate_ =
        std::max(quantile(boost::math::chi_squared(dim()), sensors.gate), std::numeric_limits<double>::min());
  }
}

template <class Real>
void SensedEstimates<Real>::copy(const std::vector<int>& axes, Real min_variance) {
  const std::size_t old_dim = view_.dim;
  mean_.reserve(count_ * axes.size());
  cov_.reserve(count_ * axes.size() * axes.size());
  for (Index row = 0; row < count_; ++row) {
    for (const int i : axes) {
      mean_.push_back(view_.mean[row * old_dim + i]);
      for (const int j : axes) {
        const Real entry = view_.cov[(row * old_dim + i) * old_dim + j];
        cov_.push_back(i == j && entry >= 0 ? std::max(entry, min_variance) : entry);
      }
    }
  }
  view_ = {.dim = static_cast<int>(axes.size()), .mean = mean_, .cov = cov_};
}

template <class Real>
kernels::EstimateRows<Real> SensedEstimates<Real>::place(Workspace& workspace) const {
  const std::size_t size = dim();
  return {.mean = workspace.input(view_.mean),
          .cov = workspace.input(view_.cov),
          .mean_stride = size,
          .cov_stride = size * size};
}

template class SensedEstimates<double>;
template class SensedEstimates<float>;

}  // namespace engine
}  // namespace fusegrad
