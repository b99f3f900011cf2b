#pragma once

#include <cstddef>
#include <cstdint>
#include <random>
#include <span>
#include <vector>

#include "fusegrad/batches.hpp"
#include "host/bounded/quota.hpp"

namespace fusegrad::host {

/// The newest message of each (sender, object), in the order in which the pairs first appeared. Messages stay
/// where the communicator put them, and are known by their rows there.
class Inbox {
 public:
  using Row = std::uint32_t;
  enum class Offer : std::uint8_t { new_pair, known_pair, no_room };

  Inbox(std::size_t max_pairs, std::size_t max_pairs_per_sender) : quota_(max_pairs, max_pairs_per_sender) {}

  /// For the communicator to add to. Those rows count for nothing until they are offered.
  [[nodiscard]] MessageBatch& batch() { return batch_; }
  [[nodiscard]] const MessageBatch& batch() const { return batch_; }

  /// Makes room for the rows that have been added since the last call, and returns the first of them.
  Row take_arrivals();

  [[nodiscard]] bool has_pair_of(const InfoView& message) const {
    return slots_[find(message)].place != kEmpty;
  }

  /// For a known pair, this message or the one held before is gone; of two that are equally new, the first
  /// stays.
  Offer offer(Row row, const InfoView& message);

  [[nodiscard]] std::span<const Row> kept() const { return kept_; }

  /// Returns the rows that were kept, which can be offered again.
  std::span<const Row> start_over();

  /// Frees the rows that are not kept, once they take as much as the rest. Rows then change their numbers.
  void compact();
  void clear();

 private:
  static constexpr Row kEmpty = -1;

  struct Slot {
    Row place = kEmpty;  ///< In `kept_`
    std::uint32_t hash = 0;
  };

  [[nodiscard]] std::uint32_t hash_of(const InfoView& message) const;
  [[nodiscard]] std::size_t find(const InfoView& message) const { return find(message, hash_of(message)); }
  [[nodiscard]] std::size_t find(const InfoView& message, std::uint32_t hash) const;

  /// So that no sender can pick ids that fall into one slot.
  std::size_t secret_ = (std::size_t{std::random_device()()} << 32) | std::random_device()() | 1;
  Quota quota_;
  MessageBatch batch_;
  MessageBatch spare_;
  Row taken_ = 0;
  std::size_t bytes_after_compacting_ = 0;
  std::vector<Row> kept_;
  std::vector<Row> earlier_;
  /// Open addressing, since a node for each pair makes `std::unordered_map` several times slower.
  std::vector<Slot> slots_{1};
};

}  // namespace fusegrad::host
