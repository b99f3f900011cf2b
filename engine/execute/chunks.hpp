/// Cuts a call into chunks, so that a GPU can upload one, compute another and download a third, and so that a
/// batch may be larger than its memory.
#pragma once

#include <cstddef>
#include <functional>
#include <optional>

#include "engine/backends/backend.hpp"

namespace fusegrad::engine {

/// Where a call runs.
struct Destination {
  const Backend& backend;
  std::optional<void*> stream{};  ///< The caller's, if its arrays are on the GPU
  std::size_t chunk_bytes = 0;    ///< As in `RuntimeOptions`

  /// For arrays that the back end can use in place.
  [[nodiscard]] Workspace workspace(const Arena::Scope& scope) const {
    return Workspace(scope, backend.gpu(), stream);
  }
};

/// What is to be cut up.
struct Workload {
  Index count;
  std::size_t bytes_each;
  Grouping grouping{};  ///< With its count filled in. Empty if the estimates are not in groups.
};

/// Some estimates. If they are in groups, those are whole, and `groups` numbers them from 0.
struct Chunk {
  Part members;
  Part group_rows{};
  Groups groups{};  ///< In the workspace
};

/// Returns a chunk's groups. The grouping is that of the chunk, in the back end's memory.
Groups groups_from(const Grouping& grouping, const Backend& backend, Workspace& workspace);

/// Does `in_chunks` for host arrays on a GPU.
void stream_chunks(const Destination& destination, const Workload& batch,
                   const std::function<void(Workspace&, const Chunk&)>& work);

/// Calls `work` for chunks that cover the batch, and returns when their results are where the caller wants
/// them, or queued on its stream. If the GPU runs out of memory, it goes on with smaller chunks, and throws
/// `OutOfMemory` only when one estimate or group is too much.
template <class Work>
void in_chunks(const Destination& destination, const Workload& batch, const Work& work) {
  if (batch.count == 0) return;
  if (destination.backend.gpu() != nullptr && !destination.stream)
    return stream_chunks(destination, batch, std::cref(work));
  const Arena::Scope scope;
  Workspace workspace = destination.workspace(scope);
  work(workspace, Chunk{.members = {0, batch.count},
                        .group_rows = {0, batch.grouping.count},
                        .groups = groups_from(batch.grouping, destination.backend, workspace)});
}

}  // namespace fusegrad::engine
