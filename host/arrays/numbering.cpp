#include "fusegrad/numbering.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <functional>
#include <utility>

#include "host/arrays/secret_hash.hpp"

namespace fusegrad {
namespace {

std::uint32_t hash_of(std::string_view id) { return host::secret_hash(std::hash<std::string_view>()(id)); }

}  // namespace

std::size_t Numbering::slot_of(std::string_view id, std::uint32_t hash) const {
  for (std::size_t next = hash;; ++next) {
    const std::size_t at = next & (slots_.size() - 1);
    if (slots_[at].number < 0 || (slots_[at].hash == hash && (*this)[slots_[at].number] == id)) return at;
  }
}

Index Numbering::find_or_add(std::string_view id) { return find_or_add(id, hash_of(id)); }

Index Numbering::find_or_add(std::string_view id, std::uint32_t hash) {
  if (2 * ends_.size() >= slots_.size()) {
    const std::size_t size = std::max<std::size_t>(2 * slots_.size(), 16);
    for (const Slot& slot : std::exchange(slots_, std::vector<Slot>(size))) {
      if (slot.number >= 0) slots_[slot_of((*this)[slot.number], slot.hash)] = slot;
    }
  }
  Slot& slot = slots_[slot_of(id, hash)];
  if (slot.number < 0) {
    slot = {size(), hash};
    ends_.push_back(text_.append(id).size());
  }
  return slot.number;
}

void Numbering::number_all(std::span<const std::string_view> ids, std::vector<Index>& numbers) {
  std::array<std::uint32_t, 32> hashes{};
  for (std::size_t first = 0; first < ids.size(); first += hashes.size()) {
    const auto some = ids.subspan(first, std::min(hashes.size(), ids.size() - first));
    std::ranges::transform(some, hashes.begin(), hash_of);
    for (std::size_t k = 0; k < some.size() && !slots_.empty(); ++k) {
      const Index likely = std::max(slots_[hashes[k] & (slots_.size() - 1)].number, 0);
      if (likely < size()) __builtin_prefetch((*this)[likely].data());
    }
    for (std::size_t k = 0; k < some.size(); ++k)
      numbers.push_back(some[k].empty() ? -1 : find_or_add(some[k], hashes[k]));
  }
}

std::optional<Index> Numbering::find(std::string_view id) const {
  const Index number = slots_.empty() ? -1 : slots_[slot_of(id, hash_of(id))].number;
  return number >= 0 ? std::optional(number) : std::nullopt;
}

void Numbering::clear() {
  slots_.assign(std::bit_ceil(2 * ends_.size() + 1), {});
  text_.clear();
  ends_.clear();
  latest_ = -1;
}

}  // namespace fusegrad
