#include "engine/chunks.hpp"

#include <algorithm>
#include <deque>
#include <string>
#include <vector>

#include "engine/backends/cpu/keys.hpp"
#include "kernels/cuda/tuning.hpp"

namespace fusegrad::engine {
namespace {

namespace tuning = kernels::tuning;
using Work = std::function<void(Workspace&, const Chunk&)>;

void run_chunk(const Backend& backend, Workspace& workspace, Chunk chunk, const Index* group_of, bool sorted,
               const Work& work) {
  if (group_of != nullptr) {
    chunk.groups = {.count = chunk.group_rows.count,
                    .member_count = chunk.members.count,
                    .group_of = group_of,
                    .sorted = sorted,
                    .order = workspace.scratch<Index>(chunk.members.count),
                    .offsets = workspace.scratch<Index>(chunk.group_rows.count + 1)};
    backend.group(chunk.groups, workspace);
  }
  work(workspace, chunk);
}

/// Hands out a host batch's estimates in order of their groups.
class Cutter {
 public:
  explicit Cutter(const Batch& batch) : count_(batch.count), grouping_(batch.grouping) {
    if (grouping_.group.empty()) return;
    order_.resize(count_);
    offsets_.resize(grouping_.count + 1);
    sort_by_group({grouping_.count, count_, grouping_.group.data(), false, order_.data(), offsets_.data()});
    grouping_.sorted = std::ranges::is_sorted(order_);
  }

  /// Up to `most` estimates from `first` on, but at least one whole group. Empty groups go with the members
  /// that follow them, or with the last.
  [[nodiscard]] Chunk cut(Index first, Index most) const {
    Index end = first + std::min(most, count_ - first);
    if (offsets_.empty()) return {.members = {first, end - first}};
    if (end < count_) end = std::max(offsets_[group_at(end)], offsets_[group_at(first) + 1]);
    const auto groups_before = [&](Index position) {
      if (position == count_) return grouping_.count;
      return position == 0 ? 0 : group_at(position - 1) + 1;
    };
    return {.members = {first, end - first, grouping_.sorted ? nullptr : order_.data() + first},
            .group_rows = {groups_before(first), groups_before(end) - groups_before(first)}};
  }

  /// Each member's group within the chunk, on the GPU. Null without groups.
  [[nodiscard]] const Index* upload_groups(const Chunk& chunk, Queue& queue) const {
    if (offsets_.empty()) return nullptr;
    const std::size_t bytes = chunk.members.count * sizeof(Index);
    auto* staged = static_cast<Index*>(queue.allocate_pinned(bytes));
    for (Index i = 0; i < chunk.members.count; ++i)
      staged[i] = group_at(chunk.members.first + i) - chunk.group_rows.first;
    void* copy = queue.allocate(bytes);
    queue.upload(copy, staged, bytes);
    return static_cast<const Index*>(copy);
  }

 private:
  [[nodiscard]] Index group_at(Index position) const { return grouping_.group[order_[position]]; }

  Index count_;
  Grouping grouping_;
  std::vector<Index> order_;
  std::vector<Index> offsets_;
};

Index rows_per_chunk(const Site& site, const Batch& batch) {
  const std::size_t usual =
      std::clamp(tuning::kChunkRows * batch.bytes_each, tuning::kChunkBytes, tuning::kMostChunkBytes);
  const std::size_t bytes = site.chunk_bytes > 0 ? site.chunk_bytes : usual;
  return static_cast<Index>(std::clamp<std::size_t>(bytes / batch.bytes_each, 1, batch.count));
}

void stream_chunks(const Site& site, const Batch& batch, const Work& work) {
  const Gpu& gpu = *site.backend.gpu();
  const Cutter cutter(batch);
  std::deque<Workspace> in_flight;
  const auto land_until = [&](std::size_t left) {
    for (; in_flight.size() > left; in_flight.pop_front()) in_flight.front().finish();
  };

  Index most_rows = rows_per_chunk(site, batch);
  bool last_try = false;
  for (Index next = 0; next < batch.count;) {
    land_until(tuning::kChunksInFlight - 1);
    const Chunk chunk = cutter.cut(next, most_rows);
    try {
      Workspace workspace(&gpu);
      run_chunk(site.backend, workspace, chunk, cutter.upload_groups(chunk, *workspace.queue()), true, work);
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

}  // namespace

void in_chunks(const Site& site, const Batch& batch, const Work& work) {
  if (batch.count == 0) return;
  if (site.backend.gpu() != nullptr && !site.stream) return stream_chunks(site, batch, work);
  Workspace workspace(site.backend.gpu(), site.stream);
  const Grouping& grouping = batch.grouping;
  run_chunk(site.backend, workspace, {.members = {0, batch.count}, .group_rows = {0, grouping.count}},
            grouping.group.empty() ? nullptr : grouping.group.data(), grouping.sorted, work);
}

}  // namespace fusegrad::engine
