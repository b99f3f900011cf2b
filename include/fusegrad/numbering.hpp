#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "fusegrad/arrays.hpp"

namespace fusegrad {

/// Numbers ids from 0, in the order in which they are first seen. The engine knows only such numbers.
class Numbering {
 public:
  Index number(std::string_view id) {
    if (latest_ < 0 || (*this)[latest_] != id) latest_ = find_or_add(id);
    return latest_;
  }

  /// Numbers many ids at once, so that their waits for memory overlap. An empty id gets −1.
  void number_all(std::span<const std::string_view> ids, std::vector<Index>& numbers);

  [[nodiscard]] std::optional<Index> find(std::string_view id) const;

  /// The view lasts until the next new id.
  [[nodiscard]] std::string_view operator[](Index number) const {
    const std::size_t start = number > 0 ? ends_[number - 1] : 0;
    return {text_.data() + start, ends_[number] - start};
  }

  [[nodiscard]] Index size() const { return static_cast<Index>(ends_.size()); }
  [[nodiscard]] std::size_t bytes() const { return text_.size() + 3 * sizeof(std::size_t) * ends_.size(); }

  /// Forgets the ids, and keeps room for as many again.
  void clear();

 private:
  struct Slot {
    Index number = -1;
    std::uint32_t hash = 0;
  };

  Index find_or_add(std::string_view id);
  Index find_or_add(std::string_view id, std::uint32_t hash);
  [[nodiscard]] std::size_t slot_of(std::string_view id, std::uint32_t hash) const;

  std::string text_;
  std::vector<std::size_t> ends_;
  /// Open addressing, since a node for each id makes `std::unordered_map` several times slower.
  std::vector<Slot> slots_;
  Index latest_ = -1;  ///< Neighbouring rows often have the same id.
};

}  // namespace fusegrad
