/// Loops over arrays that NumPy and PyTorch run slowly.
#include <algorithm>
#include <limits>
#include <span>

#include "fusegrad/arrays.hpp"
#include "host/python/binding.hpp"

namespace fusegrad::python {
namespace {

/// Copies the numbers into `narrowed`, and returns their maximum + 1, or −1 if one is out of range.
std::int64_t narrow(const HostArray<std::int64_t>& numbers,
                    const nb::ndarray<Index, nb::c_contig, nb::device::cpu>& narrowed) {
  const std::span from(numbers.data(), std::min(numbers.size(), narrowed.size()));
  Index* const to = narrowed.data();
  if (from.empty()) return -1;
  auto bits = static_cast<std::uint64_t>(from[0]);
  std::uint64_t rises = 0;  // The top bit is set by a number that is less than the one before.
  to[0] = static_cast<Index>(from[0]);
  for (std::size_t k = 1; k < from.size(); ++k) {
    bits |= from[k];
    rises |= static_cast<std::uint64_t>(from[k]) - from[k - 1];
    to[k] = static_cast<Index>(from[k]);
  }
  if (bits >> std::numeric_limits<Index>::digits != 0) return -1;
  return (rises >> 63 == 0 ? from.back() : std::ranges::max(std::span(to, from.size()))) + 1;
}

/// Multiplies each row by its factor, or by `factors[group[row]]`. PyTorch is slow to broadcast over such
/// short rows.
template <class Real>
void scale_rows(const HostArray<Real>& rows,
                const nb::ndarray<const Real, nb::ndim<1>, nb::device::cpu>& factors,
                const std::optional<HostArray<Index>>& group,
                const nb::ndarray<Real, nb::c_contig, nb::device::cpu>& scaled) {
  const auto count = static_cast<Index>(rows.shape(0));
  const Index* const groups = group ? group->data() : nullptr;
  const auto scale = [count, groups, factor = factors.view(), from = rows.data(),
                      to = scaled.data()](auto width) {
    for (Index row = 0; row < count; ++row) {
      const Real own = factor(groups == nullptr ? row : groups[row]);
      const std::size_t first = static_cast<std::size_t>(row) * width;
      for (std::size_t k = 0; k < width; ++k) to[first + k] = own * from[first + k];
    }
  };
  switch (const std::size_t width = rows.size() / std::max<std::size_t>(rows.shape(0), 1)) {
    case 2: return scale(std::integral_constant<std::size_t, 2>());
    case 4: return scale(std::integral_constant<std::size_t, 4>());
    default: return scale(width);
  }
}

}  // namespace

void bind_array_loops(nb::module_& module) {
  // A conversion of `narrowed` or `scaled` would send the results into a copy.
  module.def("narrow", &narrow, "numbers"_a, "narrowed"_a.noconvert());
  module.def("scale_rows", &scale_rows<double>, "rows"_a, "factors"_a, "group"_a.none(),
             "scaled"_a.noconvert());
  module.def("scale_rows", &scale_rows<float>, "rows"_a, "factors"_a, "group"_a.none(),
             "scaled"_a.noconvert());
}

}  // namespace fusegrad::python
