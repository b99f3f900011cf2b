/// Loops over arrays that NumPy and PyTorch run slowly.
#include <algorithm>
#include <limits>

#include "fusegrad/arrays.hpp"
#include "host/python/binding.hpp"

namespace fusegrad::python {
namespace {

/// Returns the numbers as `Index`, and their maximum + 1, in one pass. That count is −1 if a number is out of
/// range.
nb::typed<nb::tuple, Numpy<Index>, int> narrow(const HostArray<std::int64_t>& numbers) {
  std::vector<Index> narrowed(numbers.size());
  std::int64_t bits = 0;
  Index highest = -1;
  for (std::size_t k = 0; k < narrowed.size(); ++k) {
    bits |= numbers.data()[k];
    narrowed[k] = static_cast<Index>(numbers.data()[k]);
    highest = std::max(highest, narrowed[k]);
  }
  const bool fits = bits >> std::numeric_limits<Index>::digits == 0;
  return nb::make_tuple(to_numpy(std::move(narrowed)), fits ? std::int64_t{highest} + 1 : -1);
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
  module.def("narrow", &narrow);
  // A conversion of `scaled` would send the results into a copy.
  module.def("scale_rows", &scale_rows<double>, "rows"_a, "factors"_a, "group"_a.none(),
             "scaled"_a.noconvert());
  module.def("scale_rows", &scale_rows<float>, "rows"_a, "factors"_a, "group"_a.none(),
             "scaled"_a.noconvert());
}

}  // namespace fusegrad::python
