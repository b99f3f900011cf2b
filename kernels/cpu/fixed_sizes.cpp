#define FUSEGRAD_UNROLLED
#include "kernels/cpu/drivers.hpp"

namespace fusegrad::kernels {

const CpuTable* fixed_size_table(int dim) {
  switch (dim) {
    case 2: return &kCpuTable<Fixed<2>>;
    case 3: return &kCpuTable<Fixed<3>>;
    case 6: return &kCpuTable<Fixed<6>>;
    default: return nullptr;
  }
}

}  // namespace fusegrad::kernels
