/// The light work before and after the sweeps along the tracks.
#pragma once

#include <cmath>
#include <cstddef>

#include "kernels/jobs.hpp"
#include "kernels/launch.hpp"
#include "kernels/linalg/angles.hpp"

namespace fusegrad::kernels {

/// Puts each group's messages in the order of their times, by a merge sort, which keeps ties in input order.
struct SortByTime {
  static constexpr KernelTraits kTraits{.lanes = LaneKind::rows};

  Groups groups;
  const double* time;
  Index* order;  ///< [N]
  Index* spare;  ///< [N]

  FUSEGRAD_KERNEL void operator()(Index group) const {
    const std::ptrdiff_t begin = groups.offsets[group];
    const std::ptrdiff_t end = groups.offsets[group + 1];
    bool sorted = true;
    double latest = -kInfinity<double>;
    for (std::ptrdiff_t at = begin; at < end; ++at) {
      order[at] = groups.member_at(static_cast<Index>(at));
      sorted = sorted && key(order[at]) >= latest;
      latest = key(order[at]);
    }
    for (std::ptrdiff_t width = 1; !sorted && width < end - begin; width *= 2) {
      for (std::ptrdiff_t left = begin; left + width < end; left += 2 * width)
        merge(left, left + width, min(left + 2 * width, end));
    }
  }

 private:
  [[nodiscard]] FUSEGRAD_KERNEL double key(Index message) const {
    return std::isnan(time[message]) ? kInfinity<double> : time[message];
  }

  FUSEGRAD_KERNEL void merge(std::ptrdiff_t left, std::ptrdiff_t middle, std::ptrdiff_t end) const {
    if (key(order[middle - 1]) <= key(order[middle])) return;
    for (std::ptrdiff_t at = left; at < middle; ++at) spare[at] = order[at];
    for (std::ptrdiff_t to = left, right = middle; left < middle; ++to)
      order[to] = right < end && key(order[right]) < key(spare[left]) ? order[right++] : spare[left++];
  }
};

/// Between the precisions. A message whose numbers do not fit is set aside, if there are statuses.
template <class From, class To>
struct ConvertRows {
  static constexpr KernelTraits kTraits{.lanes = LaneKind::rows};

  const From* from;
  To* to;
  std::size_t width;
  Status* status;

  FUSEGRAD_KERNEL void operator()(Index row) const {
    for (std::size_t k = row * width; k < (row + 1) * width; ++k) {
      to[k] = static_cast<To>(from[k]);
      if (status != nullptr && status[row] == Status::ok && !std::isfinite(to[k]) && std::isfinite(from[k]))
        status[row] = Status::not_finite;
    }
  }
};

/// Wraps the angles of each state, and blanks the results of each message that was set aside. Its F and Q
/// keep their gradients, since they still moved the state.
template <class Real>
struct FinishMessages {
  static constexpr KernelTraits kTraits{.lanes = LaneKind::rows};

  const Status* status;
  Index* segment;
  Operand state_mean;
  const std::uint8_t* is_angle;  ///< For each axis of the state, or null
  Operand results[10];

  FUSEGRAD_KERNEL void operator()(Index row) const {
    auto* mean = state_mean.as<double>();
    if (status[row] != Status::ok) {
      blank(mean, row, state_mean.stride);
      for (const Operand& result : results) blank(result.as<Real>(), row, result.stride);
      if (segment != nullptr) segment[row] = -1;
    } else if (is_angle != nullptr && mean != nullptr) {
      mean += row * state_mean.stride;
      for (std::size_t i = 0; i < state_mean.stride; ++i)
        mean[i] -= is_angle[i] != 0 ? whole_turns(mean[i]) : 0;
    }
  }
};

}  // namespace fusegrad::kernels
