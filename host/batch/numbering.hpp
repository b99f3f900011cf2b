#pragma once

#include <deque>
#include <optional>
#include <string_view>
#include <unordered_map>

#include "fusegrad/arrays.hpp"
#include "fusegrad/messages.hpp"

namespace fusegrad::host {

/// Numbers ids from 0 in the order in which they are first seen, since the engine knows only integers.
class Numbering {
 public:
  Numbering() = default;
  Numbering(const Numbering&) = delete;
  Numbering& operator=(const Numbering&) = delete;
  ~Numbering() = default;

  Index number(std::string_view id) {
    if (const auto found = numbers_.find(id); found != numbers_.end()) return found->second;
    const Index next = size();
    numbers_.emplace(ids_.emplace_back(id), next);
    return next;
  }

  [[nodiscard]] std::optional<Index> find(std::string_view id) const {
    const auto found = numbers_.find(id);
    return found != numbers_.end() ? std::optional(found->second) : std::nullopt;
  }

  [[nodiscard]] const Id& operator[](Index number) const { return ids_[number]; }
  [[nodiscard]] Index size() const { return static_cast<Index>(ids_.size()); }

 private:
  std::deque<Id> ids_;  // Never moves its elements, which the map's keys point into.
  std::unordered_map<std::string_view, Index> numbers_;
};

}  // namespace fusegrad::host
