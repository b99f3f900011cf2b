#define FUSEGRAD_UNROLLED
#include "kernels/cpu/drivers.hpp"
#include "kernels/sizes.hpp"

namespace fusegrad::kernels {

template <class Real>
bool step_fixed_size(std::size_t step, const Work<Real>& work, Index begin, Index end) {
  bool done = step_flat(step, work, begin, end);
  Steps::visit(step, [&]<class Step>(Step) {
    if constexpr (Step::kFixedSizes && !kFlat<Step>) {
      done = with_fixed_size(work.dim, [&]<class Dim>(Dim) { step_range<Step, Dim>(work, begin, end); });
    }
  });
  return done;
}

template bool step_fixed_size(std::size_t, const Work<double>&, Index, Index);
template bool step_fixed_size(std::size_t, const Work<float>&, Index, Index);

}  // namespace fusegrad::kernels
