/// The runtime, and its variables.
#include "fusegrad/runtime.hpp"

#include <stdexcept>

#include <nanobind/stl/map.h>

#include "host/python/binding.hpp"

namespace fusegrad::python {
namespace {

Numpy<Index> newest(const Runtime& runtime, const Routes& routes, const HostArray<Index>& sender,
                    const HostArray<Index>& object, const HostArray<std::uint64_t>& counter,
                    const std::optional<HostArray<std::uint64_t>>& epoch) {
  Keys keys{span_of(sender), span_of(object), span_of(counter)};
  if (epoch) keys.epoch = span_of(*epoch);
  return to_numpy(in_the_engine(runtime, routes, [&] { return runtime.newest(keys); }));
}

template <class T>
void set_var(const Runtime& runtime, const std::string& name, const HostArray<T>& values) {
  runtime.set_var<T>(name, span_of(values), {values.shape_ptr(), values.shape_ptr() + values.ndim()});
}

template <class T>
nb::object get_var(const Runtime& runtime, const std::string& name, const std::vector<std::size_t>& shape) {
  auto [values, meta] =
      without_gil([&] { return std::pair{runtime.get_var<T>(name), runtime.get_var_meta(name)}; });
  if (meta.shape != shape)
    throw std::runtime_error("another thread replaced the variable '" + name + "' while it was read");
  return to_numpy(std::move(values), shape);
}

nb::typed<nb::object, nb::ndarray<nb::numpy>> get_any_var(const Runtime& runtime, const std::string& name,
                                                          const VarMeta& meta) {
  switch (meta.precision) {
    case VarType::f64: return get_var<double>(runtime, name, meta.shape);
    case VarType::f32: return get_var<float>(runtime, name, meta.shape);
    case VarType::index: return get_var<Index>(runtime, name, meta.shape);
    default: return get_var<Status>(runtime, name, meta.shape);
  }
}

void run(const Runtime& runtime, const Operation& operation, bool pulls_back, const Bindings& bindings) {
  if (operation.within || operation.poses || !operation.names.empty() || !operation.motion.model.empty() ||
      !operation.correct.models.empty())
    throw std::invalid_argument("run takes only the options of a cost, a rule and sensors; call apply");
  runtime.run({operation.cost, operation.fusion, pulls_back, operation.sensors}, bindings);
}

}  // namespace

void bind_runtime(nb::module_& module) {
  nb::class_<VarMeta>(module, "VarMeta")
      .def_ro("shape", &VarMeta::shape)
      .def_prop_ro("precision", [](const VarMeta& meta) { return static_cast<int>(meta.precision); })
      .def_ro("place", &VarMeta::place);

  nb::class_<Runtime>(module, "Runtime")
      .def(nb::init<Context>())
      .def("on",
           [](const Runtime& runtime, std::uintptr_t stream, int device) {
             return runtime.on(
                 {reinterpret_cast<void*>(stream), device});  // NOLINT(performance-no-int-to-ptr)
           })
      .def("newest", &newest)
      .def("set_var", &set_var<double>, WithoutGil())
      .def("set_var", &set_var<float>, WithoutGil())
      .def("set_var", &set_var<Index>, WithoutGil())
      .def("get_var", &get_any_var)
      .def("get_var_meta", &Runtime::get_var_meta, WithoutGil())
      .def("del_var", &Runtime::del_var, WithoutGil())
      .def("clear", &Runtime::clear, WithoutGil())
      .def("run", &run, nb::call_guard<EngineCall>())
      .def("apply", &Runtime::apply_to_vars, nb::call_guard<EngineCall>());
}

}  // namespace fusegrad::python
