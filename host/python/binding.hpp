/// What the files of the module `fusegrad._core` share. The module only carries values across: the package
/// around it converts arrays, checks shapes and gives things their Python names.
#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <type_traits>
#include <utility>
#include <vector>

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "fusegrad/runtime.hpp"
#include "host/python/gil.hpp"

namespace fusegrad::python {

namespace nb = nanobind;
using namespace nb::literals;

/// For each call that computes, waits or takes a lock. The lock's holder may be waiting for the GIL.
using WithoutGil = nb::call_guard<ReleasedGil>;

auto without_gil(const auto& work) {
  const ReleasedGil released;
  return work();
}

/// Runs the engine's work, which may be long, without the GIL and on a call's own routes.
auto in_the_engine(const Runtime& runtime, const Routes& routes, const auto& work) {
  const EngineCall call;
  const RouteScope scope(runtime.context(), routes);
  return work();
}

/// An array on the host, converted if it has another type or layout.
template <class T>
using HostArray = nb::ndarray<const T, nb::c_contig, nb::device::cpu>;

template <class T>
std::span<const T> span_of(const HostArray<T>& values) {
  return {values.data(), values.size()};
}

/// An object that the stub declares as a NumPy array of T.
template <class T>
using Numpy = nb::typed<nb::object, nb::ndarray<nb::numpy, T>>;

/// Returns a NumPy array that takes over the values. A status is a uint8 there.
template <class T>
nb::object to_numpy(std::vector<T> values, const std::vector<std::size_t>& shape) {
  using Element = std::conditional_t<std::is_same_v<T, Status>, std::uint8_t, T>;
  auto held = std::make_unique<std::vector<T>>(std::move(values));
  held->reserve(1);  // Even an empty array needs an address.
  T* data = held->data();
  const nb::capsule owner(held.release(),
                          [](void* all) noexcept { delete static_cast<std::vector<T>*>(all); });
  return nb::ndarray<nb::numpy, Element>(data, shape.size(), shape.data(), owner).cast();
}

template <class T>
nb::object to_numpy(std::vector<T> values) {
  const std::size_t size = values.size();
  return to_numpy(std::move(values), {size});
}

/// Python's `dict(name=value, ...)`, with each field written `"name"_a = value`.
template <class... Fields>
nb::dict dict_of(Fields... fields) {
  return nb::borrow<nb::dict>(nb::handle(&PyDict_Type)(std::move(fields)...));
}

void bind_costs(nb::module_& module);
void bind_context(nb::module_& module);
void bind_plan(nb::module_& module);
void bind_array_loops(nb::module_& module);
void bind_small_cost(nb::module_& module);
void bind_fleets(nb::module_& module);
void bind_runtime(nb::module_& module);
void bind_keywords(nb::module_& module);
void bind_sources(nb::module_& module);
void bind_jobs(nb::module_& module);
void bind_tables(nb::module_& module);
void bind_tracker(nb::module_& module);
void bind_shares(nb::module_& module);
void bind_communicators(nb::module_& module);
void bind_node(nb::module_& module);
void bind_client(nb::module_& module);

}  // namespace fusegrad::python
