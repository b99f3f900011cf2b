#include "host/node/time_clusters.hpp"

#include <algorithm>
#include <cmath>
#include <map>

namespace fusegrad::host {

std::vector<Index> split_by_clock(std::span<const GroupMemory::Entry* const> members,
                                  double ticks_in_a_second, std::chrono::nanoseconds window, double expiry) {
  using Seconds = std::chrono::duration<double>;
  const double limit = std::max(Seconds(window).count(), 1.0);
  std::vector<std::pair<double, Index>> by_time;
  for (Index member = 0; member < std::ssize(members); ++member) {
    if (const auto time = members[member]->message.time; time && std::isfinite(*time))
      by_time.emplace_back(*time / ticks_in_a_second, member);
  }
  std::ranges::sort(by_time);
  if (by_time.empty() || by_time.back().first - by_time.front().first <= std::min(limit, expiry)) return {};

  // A sender is on the side of its latest message.
  std::map<std::string_view, std::size_t> latest_of;
  for (std::size_t at = 0; at < by_time.size(); ++at)
    latest_of[members[by_time[at].second]->message.sender] = at;
  std::vector<Index> parts(members.size());
  Index part = 0;
  for (std::size_t at = 1, earlier_senders = 0; at < by_time.size(); ++at) {
    const GroupMemory::Entry& before = *members[by_time[at - 1].second];
    earlier_senders += latest_of[before.message.sender] == at - 1 ? 1 : 0;
    const double waited = std::max(Seconds(members[by_time[at].second]->heard - before.heard).count(), 0.0);
    const double gap = by_time[at].first - by_time[at - 1].first - waited;
    if (gap > (2 * earlier_senders > latest_of.size() ? std::min(limit, expiry) : 10 * limit)) ++part;
    parts[by_time[at].second] = part;
  }
  return part > 0 ? parts : std::vector<Index>();
}

}  // namespace fusegrad::host
