#include "fusegrad/sensors.hpp"

#include <algorithm>
#include <cmath>
#include <set>
#include <stdexcept>
#include <string>
#include <utility>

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

}  // namespace fusegrad
