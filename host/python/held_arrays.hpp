#pragma once

#include <algorithm>
#include <array>
#include <span>
#include <stdexcept>

#include "fusegrad/operation.hpp"
#include "host/python/binding.hpp"

namespace fusegrad::python {

// In the order of `VarType`.
inline constexpr std::array kDtypes{nb::dtype<double>(), nb::dtype<float>(), nb::dtype<Index>(),
                                    nb::dtype<std::uint8_t>()};

/// One call's arrays, kept alive. Each can be taken once, as DLPack has it.
class HeldArrays {
 public:
  explicit HeldArrays(bool on_gpu) : on_gpu_(on_gpu) {}

  /// Results come after the inputs.
  template <bool IsResult>
  void add(const nb::dict& by_name) {
    for (const auto& [key, object] : by_name) {
      auto name = nb::cast<std::string>(key);
      const auto refuse = [&](const char* cause) {
        throw std::invalid_argument((IsResult ? "out." : "") + name + cause);
      };
      std::conditional_t<IsResult, nb::ndarray<nb::c_contig>, Array> array;
      const auto* dtype =
          nb::try_cast(object, array, false) ? std::ranges::find(kDtypes, array.dtype()) : kDtypes.end();
      if (dtype == kDtypes.end() || (array.device_type() != nb::device::cpu::value) != on_gpu_)
        refuse(" is not contiguous, is read-only, or has the wrong type or device");
      if (IsResult && overlaps(array.data(), array.nbytes()))
        refuse(" shares its memory with another array of this call");
      held_.emplace_back(array);
      ArrayView& view = views[name];
      view.data = array.data();
      view.size = array.size();
      view.type = static_cast<VarType>(dtype - kDtypes.begin());
      view.writable = IsResult;
      view.shape.emplace(array.shape_ptr(), array.shape_ptr() + array.ndim());
    }
  }

  /// Statuses on a GPU are not there yet.
  [[nodiscard]] bool may_have_faults() const {
    std::uint8_t any = on_gpu_ ? 1 : 0;
    for (const auto& [name, view] : views) {
      if (on_gpu_ || view.type != VarType::status) continue;
      for (const std::uint8_t status : std::span(static_cast<const std::uint8_t*>(view.data), view.size))
        any |= status;
    }
    return any != 0;
  }

  ArrayViews views;

 private:
  using Array = nb::ndarray<nb::ro, nb::c_contig>;

  [[nodiscard]] bool overlaps(const void* data, std::size_t bytes) const {
    const auto* first = static_cast<const std::byte*>(data);
    return bytes > 0 && std::ranges::any_of(held_, [&](const Array& array) {
             const auto* other = static_cast<const std::byte*>(array.data());
             return std::less()(first, other + array.nbytes()) && std::less()(other, first + bytes);
           });
  }

  bool on_gpu_;
  std::vector<Array> held_;
};

/// Gives `work` some arrays on the host, on the routes and without the GIL.
auto on_arrays(const Runtime& runtime, const Routes& routes, const nb::dict& inputs, const auto& work) {
  HeldArrays arrays(false);
  arrays.add<false>(inputs);
  return in_the_engine(runtime, routes, [&] { return work(arrays.views); });
}

}  // namespace fusegrad::python
