#include "fusegrad/context.hpp"

#include <array>

#include <nanobind/stl/map.h>
#include <nanobind/stl/string_view.h>

#include "host/python/binding.hpp"

namespace fusegrad::python {
namespace {

void log_to_python(LogLevel level, std::string_view text) {
  constexpr std::array kMethods{"info", "warning", "error"};
  call_with_gil([&] {
    const nb::object logger = nb::module_::import_("logging").attr("getLogger")("fusegrad");
    logger.attr(kMethods.at(static_cast<std::size_t>(level)))("%s", text);
  });
}

/// A `RouteScope` that ends when it is told to, since Python does not say when it destroys an object.
struct Scope {
  Scope(const Context& context, const Routes& routes) : held(std::in_place, context, routes) {}

  std::optional<RouteScope> held;
};

}  // namespace

void bind_context(nb::module_& module) {
  nb::class_<Routes>(module, "Routes")
      .def(nb::init<std::string, std::string, std::string, int>())
      .def_ro("select", &Routes::select)
      .def_ro("fuse", &Routes::fuse)
      .def_ro("cost", &Routes::cost)
      .def_ro("threads", &Routes::threads);

  nb::class_<Context>(module, "Context")
      .def("__init__",
           [](Context* self, const Routes& routes, std::string instruction_set, int device,
              std::size_t chunk_bytes) {
             const RuntimeOptions options{.instruction_set = std::move(instruction_set),
                                          .device = device,
                                          .chunk_bytes = chunk_bytes,
                                          .routes = routes};
             // By way of a runtime, which says at once if a back end that was asked for cannot run.
             (new (self) Context(Runtime(options).context()))->set_log_sink(log_to_python);
           })
      .def("compile", [](const Context& context, std::string_view source,
                         const Parameters& parameters) { return context.compile(source, {parameters}); })
      .def("routes", &Context::routes)
      .def("add_alias", &Context::add_alias)
      .def("running_nodes", &Context::running_nodes, WithoutGil())
      .def("shutdown", &Context::shutdown, WithoutGil());

  nb::class_<Scope>(module, "RouteScope")
      .def(nb::init<const Context&, const Routes&>())
      .def("close", [](Scope& scope) { scope.held.reset(); });

  module.def("backends", [] {
    nb::list found;
    for (const BackendInfo& info : Runtime::backends())
      found.append(nb::make_tuple(info.name, info.available, info.detail));
    return found;
  });
}

}  // namespace fusegrad::python
