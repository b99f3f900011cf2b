#include "engine/sensors.hpp"

#include <algorithm>
#include <cmath>
#include <set>
#include <stdexcept>
#include <string>
#include <utility>

#include <boost/math/distributions/chi_squared.hpp>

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

int checked_kept_dim(const Sensors& sensors, int dim) {
  sensors.check();
  if (sensors.fits(dim)) return sensors.kept_dim(dim);
  throw std::invalid_argument("axes or angles names an axis that estimates of dim = " + std::to_string(dim) +
                              " lack");
}

kernels::Screen screen_of(const Sensors& sensors, int kept_dim, Workspace& workspace) {
  std::vector<std::uint8_t> is_angle(sensors.angles.empty() ? 0 : kept_dim);
  for (const int axis : sensors.angles) is_angle[axis] = 1;
  kernels::Screen screen{.is_angle = workspace.constant(is_angle), .gate = 0};
  if (sensors.gate > 0) {
    screen.gate = std::max(quantile(boost::math::chi_squared(kept_dim), sensors.gate),
                           std::numeric_limits<double>::min());
  }
  return screen;
}

}  // namespace engine
}  // namespace fusegrad
