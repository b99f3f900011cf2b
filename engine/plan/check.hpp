/// Checks that a caller's arrays fit an operation's ports. Each function throws `std::invalid_argument` if
/// not.
#pragma once

#include <cstddef>
#include <limits>
#include <map>
#include <span>
#include <sstream>
#include <stdexcept>
#include <string>
#include <string_view>

#include "engine/execute/call.hpp"

namespace fusegrad::engine {

template <class... Parts>
[[gnu::cold]] std::string joined(const Parts&... parts) {
  std::ostringstream text;
  (text << ... << parts);
  return text.str();
}

template <class... Parts>
[[noreturn, gnu::cold]] void refuse(const Parts&... parts) {
  throw std::invalid_argument(joined(parts...));
}

/// One short of what `Index` holds, so that a count of groups, or an offset past the end, still fits.
inline constexpr Index kMostItems = std::numeric_limits<Index>::max() - 1;

/// `size` as an `Index`.
inline Index checked_count(std::size_t size) {
  if (size > kMostItems) refuse("a batch holds at most ", kMostItems, " items, not ", size, "; split it");
  return static_cast<Index>(size);
}

/// One more than the largest of `numbers`, none of which may be negative.
Index count_numbered(std::string_view name, std::span<const Index> numbers);

/// Does that for groups on the host, and sets `sorted` to what is true, whatever was promised.
Index survey(Grouping& grouping);

/// Checks that the rows of the groups that must be empty take at most `kMostEmptyBytes`.
void check_empty_groups(Index groups, std::size_t members, std::size_t bytes_each);

/// Checks that the ports which the port `index` picks from have at least `needed` rows.
void check_picked_rows(const Call& call, std::string_view index, Index needed);

/// Checks the picked rows of every index that the call has. Numbers on a GPU are not read.
void check_indices(const Call& call, bool on_gpu);

/// How many axes one row has.
constexpr int rank_of(const kernels::Port& port) {
  return (port.height != kernels::Extent::none ? 1 : 0) + (port.width != kernels::Extent::none ? 1 : 0);
}

/// Whether an input may have one row for all.
constexpr bool may_share(const kernels::Port& port) {
  return port.rows != kernels::Per::member && port.form != kernels::Form::index;
}

/// Checks a call whose inputs have their sizes. Numbers on a GPU are not read, and a bad one sets its
/// messages aside.
void check_drift(const Call& call, const ArrayViews& arrays, bool on_gpu);
void check_drift_values(const Call& call);

/// Checks a call's names and motion against its arrays, and fills in the sizes that follow from them: the
/// common axes of `to_common`, and the state of `track`.
void check_frames_and_motion(Call& call, const ArrayViews& arrays);

constexpr VarType type_of(kernels::Form form, Precision precision) {
  switch (form) {
    case kernels::Form::mean:
    case kernels::Form::float64: return VarType::f64;
    case kernels::Form::index: return VarType::index;
    case kernels::Form::status: return VarType::status;
    default: return precision == Precision::f64 ? VarType::f64 : VarType::f32;
  }
}

/// Numbers on a GPU cannot be read, so they are trusted. The call refers to `step`.
Call check_call(const Step& step, const ArrayViews& arrays, GroupCount groups, bool on_gpu);

/// The type and shape of every result. If there are groups, `groups` must have their count.
std::map<std::string, VarMeta> possible_results(const Step& step, const ArrayViews& inputs,
                                                GroupCount groups);

}  // namespace fusegrad::engine
