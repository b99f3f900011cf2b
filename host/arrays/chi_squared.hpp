#pragma once

#include <cstddef>
#include <vector>

namespace fusegrad::host {

double chi_squared_quantile(double probability, double degrees);
double chi_squared_probability(double value, double degrees);

/// The largest squared distance that passes a gate, for each number of axes from 0 to `dim`. With no axes, or
/// a gate of 0, any does.
std::vector<double> gate_limits(double gate, std::size_t dim);

}  // namespace fusegrad::host
