#include "engine/backends/cpu/instruction_sets.hpp"

#include <stdexcept>
#include <string>

#include "engine/backends/cpu/x86_levels.hpp"

namespace fusegrad::engine {

std::vector<InstructionSet> usable_instruction_sets() {
  std::vector<InstructionSet> sets;
#ifdef FUSEGRAD_AVX512_KERNELS
  if (runs_v4()) sets.push_back({"avx512", kernels::fusegrad_kernels_avx512});
#endif
#ifdef FUSEGRAD_AVX2_KERNELS
  if (runs_v3()) sets.push_back({"avx2", kernels::fusegrad_kernels_avx2});
#endif
  sets.push_back({"baseline", kernels::fusegrad_kernels_baseline});
  return sets;
}

InstructionSet instruction_set_named(std::string_view name) {
  std::string usable;
  for (const InstructionSet& set : usable_instruction_sets()) {
    if (name.empty() || name == set.name) return set;
    usable.append(usable.empty() ? "" : ", ").append(set.name);
  }
  throw std::invalid_argument(
      "this CPU, or this build without FUSEGRAD_ALL_CPUS, has no instruction set named '" +
      std::string(name) + "'; choose from " + usable);
}

}  // namespace fusegrad::engine
