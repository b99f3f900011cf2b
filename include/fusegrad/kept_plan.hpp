/// A plan with memory of its own, for a loop that must not allocate.
///
///     KeptPlan<> fusion(Plan::fuse({.fusion = Rule::information}), runtime, 64);
///     for (const Frame& frame : frames)
///       use(fusion.run({.mean = {frame.means, 3}, .cov = frame.covariances, .group = frame.objects}));
#pragma once

#include <cstddef>
#include <memory>

#include "fusegrad/fields.hpp"
#include "fusegrad/runtime.hpp"

namespace fusegrad {

/// The first run checks the arrays' shapes, and makes room for `capacity` items and as many groups. Later
/// runs with the same fields, and items of the same shapes, check only the counts. Up to that capacity they
/// allocate nothing, unless the plan has preprocessing. A larger batch makes the memory grow.
///
/// Only one thread at a time may use it.
template <class Real = double>
class KeptPlan {
 public:
  KeptPlan(Plan plan, Runtime runtime, std::size_t capacity, const Wanted& wanted = {});
  KeptPlan(KeptPlan&&) noexcept;
  KeptPlan& operator=(KeptPlan&&) noexcept;
  ~KeptPlan();

  /// The results last until the next run, and must not be among its inputs.
  const Outputs<Real>& run(const Inputs<Real>& inputs);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace fusegrad
