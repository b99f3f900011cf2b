/// Checks that a caller's arrays fit together. Each function throws `std::invalid_argument` if not.
#pragma once

#include <cstddef>
#include <span>
#include <string_view>

#include "fusegrad/arrays.hpp"

namespace fusegrad::engine {

/// `size` as an `Index`.
Index checked_count(std::size_t size);

/// The number of estimates in arrays of these sizes.
Index count_estimates(int dim, std::size_t mean_size, std::size_t cov_size);

/// That `name` has one entry for each of `count` items.
void check_one_each(std::string_view name, std::size_t size, Index count);

void check_size(std::string_view name, std::size_t size, std::size_t needed);

/// One more than the largest of `numbers`, none of which may be negative.
Index count_numbered(std::string_view name, std::span<const Index> numbers);

/// The step from one target to the next in an array of `size` values: 0 if all share one, and else
/// `row_size`. Without an index there must be `needed` rows, and with one at least that many.
std::size_t target_stride(std::string_view name, std::size_t size, std::size_t row_size, Index needed,
                          bool indexed);

}  // namespace fusegrad::engine
