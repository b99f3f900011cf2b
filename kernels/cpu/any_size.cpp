#include "kernels/cpu/drivers.hpp"

namespace fusegrad::kernels {

// The build names this function after the instruction set, and hides every other symbol.
const CpuTable* FUSEGRAD_TABLE_FUNCTION([[maybe_unused]] int dim) {
#ifdef FUSEGRAD_FIXED_SIZES
  if (const CpuTable* table = fixed_size_table(dim)) return table;
#endif
  return &kCpuTable<UpTo<kMaxDim>>;
}

}  // namespace fusegrad::kernels
