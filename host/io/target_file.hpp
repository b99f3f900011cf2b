#pragma once

#include <string>
#include <vector>

#include "fusegrad/target_table.hpp"

namespace fusegrad::host {

/// Throws `InputError` for any row that cannot be read or is given twice: passing over it would compare
/// its object with the default, without a word. A file that names its axes must have those in `names`.
TargetTable read_targets(const std::string& path, const std::vector<std::string>& names = {});

}  // namespace fusegrad::host
