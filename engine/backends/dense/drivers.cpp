#include "engine/backends/dense/drivers.hpp"

#include "engine/backends/dense/vocabulary.hpp"
#include "kernels/costs/list.hpp"
#include "kernels/steps/evaluate.hpp"
#include "kernels/steps/list.hpp"

namespace fusegrad::engine {

using kernels::Large;

template <class Real>
void evaluate_large(const Dense& dense, const kernels::CostJob<Real>& job, Index begin, Index end) {
  Large::dense = &dense;
  kernels::Costs::visit(job.cost, [&]<class Cost>(Cost) {
    for (Index row = begin; row < end; ++row) kernels::evaluate<Cost, Real, Large>(job, row);
  });
}

template <class Real>
void step_large(const Dense& dense, std::size_t step, const kernels::Work<Real>& work, Index begin,
                Index end) {
  Large::dense = &dense;
  kernels::Steps::visit(step, [&]<class Step>(Step) {
    if constexpr (Step::kLanes !=
                  kernels::LaneKind::simd_float64) {  // Optimal weights are refused at large d.
      for (Index item = begin; item < end; ++item) Step::template run<Real, Large>(work, item, end);
    }
  });
}

template void evaluate_large(const Dense&, const kernels::CostJob<double>&, Index, Index);
template void evaluate_large(const Dense&, const kernels::CostJob<float>&, Index, Index);
template void step_large(const Dense&, std::size_t, const kernels::Work<double>&, Index, Index);
template void step_large(const Dense&, std::size_t, const kernels::Work<float>&, Index, Index);

}  // namespace fusegrad::engine
