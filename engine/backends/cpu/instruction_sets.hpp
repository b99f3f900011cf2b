#pragma once

#include <string_view>
#include <vector>

#include "kernels/cpu/table.hpp"

namespace fusegrad::engine {

struct InstructionSet {
  std::string_view name;
  const kernels::CpuTable* (*table)();
};

/// Returns the instruction sets that this CPU and its operating system support, best first. There is always
/// one.
std::vector<InstructionSet> usable_instruction_sets();

/// The best one for an empty name. Throws `std::invalid_argument` for one that is not usable.
InstructionSet instruction_set_named(std::string_view name);

}  // namespace fusegrad::engine
