#define FUSEGRAD_UNROLLED
#include "kernels/cuda/drivers.cuh"

namespace fusegrad::kernels {

std::optional<CudaTable> fixed_size_cuda_table(int dim) {
  switch (dim) {
    case 2: return cuda_table_for<Fixed<2>>();
    case 3: return cuda_table_for<Fixed<3>>();
    case 6: return cuda_table_for<Fixed<6>>();
    default: return std::nullopt;
  }
}

}  // namespace fusegrad::kernels
