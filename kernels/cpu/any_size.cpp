#include "kernels/cpu/drivers.hpp"
#include "kernels/cpu/unrolled.hpp"

namespace fusegrad::kernels {
namespace {

template <class Real>
void evaluate_any_size(const CostJob<Real>& job, Index begin, Index end) {
#ifdef FUSEGRAD_FIXED_SIZES
  if (evaluate_fixed_size(job, begin, end)) return;
#endif
  Costs::visit(job.cost, [&]<class Cost>(Cost) { evaluate_range<Cost, AnyDim>(job, begin, end); });
}

template <class Real>
void step_any_size(std::size_t step, const Work<Real>& work, Index begin, Index end) {
#ifdef FUSEGRAD_FIXED_SIZES
  if (step_fixed_size(step, work, begin, end)) return;
#endif
  Steps::visit(step, [&]<class Step>(Step) { step_range<Step, AnyDim>(work, begin, end); });
}

template <class Real>
void interpret_any_size(const TapeJob<Real>& job, void* room, Index begin, Index end) {
#ifdef FUSEGRAD_FIXED_SIZES
  if (interpret_fixed_size(job, room, begin, end)) return;
#endif
  interpret_range<AnyDim>(job, room, begin, end);
}

constexpr CpuTable kTable{{evaluate_any_size<double>, step_any_size<double>, interpret_any_size<double>},
                          {evaluate_any_size<float>, step_any_size<float>, interpret_any_size<float>},
                          kWidth<Register<double>>};

}  // namespace

// The build names this function after the instruction set, and hides every other symbol.
const CpuTable* FUSEGRAD_TABLE_FUNCTION() { return &kTable; }

}  // namespace fusegrad::kernels
