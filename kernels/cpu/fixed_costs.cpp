#define FUSEGRAD_UNROLLED
#include "kernels/cpu/drivers.hpp"
#include "kernels/sizes.hpp"

namespace fusegrad::kernels {

template <class Real>
bool evaluate_fixed_size(const CostJob<Real>& job, Index begin, Index end) {
  return evaluate_flat(job, begin, end) || with_fixed_size(job.dim, [&]<class Dim>(Dim) {
           Costs::visit(job.cost, [&]<class Cost>(Cost) {
             if constexpr (!kFlat<Cost>) evaluate_range<Cost, Dim>(job, begin, end);
           });
         });
}

template bool evaluate_fixed_size(const CostJob<double>&, Index, Index);
template bool evaluate_fixed_size(const CostJob<float>&, Index, Index);

}  // namespace fusegrad::kernels
