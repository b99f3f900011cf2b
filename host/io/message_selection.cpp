/// Which of a table's rows count: the newest of each key, and one of each repeat.
#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <map>
#include <ranges>
#include <tuple>

#include "host/arrays/array_rows.hpp"
#include "host/io/input_error.hpp"
#include "host/io/message_table.hpp"
#include "host/pipeline/groups.hpp"

namespace fusegrad::host {
namespace {

/// A row as it is compared with its repeats. Where a file has no counter, the batch's is only a position.
class RowContent {
 public:
  RowContent(const MessageBatch& batch, Index row) : batch_(batch), row_(row) {}

  [[nodiscard]] std::uint64_t hash() const {
    constexpr std::uint64_t kGoldenRatio = 0x9e3779b97f4a7c15;
    std::uint64_t mixed = 0;
    const auto mix = [&](std::uint64_t word) { mixed = (mixed ^ (mixed >> 32) ^ word) * kGoldenRatio; };
    std::ranges::for_each(header(), mix);
    for (const std::span<const double> part : numbers()) {
      for (const double number : part) mix(std::bit_cast<std::uint64_t>(number));
    }
    mix(0);
    return mixed;
  }

  bool operator==(const RowContent& other) const {
    const auto same_bits = [](std::span<const double> a, std::span<const double> b) {
      return std::ranges::equal(std::as_bytes(a), std::as_bytes(b));
    };
    return header() == other.header() && std::ranges::equal(numbers(), other.numbers(), same_bits);
  }

 private:
  [[nodiscard]] std::array<std::uint64_t, 6> header() const {
    const auto word = [](Index number) { return static_cast<std::uint64_t>(number); };
    return {word(batch_.sender[row_]),
            word(batch_.object[row_]),
            batch_.scene.empty() ? 0 : word(batch_.scene[row_]),
            batch_.epoch[row_],
            batch_.rank[row_],
            std::bit_cast<std::uint64_t>(batch_.time[row_])};
  }

  [[nodiscard]] std::array<std::span<const double>, 4> numbers() const {
    return {batch_.mean[row_], batch_.cov[row_], batch_.pose[row_], batch_.pose_cov[row_]};
  }

  const MessageBatch& batch_;
  Index row_;
};

}  // namespace

bool MessageTable::can_be_superseded(const Origin& origin) const {
  return origin.order != Order::none && (origin.order == Order::counter || !options_.keeps_uncounted) &&
         !(options_.keeps_sightings && files_[origin.file].has_sightings);
}

/// Nothing says whether counter 7 is newer than half past nine.
void MessageTable::check_orders() const {
  if (std::ranges::all_of(origins_,
                          [&](const Origin& origin) { return origin.order == origins_[0].order; }) ||
      options_.keeps_malformed)
    return;
  constexpr std::array kWords{"a counter", "only a time", "no counter or time"};
  std::map<std::tuple<Index, Index, std::string_view>, const Origin*> first_of;
  for (Index row = 0; std::cmp_less(row, size()); ++row) {
    if (!can_be_superseded(origins_[row])) continue;
    const std::tuple key(batch_.sender[row], batch_.object[row], scene_of(batch_, row));
    const Origin& first = *first_of.try_emplace(key, &origins_[row]).first->second;
    if (first.order == origins_[row].order) continue;
    refuse(row, fmt::format("this row has {}, and {}:{} has {} for the same sender and object, so neither "
                            "is the newer; number them alike, or use --keep all",
                            kWords[static_cast<std::size_t>(origins_[row].order)], sources_[first.file].name,
                            first.line, kWords[static_cast<std::size_t>(first.order)]));
  }
}

void MessageTable::keep(std::span<const Index> rows) {
  batch_.keep(rows);
  origins_ = picked(origins_, 1, rows);
}

void MessageTable::supersede_all_but(std::span<const Index> rows) {
  const auto count_readable = [&] {
    return std::ranges::count_if(std::views::iota(std::size_t{0}, size()),
                                 [&](std::size_t row) { return !batch_.mean[row].empty(); });
  };
  superseded += count_readable();
  keep(rows);
  superseded -= count_readable();
}

void MessageTable::keep_newest(const Runtime& runtime) {
  const auto competes = [&](const Origin& origin) { return can_be_superseded(origin); };
  if (std::ranges::none_of(origins_, competes)) return;
  check_orders();
  // A row that nothing supersedes counts as the only one of a sender of its own.
  std::vector<Index> sender = std::ranges::all_of(origins_, competes) ? std::vector<Index>() : batch_.sender;
  for (Index row = 0, next = batch_.senders.size(); row < std::ssize(sender); ++row) {
    if (!competes(origins_[row])) sender[row] = next++;
  }
  const std::vector<Index> kept = newest_rows(runtime, batch_, sender);
  if (kept.size() == size()) return;
  // The kept rows are in the order in which their keys first appear, so one pass finds those places.
  const std::vector<Index>& of_key = sender.empty() ? batch_.sender : sender;
  for (std::size_t row = 0, at = 0; row < size(); ++row) {
    const auto same = [&](const std::vector<Index>& ids) { return ids.empty() || ids[row] == ids[kept[at]]; };
    const Origin& origin = origins_[row];
    if (at < kept.size() && same(batch_.object) && same(of_key) && same(batch_.scene)) {
      origins_[kept[at++]].first_line = origin.first_line;
    } else if (origin.order == Order::position && !files_[origin.file].unread_time.empty()) {
      refuse_unread_time({sources_[origin.file].name, origin.line}, files_[origin.file].unread_time);
    }
  }
  supersede_all_but(kept);
}

/// Rows that have neither a counter nor a time may be alike by chance, so they all stay.
void MessageTable::drop_repeats() {
  struct Slot {
    Index row = -1;
    std::uint32_t hash = 0;
  };
  std::vector<Slot> slots(std::bit_ceil(2 * size() + 1));
  const auto home_of = [&](std::uint32_t hash) { return hash & (slots.size() - 1); };
  // With the hashes at hand, a row's slot is fetched while earlier rows are looked up.
  constexpr std::size_t kAhead = 16;
  std::vector<std::uint32_t> hashes(size() + kAhead);
  for (Index row = 0; std::cmp_less(row, size()); ++row)
    hashes[row] = static_cast<std::uint32_t>(RowContent(batch_, row).hash() >> 32);
  std::vector<Index> kept;
  kept.reserve(size());
  for (Index row = 0; std::cmp_less(row, size()); ++row) {
    __builtin_prefetch(&slots[home_of(hashes[row + kAhead])]);
    if (origins_[row].order < Order::position && !batch_.mean[row].empty()) {
      const RowContent own(batch_, row);
      const std::uint32_t hash = hashes[row];
      std::size_t at = home_of(hash);
      while (slots[at].row >= 0 && (slots[at].hash != hash || RowContent(batch_, slots[at].row) != own))
        at = (at + 1) & (slots.size() - 1);
      if (slots[at].row >= 0) continue;
      slots[at] = {row, hash};
    }
    kept.push_back(row);
  }
  if (kept.size() < size()) supersede_all_but(kept);
}

}  // namespace fusegrad::host
