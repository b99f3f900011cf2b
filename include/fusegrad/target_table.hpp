#pragma once

#include <functional>
#include <string_view>
#include <unordered_map>

#include "fusegrad/messages.hpp"

namespace fusegrad {

/// The target of each object. A target's covariance is optional.
class TargetTable {
 public:
  /// As an object, the default for those that have no target of their own.
  static constexpr std::string_view kAnyObject = "*";

  /// Adds or replaces a target. Throws `std::invalid_argument` if its sizes are not d and d × d or 0.
  void set(const Id& object, Estimate target);

  /// Adds or replaces a target for one sender alone.
  void set(const Id& sender, const Id& object, Estimate target);

  /// The most specific target wins: this sender and object, then this object, this sender, and `*`. It is
  /// null if there is none of those.
  [[nodiscard]] const Estimate* find(std::string_view sender, std::string_view object) const;

  /// A group's target, which is no one sender's: that of the object, or of `*`, or else null.
  [[nodiscard]] const Estimate* find(std::string_view object) const;

  /// The targets that are no one sender's, in the order of their objects.
  [[nodiscard]] std::vector<const Estimate*> common_targets() const;

 private:
  struct Hash : std::hash<std::string_view> {
    using is_transparent = void;  // NOLINT(readability-identifier-naming): the standard's name
  };
  template <class Value>
  using ById = std::unordered_map<Id, Value, Hash, std::equal_to<>>;

  ById<Estimate> common_;
  ById<ById<Estimate>> by_sender_;
};

}  // namespace fusegrad
