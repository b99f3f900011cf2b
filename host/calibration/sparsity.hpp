/// Senders that share no object do not meet in the Hessian, so one evaluation can measure a column for many.
#pragma once

#include <cstddef>
#include <functional>
#include <optional>

#include "host/calibration/search.hpp"

namespace fusegrad::host {

/// Returns the whole Hessian in the whitened directions, from its products with at most so many columns, or
/// nothing if that takes more.
std::optional<Eigen::MatrixXd> sparse_hessian(
    const Likelihood& likelihood, const Whitening& whitening, std::size_t most_columns,
    const std::function<Eigen::MatrixXd(const Eigen::MatrixXd&)>& times);

}  // namespace fusegrad::host
