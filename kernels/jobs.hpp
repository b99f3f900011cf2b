/// The work that a back end is handed: plain pointers into its own memory, already checked.
#pragma once

#include <cstddef>

#include "fusegrad/arrays.hpp"
#include "fusegrad/rule.hpp"

namespace fusegrad::kernels {

/// Row-major estimates. A stride of 0 gives every row the same values.
template <class Real>
struct EstimateRows {
  const double* mean;
  const Real* cov;
  std::size_t mean_stride;
  std::size_t cov_stride;
};

template <class Real>
struct CostJob {
  std::size_t cost;  ///< A position in `Costs`
  int dim;
  Index count;
  EstimateRows<Real> estimates;
  EstimateRows<Real> targets;
  const Index* target_index;  ///< Each estimate's row of `targets`; null if it is its own number

  Real* value;
  Real* grad_mean;
  Real* grad_cov;
  Status* status;
};

/// Members sorted by group, and within a group in input order.
struct Groups {
  Index count;
  Index member_count;
  const Index* group_of;  ///< [member_count], in input order
  Index* order;           ///< [member_count]
  Index* offsets;         ///< [count + 1]: group g is `order[offsets[g]]` up to `order[offsets[g + 1]]`
};

template <class Real>
struct FuseJob {
  Rule rule;
  int dim;
  EstimateRows<Real> members;
  Groups groups;

  double* mean;
  Real* cov;
  Index* count;
  Status* status;
  Status* member_status;
};

/// Consecutive members of one group, or consecutive summaries of its parts, for one lane to fold.
struct Run {
  Index first;
  Index length;
  Index output;  ///< A group, or a row of the summaries
};

/// Runs that are independent of each other, longest first.
struct Pass {
  const Run* runs;
  Index run_count;
  bool reads_members;  ///< or else summaries
  bool writes_groups;  ///< or else summaries
  double* summaries;
};

/// The room, in doubles, that any rule's summary fits in.
constexpr std::size_t summary_size(int dim) { return 1 + 3 * dim + dim * (dim + 1) / 2; }

}  // namespace fusegrad::kernels
