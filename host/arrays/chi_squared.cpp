#include "host/arrays/chi_squared.hpp"

#include <limits>

#include <boost/math/distributions/chi_squared.hpp>

namespace fusegrad::host {

double chi_squared_quantile(double probability, double degrees) {
  return quantile(boost::math::chi_squared(degrees), probability);
}

double chi_squared_probability(double value, double degrees) {
  return cdf(boost::math::chi_squared(degrees), value);
}

std::vector<double> gate_limits(double gate, std::size_t dim) {
  std::vector<double> limits(dim + 1, std::numeric_limits<double>::infinity());
  for (std::size_t axes = 1; gate > 0 && axes <= dim; ++axes)
    limits[axes] = chi_squared_quantile(gate, static_cast<double>(axes));
  return limits;
}

}  // namespace fusegrad::host
