#define FUSEGRAD_UNROLLED
#include "kernels/cpu/unrolled.hpp"

namespace fusegrad::kernels {
namespace {

template <class Lane, int D>
constexpr UnrolledLoops<Lane> kLoops{
    decompose<Lane, AnyDim, Fixed<D>>,      solve_lower<Lane, AnyDim, Fixed<D>>,
    gram<Lane, AnyDim, Fixed<D>>,           operator* <Lane, AnyDim, Fixed<D>>,
    load_symmetric<Lane, AnyDim, Fixed<D>>, store<Lane, AnyDim, Fixed<D>>};

}  // namespace

template <class Lane>
const UnrolledLoops<Lane>* unrolled_loops(int dim) {
  switch (dim) {
    case 5: return &kLoops<Lane, 5>;
    case 7: return &kLoops<Lane, 7>;
    case 8: return &kLoops<Lane, 8>;
    case 9: return &kLoops<Lane, 9>;
    case 10: return &kLoops<Lane, 10>;
    case 11: return &kLoops<Lane, 11>;
    case 12: return &kLoops<Lane, 12>;
    default: return nullptr;
  }
}

template const UnrolledLoops<Register<double>>* unrolled_loops(int);
template const UnrolledLoops<Register<float>>* unrolled_loops(int);

}  // namespace fusegrad::kernels
