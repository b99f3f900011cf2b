/// A map over items, and the sum of what it gives for an input that they share.
#include <algorithm>

#include "engine/patterns/fold_plan.hpp"
#include "engine/patterns/patterns.hpp"

namespace fusegrad::engine {

void Launcher::map(MappedOperation operation, const MapJob& job, Items items) const {
  if (backend.is_reference()) return reference::map(operation, job, items);
  const int dim = std::max(job.sizes.d(), job.sizes.k());
  kernels::in_precision(operation.precision, [&]<class Real>(Real) {
    kernels::Slots scratch = job.formula.tape.counts;
    scratch.number += job.models.slots * (sizeof(Real) == 4 ? 2 : 1);  // A model works in float64.
    kernels::MappedOperations::visit(operation.position, [&]<class Op>(Op) {
      run<Real>(kernels::Map<Op, Real>{job}, items, dim * dim, dim, scratch);
    });
  });
}

template <class Real>
// NOLINTNEXTLINE(readability-non-const-parameter): it is written to, which clang-tidy misses in a template.
void Launcher::sum(const Groups& groups, const Real* summands, std::size_t width, double* totals,
                   bool adds) const {
  const FoldPlan plan = FoldPlan::of(groups, on_gpu());
  auto* summaries = workspace.scratch<double>(plan.summary_count() * width);
  for (const kernels::Pass& pass : plan.passes()) {
    run<Real>(kernels::SumGroups<Real>{groups, pass, width, summands, summaries, totals, adds},
              {pass.run_count}, width * kernels::kLongestRun);
  }
}

template void Launcher::sum(const Groups&, const double*, std::size_t, double*, bool) const;
template void Launcher::sum(const Groups&, const float*, std::size_t, double*, bool) const;

}  // namespace fusegrad::engine
