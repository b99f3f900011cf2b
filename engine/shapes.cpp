#include "engine/shapes.hpp"

#include <algorithm>
#include <limits>
#include <sstream>
#include <stdexcept>
#include <utility>

#include "engine/recipe.hpp"
#include "kernels/linalg/lane.hpp"

namespace fusegrad::engine {
namespace {

/// One short of what `Index` holds, so that a count of groups, or an offset past the end, still fits.
constexpr Index kMostItems = std::numeric_limits<Index>::max() - 1;

template <class... Parts>
[[noreturn]] void refuse(const Parts&... parts) {
  std::ostringstream message;
  (message << ... << parts);
  throw std::invalid_argument(message.str());
}

}  // namespace

Index checked_count(std::size_t size) {
  if (size > kMostItems) refuse("a batch holds at most ", kMostItems, " items, not ", size, "; split it");
  return static_cast<Index>(size);
}

Index count_estimates(int dim, std::size_t mean_size, std::size_t cov_size) {
  if (dim < 1 || dim > kMaxDim) refuse("dim must be from 1 to ", kMaxDim, ", not ", dim);
  if (mean_size % dim != 0) refuse("mean has ", mean_size, " values, which is not a multiple of dim = ", dim);
  if (cov_size != mean_size * dim) {
    refuse("cov has ", cov_size, " values, but ", mean_size / dim, " estimates of dim = ", dim, " need ",
           mean_size * dim);
  }
  return checked_count(mean_size / dim);
}

void check_one_each(std::string_view name, std::size_t size, Index count) {
  if (std::cmp_not_equal(size, count))
    refuse(name, " has ", size, " entries, but there are ", count, " items");
}

void check_size(std::string_view name, std::size_t size, std::size_t needed) {
  if (size != needed) refuse(name, " has ", size, " values, but needs ", needed);
}

Index count_numbered(std::string_view name, std::span<const Index> numbers) {
  Index lowest = 0;
  Index highest = -1;
  for (const Index number : numbers) {
    lowest = std::min(lowest, number);
    highest = std::max(highest, number);
  }
  if (lowest < 0 || highest >= kMostItems) {
    refuse(name, " holds ", lowest < 0 ? lowest : highest, "; its numbers must be from 0 to ",
           kMostItems - 1);
  }
  return highest + 1;
}

std::size_t target_stride(std::string_view name, std::size_t size, std::size_t row_size, Index needed,
                          bool indexed) {
  const std::size_t wanted = row_size * needed;
  if (indexed && (size < wanted || size % row_size != 0)) {
    refuse(name, " has ", size, " values, but its index needs at least ", needed, " targets of ", row_size);
  }
  if (!indexed && size != row_size && size != wanted) {
    refuse(name, " has ", size, " values; give ", row_size, " for one target, or ", wanted, " for one each");
  }
  return size == row_size ? 0 : row_size;
}

void Sizes::check(const Cost& cost) const {
  if (cost.fits(dim)) return;
  if (dim > kernels::kMaxLaneDim)
    refuse("expressions stop at d = ", kernels::kMaxLaneDim, ", and these estimates have d = ", dim);
  refuse("the expression uses axis ", Recipe::of(cost).program->least_dim - 1,
         ", but these estimates have axes 0 to ", dim - 1);
}

Grouping Sizes::check(const Fusion& fusion, Grouping grouping, bool on_gpu) const {
  fusion.check();
  if (dim > fusion.max_dim()) refuse("optimal weights stop at d = ", fusion.max_dim(), "; use equal weights");
  check_one_each("group", grouping.group.size(), count);
  if (on_gpu && count > 0 && grouping.count < 1) refuse("a grouping in device memory needs its count");
  const Index needed = on_gpu ? 0 : count_numbered("group", grouping.group);
  if (grouping.count == 0) grouping.count = needed;
  if (grouping.count < needed) refuse("group holds ", needed - 1, ", but its count is ", grouping.count);
  if (count == 0 && grouping.count > 0) refuse("there are no estimates, so the count of groups must be 0");
  checked_count(grouping.count);
  return grouping;
}

}  // namespace fusegrad::engine
