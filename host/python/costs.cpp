/// Costs, rules and sensors: what says which job the engine does.
#include <stdexcept>

#include <nanobind/stl/map.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string_view.h>

#include "fusegrad/cost.hpp"
#include "fusegrad/rule.hpp"
#include "fusegrad/sensors.hpp"
#include "host/python/binding.hpp"

namespace fusegrad::python {
namespace {

template <class Info>
nb::typed<nb::dict, nb::str, nb::str> summaries(std::span<const Info> all) {
  nb::dict by_name;
  for (const Info& info : all) by_name[nb::cast(info.name)] = info.summary;
  return by_name;
}

}  // namespace

void bind_costs(nb::module_& module) {
  nb::class_<CostTimer>(module, "CostTimer", "The totals of the engine's calls on a `timed` cost.")
      .def(nb::init())
      .def_prop_ro("calls", [](const CostTimer& timer) { return timer.calls.load(); })
      .def_prop_ro("estimates", [](const CostTimer& timer) { return timer.estimates.load(); })
      .def_prop_ro("seconds", [](const CostTimer& timer) { return 1e-9 * timer.nanoseconds.load(); });

  nb::class_<Cost>(module, "Cost",
                   "A built-in cost or a compiled expression, perhaps wrapped. It is immutable.",
                   nb::is_weak_referenceable())
      .def(nb::init<std::string_view, const Parameters&>(), "name"_a, "params"_a = Parameters())
      .def_prop_ro("name", [](const Cost& cost) { return cost.info().name; })
      .def_prop_ro("of_group", [](const Cost& cost) { return cost.info().of_group; })
      .def_prop_ro("params", &Cost::parameters, "The cost's parameters, with their values.")
      .def("with_params", &Cost::with, "params"_a,
           "The same cost with other values. Nothing is compiled again.")
      .def("scaled", &scaled, "factor"_a, "Multiplies the cost and its gradients.")
      .def("clipped", &clipped, "limit"_a, "Shortens each estimate's gradient to at most this length.")
      .def("timed", &timed, "timer"_a, "Adds each call that evaluates it to the timer.")
      .def("is_wrapped", &Cost::is_wrapped)
      .def_prop_ro("source", &Cost::source, "What was compiled. It is empty for a built-in cost.")
      .def("_outermost_wrapper", &Cost::outermost_wrapper)
      .def("__deepcopy__", [](const Cost& cost, nb::handle /*memo*/) { return cost; })
      .def("unwrap", &Cost::unwrap, "Without its outermost wrapper.")
      .def("unwrap_all", &Cost::unwrap_all)
      .def("__eq__", &Cost::operator==, nb::is_operator())
      .def("__hash__", [](const Cost& cost) { return std::hash<std::string_view>()(cost.info().name); })
      .def("__repr__", [](const Cost& cost) { return "<Cost " + std::string(cost.info().name) + ">"; });

  const nb::exception<CompileError> registered(module, "CompileError", PyExc_ValueError);

  module.def("costs", [] { return summaries(costs()); }, "Each built-in cost's name and summary.");
  module.def("rules", [] { return summaries(rules()); }, "Each rule's name and summary.");

  nb::class_<Fusion>(module, "Fusion")
      .def_prop_ro("inverts_members", [](const Fusion& fusion) { return fusion.info().inverts_members; })
      .def_prop_ro("weighs_members", [](const Fusion& fusion) { return fusion.info().weighs_members; });

  nb::class_<Sensors>(module, "Sensors")
      .def_ro("axes", &Sensors::axes)
      .def("kept_dim", [](const Sensors& sensors, int dim) {
        if (sensors.fits(dim)) return sensors.kept_dim(dim);
        throw std::invalid_argument(
            "axes or angles names an axis that estimates of d = " + std::to_string(dim) + " lack");
      });
}

}  // namespace fusegrad::python
