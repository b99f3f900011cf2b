#include "engine/execute/chunks.hpp"

#include <algorithm>
#include <deque>
#include <string>

#include "engine/backends/backend.hpp"
#include "engine/memory/process.hpp"
#include "engine/patterns/patterns.hpp"
#include "kernels/cuda/tuning.hpp"

namespace fusegrad::engine {
namespace {

namespace tuning = kernels::tuning;

/// Hands out a host batch's estimates in order of their groups.
class Cutter {
 public:
  explicit Cutter(const Workload& batch) : count_(batch.count) {
    if (!batch.grouping.group.empty()) groups_ = sort_by_group(batch.grouping, memory_);
  }

  /// Up to `most` estimates from `first` on, but at least one whole group. Empty groups go with the members
  /// that follow them, or with the last.
  [[nodiscard]] Chunk cut(Index first, Index most) const {
    Index end = first + std::min(most, count_ - first);
    if (groups_.count == 0) return {.members = {first, end - first}};
    if (end < count_) end = std::max(groups_.offsets[group_at(end)], groups_.offsets[group_at(first) + 1]);
    const auto groups_before = [&](Index position) {
      if (position == count_) return groups_.count;
      return position == 0 ? 0 : group_at(position - 1) + 1;
    };
    return {.members = {first, end - first, groups_.order != nullptr ? groups_.order + first : nullptr},
            .group_rows = {groups_before(first), groups_before(end) - groups_before(first)}};
  }

  /// Each member's group within the chunk, on the GPU. It is empty without groups.
  [[nodiscard]] Grouping upload_groups(const Chunk& chunk, Queue& queue) const {
    if (groups_.count == 0) return {};
    const std::size_t bytes = chunk.members.count * sizeof(Index);
    auto* staged = static_cast<Index*>(queue.allocate_pinned(bytes));
    for (Index i = 0; i < chunk.members.count; ++i)
      staged[i] = group_at(chunk.members.first + i) - chunk.group_rows.first;
    void* copy = queue.allocate(bytes);
    queue.upload(copy, staged, bytes);
    Index largest = 0;
    for (const Index* offset = groups_.offsets + chunk.group_rows.first;
         const Index end : std::span(offset + 1, chunk.group_rows.count))
      largest = std::max(largest, end - *offset++);
    return {{static_cast<const Index*>(copy), static_cast<std::size_t>(chunk.members.count)},
            chunk.group_rows.count,
            true,
            largest};
  }

 private:
  [[nodiscard]] Index group_at(Index position) const { return groups_.group_of[groups_.member_at(position)]; }

  Index count_;
  Workspace memory_;
  Groups groups_{};
};

Index rows_per_chunk(const Destination& destination, const Workload& batch) {
  const std::size_t usual =
      std::clamp(tuning::kChunkRows * batch.bytes_each, tuning::kChunkBytes, tuning::kMostChunkBytes);
  const std::size_t bytes = destination.chunk_bytes > 0 ? destination.chunk_bytes : usual;
  return static_cast<Index>(std::clamp<std::size_t>(bytes / batch.bytes_each, 1, batch.count));
}

}  // namespace

Groups groups_from(const Grouping& grouping, const Backend& backend, Workspace& workspace) {
  if (grouping.group.empty()) return {};
  const bool may_need_no_sort =
      grouping.sorted ? backend.gpu() != nullptr : is_scattered(backend, grouping.group, grouping.count);
  if (!may_need_no_sort) return backend.group(grouping, workspace);
  const auto members = static_cast<Index>(grouping.group.size());
  return {grouping.count, members, grouping.group.data(), nullptr, nullptr, grouping.largest};
}

void stream_chunks(const Destination& destination, const Workload& batch,
                   const std::function<void(Workspace&, const Chunk&)>& work) {
  const Gpu& gpu = *destination.backend.gpu();
  const Cutter cutter(batch);
  std::deque<Workspace> in_flight;
  const auto land_until = [&](std::size_t left) {
    for (; in_flight.size() > left; in_flight.pop_front()) in_flight.front().finish();
  };

  Index most_rows = rows_per_chunk(destination, batch);
  bool last_try = false;
  for (Index next = 0; next < batch.count;) {
    land_until(tuning::kChunksInFlight - 1);
    check_for_interrupt();
    Chunk chunk = cutter.cut(next, most_rows);
    try {
      Workspace workspace(&gpu);
      const Grouping grouping = cutter.upload_groups(chunk, *workspace.queue());
      chunk.groups = groups_from(grouping, destination.backend, workspace);
      work(workspace, chunk);
      workspace.send_back();
      in_flight.push_back(std::move(workspace));
      next += chunk.members.count;
      last_try = false;
    } catch (const OutOfMemory& failure) {
      land_until(0);
      gpu.trim();
      if (last_try) {
        throw OutOfMemory(std::string(failure.what()) + ", even for a chunk of " +
                          std::to_string(chunk.members.count) +
                          " estimates; free some of the GPU's memory, or use the cpu back end");
      }
      most_rows = std::max(std::min(most_rows, chunk.members.count) / 2, 1);
      last_try = cutter.cut(next, most_rows).members.count == chunk.members.count;
    }
  }
  land_until(0);
}

}  // namespace fusegrad::engine
