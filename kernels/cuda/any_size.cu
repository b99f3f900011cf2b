#include "kernels/cuda/drivers.cuh"

namespace fusegrad::kernels {

CudaTable cuda_table(int dim) {
  if (const auto table = fixed_size_cuda_table(dim)) return *table;
  // These keep their matrices in local memory, which the driver reserves for every thread that the GPU
  // can hold. The smaller size spares the usual dimensions most of that.
  constexpr int kSmall = 12;
  return dim <= kSmall ? cuda_table_for<UpTo<kSmall>>() : cuda_table_for<UpTo<kMaxDim>>();
}

}  // namespace fusegrad::kernels
