#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "fusegrad/loss_node.hpp"
#include "host/bounded/quota.hpp"

namespace fusegrad::host {

/// The newest message of each (sender, object), in the order in which the pairs first appeared. Messages stay
/// where the communicator put them, and are known by their rows there.
class Inbox {
 public:
  enum class Offer : std::uint8_t { new_pair, known_pair, no_room };

  Inbox(std::size_t max_pairs, std::size_t max_pairs_per_sender) : quota_(max_pairs, max_pairs_per_sender) {}

  /// For the communicator to add to. Those rows count for nothing until they are offered.
  [[nodiscard]] MessageBatch& batch() { return batch_; }

  /// Makes room for the rows that have been added since the last call, and returns the first of them.
  Index take_arrivals();

  [[nodiscard]] bool has_pair_of(Index row) const {
    return slots_[find(row, Keep::newest, hash_of(row, Keep::newest))].place >= 0;
  }

  /// For a known pair, this message or the one held before is gone; of two that are equally new, the first
  /// stays. With `Keep::all`, each epoch and counter counts as a pair of its own.
  Offer offer(Index row, Keep keep);

  [[nodiscard]] std::span<const Index> kept() const { return kept_; }

  /// Returns the rows that were kept, which can be offered again.
  std::span<const Index> start_over();

  /// Frees the rows that are not kept, once they take as much as the rest. Rows then change their numbers.
  void compact();
  void clear();

 private:
  struct Slot {
    Index place = -1;  ///< In `kept_`
    std::uint32_t hash = 0;
  };

  [[nodiscard]] std::uint32_t hash_of(Index row, Keep keep) const;
  [[nodiscard]] std::size_t find(Index row, Keep keep, std::uint32_t hash) const;
  void rehash(std::size_t size);

  Quota quota_;
  MessageBatch batch_;
  MessageBatch spare_;
  Index taken_ = 0;
  std::size_t bytes_after_compacting_ = 0;
  std::vector<Index> kept_;
  std::vector<Keep> keeps_;  ///< How each kept row was offered
  std::vector<Index> earlier_;
  /// Open addressing, since a node for each pair makes `std::unordered_map` several times slower.
  std::vector<Slot> slots_{1};
};

}  // namespace fusegrad::host
