#include "engine/plan/refit.hpp"

#include <algorithm>
#include <utility>

#include "engine/plan/check.hpp"

namespace fusegrad::engine {
namespace {

bool is_sparse(const Grouping& grouping) {
  return std::cmp_greater(grouping.count / 2, grouping.group.size());
}

const Argument* given_port(const Call& call, std::string_view name) {
  const int at = kernels::position_of(call.ports(), name);
  return call.has(at) ? &call.values[at] : nullptr;
}

bool refit_groups(Call& call, GroupCount stated, Index presumed) {
  const Argument* numbers = &call.values[call.declaration->group_port];
  call.grouping.group = {reinterpret_cast<const Index*>(numbers->data), numbers->rows};
  call.grouping.largest = stated.largest;
  call.grouping.sorted = true;
  const Index needed = presumed > 0 ? presumed : survey(call.grouping);
  call.grouping.count = stated.count > 0 ? stated.count : needed;
  // Near the limit on the rows of empty groups, the full check must decide.
  const std::size_t most_bytes = 4 * sizeof(double) * (call.sizes.d() + 2) * (call.sizes.d() + 2);
  const bool has_room = call.grouping.count <= call.count ||
                        (call.grouping.count - call.count) * most_bytes <= kMostEmptyBytes ||
                        !call.has_rows_for_groups();
  return call.grouping.count >= needed && (call.count > 0 || call.grouping.count == 0) && has_room;
}

/// Returns whether the array has one row for each, or else one for all where that is allowed.
bool share_if_single(Argument& array, std::size_t rows, bool may_share) {
  array.shared = may_share && array.rows == 1 && rows != 1;
  return array.shared || array.rows == rows;
}

bool refit_input(Call& call, std::size_t at) {
  const kernels::Port& port = call.ports()[at];
  Argument& value = call.values[at];
  bool fits = true;
  value.index = nullptr;
  if (const Argument* index = port.index.empty() ? nullptr : given_port(call, port.index)) {
    value.shared = value.rows == 1;
    if (!value.shared) value.index = reinterpret_cast<const Index*>(index->data);
  } else {
    fits = share_if_single(value, call.rows_per(port.rows), may_share(port));
  }
  Argument& gradient = call.gradients[at];
  gradient.rows = value.rows;
  gradient.shared = value.shared;
  gradient.index = value.index;
  return fits;
}

}  // namespace

bool refit(Call& call, GroupCount groups, Index presumed) {
  call.count = checked_count(call.values[0].rows);
  if (call.declaration->pattern == kernels::Pattern::pairs)
    call.others = checked_count(given_port(call, "target_mean")->rows);
  if (call.declaration->on_groups() && !refit_groups(call, groups, presumed)) return false;
  bool has_tables = false;
  for (const std::size_t at : call.used_ports) {
    const kernels::Port& port = call.ports()[at];
    Argument& value = call.values[at];
    if (port.role >= PortRole::output) {
      value.rows = call.rows_per(port.rows);
      Argument& loss = call.gradients[at];
      if (loss.given && !share_if_single(loss, call.rows_per(port.gradient_rows), true)) return false;
    } else if (value.given) {
      if (!refit_input(call, at)) return false;
      has_tables = has_tables || (port.form == kernels::Form::index && port.rows != kernels::Per::member);
    }
  }
  if (has_tables || call.has(call.declaration->sender_port)) check_indices(call, false);
  if (call.has(call.declaration->drift_port)) check_drift_values(call);
  return true;
}

ScratchVector<Index> close_gaps(Grouping& grouping) {
  if (!is_sparse(grouping)) return {};
  ScratchVector<Index> used(grouping.group.begin(), grouping.group.end());
  std::ranges::sort(used);
  used.erase(std::ranges::unique(used).begin(), used.end());
  ScratchVector<Index> numbers(grouping.group.size());
  std::ranges::transform(grouping.group, numbers.begin(), [&](Index number) {
    return static_cast<Index>(std::ranges::lower_bound(used, number) - used.begin());
  });
  grouping.group = numbers;
  grouping.count = static_cast<Index>(used.size());
  return numbers;
}

ScratchVector<Index> drop_needless_groups(Call& call, bool on_gpu) {
  if (!is_sparse(call.grouping) || call.has_rows_for_groups()) return {};
  if (!on_gpu) return close_gaps(call.grouping);
  check_empty_groups(call.grouping.count, call.count,
                     sizeof(double) * (call.sizes.d() + 2) * (call.sizes.d() + 2));
  return {};
}

}  // namespace fusegrad::engine
