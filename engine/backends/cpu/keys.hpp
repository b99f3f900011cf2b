/// The cpu back end's work on integers.
#pragma once

#include <span>
#include <utility>

#include "engine/backends/backend.hpp"

namespace fusegrad::engine {

/// The least of `numbers` and 0, and the largest of them and −1.
std::pair<Index, Index> extremes_of(std::span<const Index> numbers);

Index select_newest(const NewestJob& job);
Groups sort_by_group(const Grouping& grouping, Workspace& workspace);

}  // namespace fusegrad::engine
