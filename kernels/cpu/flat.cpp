#define FUSEGRAD_UNROLLED
#define FUSEGRAD_FLAT
#include "kernels/cpu/drivers.hpp"
#include "kernels/sizes.hpp"

namespace fusegrad::kernels {

template <class Real>
bool evaluate_flat(const CostJob<Real>& job, Index begin, Index end) {
  bool done = false;
  Costs::visit(job.cost, [&]<class Cost>(Cost) {
    if constexpr (kFlat<Cost>)
      done = with_fixed_size(job.dim, [&]<class Dim>(Dim) { evaluate_range<Cost, Dim>(job, begin, end); });
  });
  return done;
}

template <class Real>
bool step_flat(std::size_t step, const Work<Real>& work, Index begin, Index end) {
  using Step = Fold<Information>;
  return step == Steps::index_of<Step>() &&
         with_fixed_size(work.dim, [&]<class Dim>(Dim) { step_range<Step, Dim>(work, begin, end); });
}

template bool evaluate_flat(const CostJob<double>&, Index, Index);
template bool evaluate_flat(const CostJob<float>&, Index, Index);
template bool step_flat(std::size_t, const Work<double>&, Index, Index);
template bool step_flat(std::size_t, const Work<float>&, Index, Index);

}  // namespace fusegrad::kernels
