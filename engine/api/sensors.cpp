#include "fusegrad/sensors.hpp"

#include <algorithm>
#include <cmath>
#include <set>
#include <utility>

#include "engine/plan/check.hpp"

namespace fusegrad {

void Sensors::check() const {
  const auto negative = [](int axis) { return axis < 0; };
  if (std::ranges::any_of(axes, negative) || std::ranges::any_of(angles, negative))
    engine::refuse("axes and angles are numbered from 0");
  if (std::set(axes.begin(), axes.end()).size() != axes.size()) engine::refuse("axes names an axis twice");
  if (!axes.empty() && !angles.empty() && std::cmp_greater_equal(std::ranges::max(angles), axes.size()))
    engine::refuse("angles uses the new numbers of the axes that are kept, from 0 to ", axes.size() - 1);
  if (std::isnan(gate) || gate < 0 || gate >= 1)
    engine::refuse("the gate is a probability below 1, such as 0.99");
  if (!(min_variance >= 0) || std::isinf(min_variance))
    engine::refuse("the least variance must be 0 or more");
}

bool Sensors::fits(int dim) const {
  return std::ranges::all_of(axes.empty() ? angles : axes, [dim](int axis) { return axis < dim; });
}

}  // namespace fusegrad
