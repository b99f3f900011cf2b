#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "fusegrad/runtime.hpp"
#include "host/arrays/estimate_view.hpp"

namespace fusegrad::host {

/// How large some errors e are beside their covariances C. An axis whose variance is infinite does not count.
struct Distances {
  /// It wraps the angles of the errors, and sets the axes that do not count to 0.
  Distances(const Runtime& runtime, EstimateColumns& errors, std::size_t dim, std::span<const int> angles);

  std::vector<double> nll;
  std::vector<double> squared;    ///< eᵀC⁻¹e
  std::vector<std::size_t> axes;  ///< How many count
  std::vector<Status> status;
};

}  // namespace fusegrad::host
