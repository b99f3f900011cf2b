/// Group numbers with wide gaps, such as ids that were never counted from 0.
#pragma once

#include <cstddef>
#include <vector>

#include "engine/dispatch/call.hpp"

namespace fusegrad::engine {

/// Throws `std::invalid_argument` if the rows of the groups that must be empty take more than
/// `kMostEmptyBytes`.
void check_empty_groups(Index groups, std::size_t members, std::size_t bytes_each);

/// Whether most groups are empty, and no array of the call has a row for them.
bool has_needless_groups(const Call& call);

/// Each member's group, counted in order among those that have members.
std::vector<Index> without_gaps(std::span<const Index> group);

}  // namespace fusegrad::engine
