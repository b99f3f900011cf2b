/// Any operation, on arrays of any library, on the host or on a GPU. Nothing here knows one by name.
#include <algorithm>
#include <array>
#include <limits>
#include <span>
#include <stdexcept>
#include <tuple>

#include <nanobind/stl/map.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>

#include "fusegrad/runtime.hpp"
#include "host/python/held_arrays.hpp"

namespace fusegrad::python {
namespace {

// In the order of `VarType`.
constexpr std::array<std::string_view, 4> kDtypeNames{"float64", "float32", "int32", "uint8"};

std::string_view dtype_name(VarType type) { return kDtypeNames[static_cast<int>(type)]; }

/// An array's shape and dtype.
using Layout = std::tuple<std::vector<std::size_t>, std::string_view>;

/// Returns whether some item may have been set aside.
bool apply(const Runtime& runtime, const Routes& routes, const Operation& operation, const nb::dict& inputs,
           const nb::dict& results, bool on_gpu) {
  HeldArrays arrays(on_gpu);
  arrays.add<false>(inputs);
  arrays.add<true>(results);
  return in_the_engine([&] {
    const RouteScope scope(runtime.context(), routes);
    runtime.apply_into(operation, arrays.views);
    return arrays.may_have_faults();
  });
}

/// Each result is flat.
nb::dict resample(const Runtime& runtime, const Routes& routes, const Operation& track,
                  const nb::dict& inputs, double every) {
  HeldArrays arrays(false);
  arrays.add<false>(inputs);
  Results results = in_the_engine([&] {
    const RouteScope scope(runtime.context(), routes);
    return runtime.resample(track, arrays.views, every);
  });
  nb::dict by_name;
  for (auto& [name, values] : results.by_name) {
    by_name[name.c_str()] = std::visit([](auto& all) { return to_numpy(std::move(all)); }, values);
  }
  return by_name;
}

std::map<std::string, Layout> layouts_of_results(const Operation& operation,
                                                 const std::map<std::string, Layout>& inputs,
                                                 const std::vector<std::string>& wrt) {
  ArrayViews views;
  for (const auto& [name, layout] : inputs) {
    const auto& [shape, dtype] = layout;
    ArrayView& view = views[name];
    view.type = static_cast<VarType>(std::ranges::find(kDtypeNames, dtype) - kDtypeNames.begin());
    view.shape = shape;
    view.size = 1;
    for (const std::size_t extent : shape) view.size *= extent;
  }
  if (const auto group = views.find("group");
      operation.groups == 0 && group != views.end() && group->second.size > 0)
    throw std::invalid_argument("an operation on groups needs their count");
  std::map<std::string, Layout> layouts;
  for (auto& [name, meta] : results_of(operation, views, wrt))
    layouts[name] = {std::move(meta.shape), dtype_name(meta.precision)};
  return layouts;
}

/// Each port's name, dtype, rank, and whether it has a gradient.
nb::list ports(std::string_view operation, bool float32) {
  nb::list all;
  for (const PortInfo& port : ports_of(operation, float32 ? Precision::f32 : Precision::f64))
    all.append(nb::make_tuple(port.name, dtype_name(port.type), port.rank, port.differentiable));
  return all;
}

/// The numbers as `Index`, and max + 1, in one pass. The count is −1 if one of them is out of range.
nb::tuple narrow(const HostArray<std::int64_t>& numbers) {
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

/// Each row times its factor, or times `factors[group[row]]`. PyTorch is slow to broadcast over such short
/// rows.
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

void bind_operations(nb::module_& module) {
  module.attr("MAX_DIM") = kMaxDim;
  module.attr("MOST_EMPTY_BYTES") = kMostEmptyBytes;
  module.def("narrow", &narrow);
  module.def("scale_rows", &scale_rows<double>);
  module.def("scale_rows", &scale_rows<float>);
  module.def("operations", &operations, "The name of each operation that `apply` takes.");
  module.def("ports", &ports);
  module.def("outputs", [](std::string_view operation) {
    nb::list names;
    for (const PortInfo& port : ports_of(operation)) {
      if (port.role == PortRole::output) names.append(port.name);
    }
    return names;
  });
  module.def("apply", &apply);
  module.def("resample", &resample);
  nb::class_<Operation>(module, "Operation")
      .def("__init__",
           [](Operation* self, std::string name, std::optional<Cost> cost, std::optional<Fusion> fusion,
              Sensors sensors, Index groups, const std::optional<std::string>& within) {
             new (self) Operation{.name = std::move(name),
                                  .cost = std::move(cost),
                                  .fusion = fusion,
                                  .sensors = std::move(sensors),
                                  .groups = groups,
                                  .within = within ? std::optional(rule_named(*within)) : std::nullopt};
           })
      .def_rw("groups", &Operation::groups)
      .def_rw("sorted", &Operation::sorted)
      .def_rw("names", &Operation::names)
      .def_rw("motion", &Operation::motion)
      .def("set_poses",
           [](Operation& self, std::shared_ptr<PoseTable> poses) { self.poses = std::move(poses); })
      .def("set_correction",
           [](Operation& self, std::vector<std::string> models, std::vector<std::string> parameters) {
             self.correct = {std::move(models), std::move(parameters)};
           })
      .def("result_names", &result_names)
      .def("results", &layouts_of_results);
}

}  // namespace fusegrad::python
