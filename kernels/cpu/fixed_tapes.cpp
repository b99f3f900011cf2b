#define FUSEGRAD_UNROLLED
#include "kernels/cpu/drivers.hpp"
#include "kernels/sizes.hpp"

namespace fusegrad::kernels {

template <class Real>
bool interpret_fixed_size(const TapeJob<Real>& job, void* room, Index begin, Index end) {
  return with_fixed_size(job.dim, [&]<class Dim>(Dim) { interpret_range<Dim>(job, room, begin, end); });
}

template bool interpret_fixed_size(const TapeJob<double>&, void*, Index, Index);
template bool interpret_fixed_size(const TapeJob<float>&, void*, Index, Index);

}  // namespace fusegrad::kernels
