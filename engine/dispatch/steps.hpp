/// The steps that may come before an operation: `to_common`, which takes each message out of its sender's
/// terms, and `predict`, which brings a group's members to one time.
///
/// A call that has their arrays or settings becomes a chain of plain calls: each step, the operation, and
/// each step's pull-back in reverse. The arrays between them stay where the caller's are.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "engine/dispatch/call.hpp"
#include "engine/dispatch/router.hpp"

namespace fusegrad::engine {

/// The ports that an operation has beyond its own, by way of the steps.
std::vector<kernels::Port> ports_of_steps(const Declaration& declared);

bool has_steps(const Operation& operation, const ArrayViews& arrays);

/// As `possible_results`, for a call that has steps.
std::map<std::string, VarMeta> results_with_steps(const Operation& operation, const ArrayViews& inputs);

using Apply = std::function<void(const Operation&, const ArrayViews&)>;

void run_with_steps(Router& router, const std::optional<Stream>& stream, const Operation& operation,
                    const ArrayViews& arrays, const Apply& apply);

/// For an operation that does not predict: the same call with `to_common` done already, into `converted`.
struct PlainCall {
  Operation operation;
  ArrayViews arrays;
};
PlainCall convert_first(const Operation& operation, const ArrayViews& inputs, Results& converted,
                        const std::function<Results(const Operation&, const ArrayViews&,
                                                    const std::vector<std::string>&)>& apply);

}  // namespace fusegrad::engine
