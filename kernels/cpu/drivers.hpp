/// Walks a range of a job, one register of estimates or runs at a time.
#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/costs/list.hpp"
#include "kernels/cpu/simd.hpp"
#include "kernels/cpu/table.hpp"
#include "kernels/rules/list.hpp"
#include "kernels/steps/evaluate.hpp"
#include "kernels/steps/fold.hpp"

namespace fusegrad::kernels {

template <class Cost, class Lane, class Dim>
__attribute__((noinline)) void evaluate_tiles(const CostJob<RealOf<Lane>> job, Index begin, Index end) {
  static_assert(kMostLanes % kWidth<Lane> == 0);
  for (std::int64_t first = begin; first < end; first += kWidth<Lane>) {
    evaluate<Cost, Lane, Dim>(job, static_cast<Index>(first));
  }
}

template <class Rule, class Lane, class Dim>
__attribute__((noinline)) void fold_tiles(const FuseJob<RealOf<Lane>> job, const Pass pass, Index begin,
                                          Index end) {
  for (std::int64_t first = begin; first < end; first += kWidth<Lane>) {
    fold<Rule, Lane, Dim>(job, pass, static_cast<Index>(first));
  }
}

template <class Real, class Dim>
inline constexpr CpuKernels<Real> kCpuKernels{
    .evaluate =
        [](const CostJob<Real>& job, Index begin, Index end) {
          Costs::visit(job.cost,
                       [&]<class Cost>(Cost) { evaluate_tiles<Cost, Register<Real>, Dim>(job, begin, end); });
        },
    .fold =
        [](const FuseJob<Real>& job, const Pass& pass, Index begin, Index end) {
          Rules::visit(static_cast<std::size_t>(job.rule), [&]<class Rule>(Rule) {
            fold_tiles<Rule, Register<Real>, Dim>(job, pass, begin, end);
          });
        }};

template <class Dim>
inline constexpr CpuTable kCpuTable{kCpuKernels<double, Dim>, kCpuKernels<float, Dim>};

/// Null unless `dim` has kernels of its own.
const CpuTable* fixed_size_table(int dim);

}  // namespace fusegrad::kernels
