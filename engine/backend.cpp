#include "engine/backend.hpp"

namespace fusegrad::engine {

void Backend::each_row(const RowJob& job, Index count, Workspace& /*workspace*/) const {
  std::visit(
      [count](const auto& typed) {
        for (Index row = 0; row < count; ++row) typed(row);
      },
      job);
}

}  // namespace fusegrad::engine
