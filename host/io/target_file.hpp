#pragma once

#include <string>

#include "fusegrad/target_table.hpp"

namespace fusegrad::host {

/// Throws `InputError` for any row that cannot be read or is given twice: passing over it would compare
/// its object with the default, without a word.
TargetTable read_targets(const std::string& path);

}  // namespace fusegrad::host
