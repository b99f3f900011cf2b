/// Which messages are used, and which of them meet.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "host/pipeline/preprocessor.hpp"
#include "host/pipeline/targets.hpp"

namespace fusegrad::host {

/// Some rows of a `MessageBatch`, and the groups that they form. A member is one use of a message.
struct GroupBatch {
  std::vector<Index> rows;      ///< Each member's message
  std::vector<Index> group;     ///< Each member's group. Empty if every member stands alone.
  std::vector<Index> first;     ///< Each group's first message
  std::vector<double> times;    ///< Each group's time. Empty if that is the time of its latest member.
  std::vector<Target> targets;  ///< Each group's target. Empty if the job's table has them.

  [[nodiscard]] std::size_t size() const { return group.empty() ? rows.size() : first.size(); }
  [[nodiscard]] Index group_of(std::size_t member) const {
    return group.empty() ? static_cast<Index>(member) : group[member];
  }
  [[nodiscard]] Index first_of(std::size_t number) const { return (group.empty() ? rows : first)[number]; }

  /// Puts members into one group if their messages have the same key. With no keys, all form one group.
  void group_by(std::span<const Index> key_of_message);
  /// Keeps the memory.
  void clear();
};

/// Returns the bits of a time, made to sort as it does.
inline std::uint64_t rank_of(double seconds) {
  constexpr std::uint64_t kSign = std::uint64_t{1} << 63;
  const auto bits = std::bit_cast<std::uint64_t>(seconds);
  return seconds < 0 ? ~bits : bits | kSign;
}

/// Returns the row of the newest message of each sender and object, in each scene, in the order in which
/// those keys first appear. The epoch decides, then the time, and then the counter. `sender`, if given,
/// stands in for the batch's own column.
std::vector<Index> newest_rows(const Runtime& runtime, const MessageBatch& messages,
                               std::span<const Index> sender = {});

/// Returns the end of as many rows from `begin` on as are best computed together. On the CPU they are few
/// enough to stay in the cache from their message to their result.
std::size_t slice_end(const Runtime& runtime, const MessageBatch& messages, std::span<const Index> rows,
                      std::size_t begin);

/// Replays `all` at each multiple of `Job::every`, and gives `visit` some thousands of members at a time.
/// Each of their groups is one group of `all` at one moment. Returns the rows that are there at no moment.
std::vector<Index> for_each_moment(Preprocessor& preprocessor, const MessageBatch& messages,
                                   const GroupBatch& all, const std::function<void(GroupBatch&)>& visit);

}  // namespace fusegrad::host
