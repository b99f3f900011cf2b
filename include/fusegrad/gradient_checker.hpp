#pragma once

#include <functional>
#include <string>

#include "fusegrad/loss_node.hpp"

namespace fusegrad {

using ValueFunction = std::function<double(const Estimate&)>;

struct GradientCheckOptions {
  /// The cost, for a function that returns only its mean gradient.
  ValueFunction value{};
  double tolerance = 1e-6;
};

struct GradientCheck {
  bool ok = false;
  /// The worst entry's error, over the gradient's largest entry. Both are per σ, so units do not matter.
  double error = 0;
  std::string report{};  ///< A line for each entry that is wrong
};

/// Compares a cost function's gradients with finite differences of its cost, at one estimate.
///
///     const auto check = fusegrad::check_gradient(my_cost, {.mean = {1, 2}, .cov = {2, 1, 1, 2}});
///     if (!check.ok) std::cerr << check.report;
///
/// The covariance gradient is the symmetric G with d cost = trace(G dS). The usual mistake is to double its
/// off-diagonal entries.
GradientCheck check_gradient(const CostFunction& function, const Estimate& at,
                             const GradientCheckOptions& options = {});

}  // namespace fusegrad
