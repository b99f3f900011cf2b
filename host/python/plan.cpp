/// Operations, their ports and their plans, on arrays of any library. Nothing here knows an operation by
/// name.
#include "fusegrad/plan.hpp"

#include <algorithm>
#include <array>
#include <stdexcept>
#include <tuple>

#include <nanobind/stl/map.h>
#include <nanobind/stl/set.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>

#include "host/pipeline/job.hpp"
#include "host/python/held_arrays.hpp"

namespace fusegrad::python {
namespace {

// Each list is in the order of its enumeration: `VarType`, `PortRole` and `PortRows`.
constexpr std::array<std::string_view, 4> kDtypeNames{"float64", "float32", "int32", "uint8"};
constexpr std::array<std::string_view, 4> kRoleNames{"input", "setting", "output", "optional_output"};
constexpr std::array<std::string_view, 6> kRowsNames{"item", "group", "sender", "target", "pair", "none"};

std::string_view name_in(std::span<const std::string_view> names, auto value) {
  return names[static_cast<std::size_t>(value)];
}

/// Returns each port's name, with the fields of the package's `Port`.
nb::typed<nb::dict, nb::str, nb::object> ports(std::string_view operation) {
  nb::dict by_name;
  // In float32, a port's type shows whether it follows the precision.
  for (const PortInfo& port : ports_of(operation, Precision::f32)) {
    by_name[nb::cast(port.name)] = dict_of(
        "role"_a = name_in(kRoleNames, port.role),
        "dtype"_a = port.type == VarType::f32 ? "real" : name_in(kDtypeNames, port.type),
        "rank"_a = port.rank, "differentiable"_a = port.differentiable,
        "rows"_a = name_in(kRowsNames, port.rows),
        "gradient_rows"_a = name_in(kRowsNames, port.gradient_rows),
        "picked_by"_a = std::string(port.picked_by), "picked_rows"_a = name_in(kRowsNames, port.picked_rows),
        "is_covariance"_a = port.is_covariance);
  }
  return by_name;
}

/// An array's shape and dtype.
using Layout = std::tuple<std::vector<std::size_t>, std::string_view>;
using Layouts = std::map<std::string, Layout>;

Layouts shapes(const Plan& plan, const Layouts& inputs, const std::vector<std::string>& wrt, Index groups) {
  ArrayViews views;
  for (const auto& [name, layout] : inputs) {
    const auto& [shape, dtype] = layout;
    ArrayView& view = views[name];
    view.type = static_cast<VarType>(std::ranges::find(kDtypeNames, dtype) - kDtypeNames.begin());
    view.shape = shape;
    view.size = 1;
    for (const std::size_t extent : shape) view.size *= extent;
  }
  // Without a count, the plan would read the numbers in `group`, and these views have none.
  if (const auto group = views.find("group"); groups == 0 && group != views.end() && group->second.size > 0)
    throw std::invalid_argument("an operation on groups needs their count");
  Layouts results;
  for (auto& [name, meta] : plan.with_groups({groups}).shapes(views, wrt))
    results[name] = {std::move(meta.shape), name_in(kDtypeNames, meta.precision)};
  return results;
}

/// Returns whether some item may have been set aside.
bool run_into(const Plan& plan, const Runtime& runtime, const Routes& routes, const nb::dict& inputs,
              const nb::dict& results, Index groups, bool sorted, Index largest, bool on_gpu) {
  HeldArrays arrays(on_gpu);
  arrays.add<false>(inputs);
  arrays.add<true>(results);
  return in_the_engine(runtime, routes, [&] {
    plan.with_groups({groups, sorted, largest}).run_into(runtime, arrays.views);
    return arrays.may_have_faults();
  });
}

/// Returns flat arrays by name.
nb::dict resample(const Plan& plan, const Runtime& runtime, const Routes& routes, const nb::dict& inputs,
                  double every) {
  Results results = on_arrays(runtime, routes, inputs, [&](const ArrayViews& arrays) {
    return plan.resample(runtime, arrays, every);
  });
  nb::dict by_name;
  for (auto& [name, values] : results.by_name) {
    by_name[name.c_str()] = std::visit([](auto& all) { return to_numpy(std::move(all)); }, values);
  }
  return by_name;
}

nb::tuple replay_of(const HostArray<double>& time, const HostArray<Index>& group,
                    const std::optional<HostArray<Index>>& sender, double every, double max_age) {
  const Keys keys =
      sender ? Keys{.sender = span_of(*sender), .object = span_of(group), .counter = {}} : Keys{};
  Replay moments = without_gil([&] { return replay(span_of(time), span_of(group), keys, every, max_age); });
  return nb::make_tuple(to_numpy(std::move(moments.message)), to_numpy(std::move(moments.moment)),
                        to_numpy(std::move(moments.time)), to_numpy(std::move(moments.group)));
}

void bind_operation(nb::module_& module) {
  nb::class_<Motion>(module, "Motion")
      .def_ro("model", &Motion::model)
      .def_rw("parameters", &Motion::parameters);
  module.def("names_in", nb::overload_cast<std::string_view>(&host::names_in));
  module.def("words_in", &host::words_in);
  nb::class_<PoseTable>(module, "PoseTable")
      .def(
          "__init__",
          [](PoseTable* self, int size, const HostArray<Index>& sender, const HostArray<double>& time,
             const HostArray<double>& pose, const HostArray<double>& cov, std::optional<double> max_gap,
             const std::vector<std::string>& names) {
            const auto make = [&](const auto&... axes) {
              new (self)
                  PoseTable(axes..., span_of(sender), span_of(time), span_of(pose), span_of(cov), max_gap);
            };
            names.empty() ? make(size) : make(StateSpace(names), size);
          },
          nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg().none(), nb::arg());
  nb::class_<Correction>(module, "Correction")
      .def_rw("models", &Correction::models)
      .def_rw("parameters", &Correction::parameters);

  nb::class_<Operation>(module, "Operation")
      .def("__init__", [](Operation* self, std::string name) { new (self) Operation{std::move(name)}; })
      .def_rw("cost", &Operation::cost, nb::rv_policy::copy)
      .def_rw("fusion", &Operation::fusion, nb::rv_policy::copy)
      .def_rw("sensors", &Operation::sensors)
      .def_rw("names", &Operation::names)
      .def_rw("motion", &Operation::motion)
      .def_rw("correct", &Operation::correct)
      .def("set_poses",
           [](Operation& self, std::shared_ptr<PoseTable> poses) { self.poses = std::move(poses); })
      .def_prop_ro(
          "common_names",
          [](const Operation& self) {
            return std::vector(StateSpace(self.names, self.sensors, self.motion.measure).common());
          },
          "The names of the axes in the common frame.");
}

}  // namespace

void bind_plan(nb::module_& module) {
  module.attr("MAX_DIM") = kMaxDim;
  module.attr("MOST_EMPTY_BYTES") = kMostEmptyBytes;
  module.def("operations", &operations, "The name of each operation that `apply` takes.");
  module.def("ports", &ports);
  module.def("replay", &replay_of);
  bind_operation(module);
  nb::class_<Plan>(module, "Plan")
      .def(nb::init<Operation>())
      .def_prop_ro("operation", &Plan::operation, nb::rv_policy::copy)
      .def_prop_ro("result_names", &Plan::result_names)
      .def("shapes", &shapes)
      .def("run_into", &run_into)
      .def("resample", &resample);
}

}  // namespace fusegrad::python
