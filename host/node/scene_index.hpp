#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <span>
#include <vector>

#include "host/association/neighbourhoods.hpp"
#include "host/node/group_memory.hpp"
#include "host/pipeline/pipeline.hpp"

namespace fusegrad::host {

/// Where a channel's remembered messages are in the common frame, so that a step associates only those that
/// are near its new ones. Under a motion, a message's box covers its path over a stretch of time.
class SceneIndex {
 public:
  using Entry = GroupMemory::Entry;

  /// A smaller scene is associated whole.
  static constexpr std::size_t kSmallestScene = 512;

  SceneIndex(std::shared_ptr<Pipeline> pipeline, const GroupMemory& memory, const GroupMemory::Objects& scene)
      : pipeline_(std::move(pipeline)), memory_(memory), scene_(scene) {}

  /// Whether no channel has the pipeline any longer.
  [[nodiscard]] bool is_unused() const { return pipeline_.use_count() == 1; }

  /// Takes in the messages that a step has remembered. It must see every step that has any.
  void update(const Runtime& runtime, std::span<const Entry* const> arrivals);

  /// Appends the latest arrivals, the messages up to three overlaps away from them, and the scene's latest
  /// message, which sets the common time. Messages that have crowded the scene stay out.
  void append_neighbourhood(std::vector<const Entry*>& members);

 private:
  struct Item {
    std::weak_ptr<const Entry* const> entry;
    int dim;
    std::size_t row;        ///< In the boxes of that dimension
    bool is_vague = false;  ///< The box overlaps so many others that it says nothing of who belongs together.
  };

  struct Boxes {
    EstimateColumns estimates;
    std::vector<Index> items;
    std::unique_ptr<Neighbourhoods> index;
  };

  [[nodiscard]] const Entry* entry_of(const Item& item) const;
  [[nodiscard]] double time_of(const Entry& entry) const;
  void rebuild(const Runtime& runtime);
  void add(const Runtime& runtime, std::span<const Entry* const> entries);
  void add(const Runtime& runtime, std::span<const Entry* const> entries, const MessageBatch& messages,
           std::span<const Index> rows, int dim);
  void append_overlapping(Index item, bool is_new, std::vector<Index>& items);

  std::shared_ptr<Pipeline> pipeline_;
  const GroupMemory& memory_;
  const GroupMemory::Objects& scene_;
  std::vector<Item> items_;  ///< A message that was replaced has a further one.
  std::map<int, Boxes> boxes_;
  std::size_t built_ = 0;  ///< How many items the last rebuilding made
  double from_ = 0;
  double until_ = 0;
  Index latest_ = -1;
  double latest_time_ = 0;
  std::vector<const Entry*> arrivals_;
  std::ptrdiff_t first_new_ = 0;  ///< No earlier item is one of theirs.
};

}  // namespace fusegrad::host
