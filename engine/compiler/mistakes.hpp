#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace fusegrad::engine {

/// The known name that takes the fewest edits to reach, where a change of letter case is a small one.
const std::string& nearest_name(std::string_view name, const std::vector<std::string>& known);

}  // namespace fusegrad::engine
