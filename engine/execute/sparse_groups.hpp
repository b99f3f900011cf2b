/// Group numbers with wide gaps, such as ids that were never counted from 0.
#pragma once

#include <cstddef>
#include <vector>

#include "engine/execute/call.hpp"

namespace fusegrad::engine {

/// Throws `std::invalid_argument` if the rows of the groups that must be empty take more than
/// `kMostEmptyBytes`.
void check_empty_groups(Index groups, std::size_t members, std::size_t bytes_each);

/// If most groups are empty and no array has a row for them, numbers the others without gaps. The call then
/// points into the result. Numbers on a GPU cannot be read, so there the waste is only checked.
[[nodiscard]] std::vector<Index> drop_needless_groups(Call& call, bool on_gpu);

}  // namespace fusegrad::engine
