#pragma once

#include <cstddef>
#include <vector>

#include "engine/shapes.hpp"
#include "engine/workspace.hpp"
#include "fusegrad/cost.hpp"

namespace fusegrad::engine {

/// The caller's targets, checked, with the cost's defaults for what was left out.
template <class Real>
class CompleteTargets {
 public:
  CompleteTargets(const Targets<Real>& given, const Cost& cost, std::size_t dim, Index count)
      : given_(given) {
    const bool indexed = !given.index.empty();
    if (indexed) check_one_each("the targets' index", given.index.size(), count);
    const Index needed = indexed ? count_numbered("the targets' index", given.index) : count;
    if (given.mean.empty()) {
      default_mean_.resize(dim);
    } else {
      mean_stride_ = target_stride("the targets' mean", given.mean.size(), dim, needed, indexed);
    }
    if (given.cov.empty()) {
      default_cov_.resize(dim * dim);
      for (std::size_t i = 0; i < dim; ++i) {
        default_cov_[i * dim + i] = static_cast<Real>(cost.info().default_target_variance);
      }
    } else {
      cov_stride_ = target_stride("the targets' cov", given.cov.size(), dim * dim, needed, indexed);
    }
  }

  [[nodiscard]] const Targets<Real>& given() const { return given_; }

  kernels::EstimateRows<Real> place(Workspace& workspace) const {
    return {.mean = workspace.input<double>(given_.mean.empty() ? default_mean_ : given_.mean),
            .cov = workspace.input<Real>(given_.cov.empty() ? default_cov_ : given_.cov),
            .mean_stride = mean_stride_,
            .cov_stride = cov_stride_};
  }

 private:
  Targets<Real> given_;
  std::vector<double> default_mean_;
  std::vector<Real> default_cov_;
  std::size_t mean_stride_ = 0;
  std::size_t cov_stride_ = 0;
};

}  // namespace fusegrad::engine
