/// The cpu back end's work on integers.
#pragma once

#include "engine/backend.hpp"

namespace fusegrad::engine {

Index select_newest(const NewestJob& job);
void sort_by_group(const Groups& groups);

}  // namespace fusegrad::engine
