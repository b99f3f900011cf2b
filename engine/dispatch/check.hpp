/// Checks that a caller's arrays fit an operation's ports. Each function throws `std::invalid_argument` if
/// not.
#pragma once

#include <cstddef>
#include <map>
#include <span>
#include <sstream>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "engine/dispatch/call.hpp"

namespace fusegrad::engine {

template <class... Parts>
[[noreturn, gnu::cold]] void refuse(const Parts&... parts) {
  std::ostringstream message;
  (message << ... << parts);
  throw std::invalid_argument(message.str());
}

/// `size` as an `Index`.
Index checked_count(std::size_t size);

/// One more than the largest of `numbers`, none of which may be negative.
Index count_numbered(std::string_view name, std::span<const Index> numbers);

/// That the ports which an index picks from have at least `needed` rows.
void check_picked_rows(const Call& call, Index needed);

VarType type_of(kernels::Form form, Precision precision);

/// Numbers on a GPU cannot be read, so they are trusted. The call refers to `operation`.
Call check_call(const Operation& operation, const ArrayViews& arrays, bool on_gpu);

/// The type and shape of every result. `operation` has its count of groups.
std::map<std::string, VarMeta> possible_results(const Operation& operation, const ArrayViews& inputs);

}  // namespace fusegrad::engine
