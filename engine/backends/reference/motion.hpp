#pragma once

#include "engine/backends/reference/item.hpp"

namespace fusegrad::engine::reference {

void predict(const Item& x);

/// It leaves the rows of a message that is set aside as they are.
void track(const kernels::ScanJob& job);

}  // namespace fusegrad::engine::reference
