#pragma once

#include "engine/backends/reference/item.hpp"

namespace fusegrad::engine::reference {

void to_common(const Item& x);

}  // namespace fusegrad::engine::reference
