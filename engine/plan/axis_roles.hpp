/// The names of axes that have a meaning, and ways to look them up.
#pragma once

#include <algorithm>
#include <array>
#include <cctype>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include <boost/algorithm/string/join.hpp>

#include "engine/plan/check.hpp"

namespace fusegrad::engine {

using ThreeNames = std::array<std::string_view, 3>;
inline constexpr ThreeNames kSighting{"range", "bearing", "elevation"};
inline constexpr ThreeNames kPosition{"x", "y", "z"};
inline constexpr ThreeNames kOrientation{"roll", "pitch", "yaw"};
inline constexpr ThreeNames kRotationVector{"rx", "ry", "rz"};
/// The prefixes of an axis, its rate and its acceleration
inline constexpr ThreeNames kLevelPrefixes{"", "v", "a"};

inline bool is_same_name(std::string_view a, std::string_view b) {
  const auto lower = [](unsigned char letter) { return std::tolower(letter); };
  return std::ranges::equal(a, b, {}, lower, lower);
}

/// Returns the position of a name, or −1. A name in the same letter case wins over one in another.
inline int find_name(const auto& names, std::string_view name) {
  auto found = std::ranges::find(names, name);
  if (found == names.end())
    found = std::ranges::find_if(names, [&](std::string_view own) { return is_same_name(own, name); });
  return found != names.end() ? static_cast<int>(found - names.begin()) : -1;
}

/// Returns 1 for a name that starts like a rate's, 2 for an acceleration's, and otherwise 0.
inline int level_of(std::string_view name) {
  return std::max(find_name(kLevelPrefixes, name.substr(0, 1)), 0);
}

inline std::string listed(const std::vector<std::string>& names) { return boost::join(names, ","); }

inline void check_distinct(std::string_view option, const std::vector<std::string>& names) {
  if (const std::set distinct(names.begin(), names.end());
      distinct.size() < names.size() || distinct.contains(""))
    refuse("`", option, "` must name each axis, and no two alike: ", listed(names));
}

}  // namespace fusegrad::engine
