#include "engine/patterns/fold_plan.hpp"
#include "engine/patterns/patterns.hpp"

namespace fusegrad::engine {

template <class Real>
// NOLINTNEXTLINE(readability-non-const-parameter): it is written to, which clang-tidy misses in a template.
void Launcher::sum(const Groups& groups, const Real* terms, std::size_t width, double* totals,
                   bool adds) const {
  const FoldPlan plan = FoldPlan::of(groups, on_gpu());
  auto* summaries = workspace.scratch<double>(plan.summary_count() * width);
  for (const kernels::Pass& pass : plan.passes()) {
    run<Real>(kernels::SumTerms<Real>{groups, pass, width, terms, summaries, totals, adds}, {pass.run_count},
              width * kernels::kLongestRun);
  }
}

template void Launcher::sum(const Groups&, const double*, std::size_t, double*, bool) const;
template void Launcher::sum(const Groups&, const float*, std::size_t, double*, bool) const;

}  // namespace fusegrad::engine
