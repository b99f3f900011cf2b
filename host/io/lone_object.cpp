#include "host/io/lone_object.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "host/arrays/array_rows.hpp"
#include "host/arrays/degrees.hpp"

namespace fusegrad::host {
namespace {

/// Whether two rows differ by over five standard deviations on one of the kept axes, other than `angles`.
bool are_far_apart(const InfoView& first, const InfoView& second, const Sensors& sensors,
                   std::span<const int> angles) {
  constexpr double kDeviations = 5;
  const int dim = view_of(first).dim();
  if (view_of(second).dim() != dim || !std::ranges::equal(first.pose, second.pose)) return false;
  for (int kept = 0; kept < sensors.kept_dim(dim); ++kept) {
    const std::size_t axis = sensors.axes.empty() ? kept : sensors.axes[kept];
    const double variance = std::max(first.cov[axis * (dim + 1)], sensors.min_variance) +
                            std::max(second.cov[axis * (dim + 1)], sensors.min_variance);
    if (variance > 0 && std::ranges::count(angles, kept) == 0 &&
        std::abs(first.mean[axis] - second.mean[axis]) > kDeviations * std::sqrt(variance))
      return true;
  }
  return false;
}

}  // namespace

std::optional<Index> row_of_a_second_object(const MessageTable& table, const Sensors& sensors) {
  if (!table.lacked_an_object()) return {};
  const MessageBatch& batch = table.batch();
  std::vector<Index> rows = counting(table.size());
  std::erase_if(rows, [&](Index row) {
    return !std::isfinite(batch.time[row]) || view_of(batch, row).fit(sensors) != Status::ok ||
           batch.objects[batch.object[row]] != kOnlyObject;
  });
  const auto scan_of = [&](Index row) { return std::pair(batch.sender[row], batch.time[row]); };
  if (!std::ranges::is_sorted(rows, {}, scan_of)) std::ranges::stable_sort(rows, {}, scan_of);

  const std::vector<int> angles = angular_axes(StateSpace(table.names(), sensors).kept(), sensors.angles);
  std::vector<std::size_t> scans(batch.senders.size());
  std::vector<std::vector<Index>> clashes(scans.size());  // For each sender, at most one row of each scan
  for (std::size_t at = 0, first = 0; at < rows.size(); ++at) {
    const Index row = rows[at];
    if (scan_of(row) != scan_of(rows[first])) first = at;
    scans[batch.sender[row]] += first == at ? 1 : 0;
    std::vector<Index>& own = clashes[batch.sender[row]];
    if (first == at || (!own.empty() && scan_of(own.back()) == scan_of(row))) continue;
    if (are_far_apart(batch[rows[at - 1]], batch[row], sensors, angles)) own.push_back(row);
  }
  for (std::size_t sender = 0; sender < scans.size(); ++sender) {
    if (clashes[sender].size() > std::max<std::size_t>(scans[sender] / 4, 1)) return clashes[sender].front();
  }
  return {};
}

}  // namespace fusegrad::host
