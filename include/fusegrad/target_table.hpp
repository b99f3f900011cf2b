#pragma once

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

  /// The same for one sender alone.
  void set(const Id& sender, const Id& object, Estimate target);

  /// The first that exists of (sender, object), object, (sender, `*`) and `*`, or else null.
  [[nodiscard]] const Estimate* find(const Id& sender, const Id& object) const;

  /// A group's target, which is no one sender's: that of the object, or of `*`, or else null.
  [[nodiscard]] const Estimate* find(const Id& object) const;

  /// The targets that are no one sender's, in the order of their objects.
  [[nodiscard]] std::vector<const Estimate*> common_targets() const;

 private:
  using ByObject = std::unordered_map<Id, Estimate>;
  ByObject common_;
  std::unordered_map<Id, ByObject> by_sender_;
};

}  // namespace fusegrad
