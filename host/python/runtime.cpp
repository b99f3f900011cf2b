/// The runtime's calls on arrays of any library, on the host or on a GPU, and its variables.
#include "fusegrad/runtime.hpp"

#include <algorithm>
#include <limits>
#include <span>
#include <stdexcept>

#include <nanobind/stl/map.h>

#include "host/python/binding.hpp"

namespace fusegrad::python {
namespace {

using Array = nb::ndarray<nb::ro, nb::c_contig>;

template <class T>
constexpr nb::dlpack::dtype kDtype =
    nb::dtype<std::conditional_t<std::same_as<T, Status>, std::uint8_t, T>>();

/// One call's arrays by name, as spans. Those that are left out, or are None, are empty. Each can be taken
/// once, as DLPack has it.
class Arrays {
 public:
  Arrays(nb::dict arrays, bool on_gpu) : by_name_(std::move(arrays)), on_gpu_(on_gpu) {}

  template <class T>
  std::span<const T> input(const char* name) {
    return take<const T, Array>(name);
  }

  /// After the inputs.
  template <class T>
  std::span<T> output(const char* name) {
    const std::span<T> values = take<T, nb::ndarray<nb::c_contig>>(name);
    const auto* first = reinterpret_cast<const std::byte*>(values.data());
    for (std::size_t k = 0; !values.empty() && k + 1 < held_.size(); ++k) {
      const auto* other = static_cast<const std::byte*>(held_[k].data());
      if (std::less()(first, other + held_[k].nbytes()) && std::less()(other, first + values.size_bytes()))
        throw std::invalid_argument(std::string(name) + " shares its memory with another array of this call");
    }
    return values;
  }

  template <class Real>
  Estimates<Real> estimates(int dim) {
    return {dim, input<double>("mean"), input<Real>("cov")};
  }

  template <class Real>
  GradientSpans<Real> gradients() {
    return {output<Real>("out.cost"), output<Real>("out.grad_mean"), output<Real>("out.grad_cov"),
            output<Status>("out.status")};
  }

 private:
  template <class T, class View>
  std::span<T> take(const char* name) {
    if (!by_name_.contains(name) || by_name_[name].is_none()) return {};
    View view;
    if (!nb::try_cast(by_name_[name], view, false) || view.dtype() != kDtype<std::remove_const_t<T>> ||
        (view.device_type() != nb::device::cpu::value) != on_gpu_) {
      throw std::invalid_argument(std::string(name) +
                                  " is not contiguous, is read-only, or has the wrong type or device");
    }
    held_.emplace_back(view);
    return {static_cast<T*>(view.data()), view.size()};
  }

  nb::dict by_name_;
  bool on_gpu_;
  std::vector<Array> held_;
};

/// Everything about a call but its arrays.
struct Job {
  Runtime runtime;
  Routes routes;
  std::optional<Cost> cost;
  std::optional<Fusion> fusion;
  Sensors sensors;
  int dim;
  Index groups;
  bool float32;
  bool on_gpu;

  template <class Work>
  void run(const Work& work) const {
    const nb::gil_scoped_release released;
    const RouteScope scope(runtime.context(), routes);
    work();
  }

  /// Statuses on a GPU are not there yet.
  [[nodiscard]] bool may_have_faults(std::span<const Status> statuses) const {
    if (on_gpu) return true;
    std::uint8_t any = 0;
    for (const Status status : statuses) any |= static_cast<std::uint8_t>(status);
    return any != 0;
  }
};

template <class Real>
bool fuse(const Job& job, Arrays& arrays) {
  const auto estimates = arrays.estimates<Real>(job.dim);
  const Grouping grouping{arrays.input<Index>("group"), job.groups};
  const FusedSpans<Real> out{arrays.output<double>("out.mean"),          arrays.output<Real>("out.cov"),
                             arrays.output<Index>("out.count"),          arrays.output<Status>("out.status"),
                             arrays.output<Status>("out.member_status"), arrays.output<double>("out.weight")};
  job.run([&] { job.runtime.fuse_into(job.fusion.value(), estimates, grouping, out, job.sensors); });
  return job.may_have_faults(out.status) || job.may_have_faults(out.member_status);
}

template <class Real>
bool gradients(const Job& job, Arrays& arrays) {
  if (!job.cost) throw std::invalid_argument("this job has no cost");
  const auto estimates = arrays.estimates<Real>(job.dim);
  const Grouping grouping{arrays.input<Index>("group"), job.groups};
  const CostCall<Real> call{*job.cost,
                            {arrays.input<double>("target_mean"), arrays.input<Real>("target_cov")},
                            arrays.gradients<Real>(),
                            job.sensors};
  job.run([&] {
    job.fusion ? job.runtime.gradients_through_into(*job.fusion, estimates, grouping, call)
               : job.runtime.gradients_into(estimates, {call});
  });
  return job.may_have_faults(call.out.status);
}

template <class Real>
bool pull_back(const Job& job, Arrays& arrays) {
  const auto estimates = arrays.estimates<Real>(job.dim);
  const Grouping grouping{arrays.input<Index>("group"), job.groups};
  const FusedGradients<Real> given{arrays.input<Real>("grad_mean"), arrays.input<Real>("grad_cov")};
  const auto out = arrays.gradients<Real>();
  job.run(
      [&] { job.runtime.pull_back_into(job.fusion.value(), estimates, grouping, given, out, job.sensors); });
  return job.may_have_faults(out.status);
}

template <auto ForDouble, auto ForFloat>
bool in_precision(const Job& job, nb::dict by_name) {
  Arrays arrays(std::move(by_name), job.on_gpu);
  return job.float32 ? ForFloat(job, arrays) : ForDouble(job, arrays);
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

nb::object newest(const Runtime& runtime, const Routes& routes, nb::dict by_name) {
  Arrays arrays(std::move(by_name), false);
  const Keys keys{arrays.input<Index>("sender"), arrays.input<Index>("object"),
                  arrays.input<std::uint64_t>("counter"), arrays.input<std::uint64_t>("epoch")};
  return to_numpy(without_gil([&] {
    const RouteScope scope(runtime.context(), routes);
    return runtime.newest(keys);
  }));
}

template <class T>
void set_var(const Runtime& runtime, const std::string& name, const HostArray<T>& values) {
  runtime.set_var<T>(name, {values.data(), values.size()},
                     {values.shape_ptr(), values.shape_ptr() + values.ndim()});
}

template <class T, class Stored = T>
nb::object get_var(const Runtime& runtime, const std::string& name, const std::vector<std::size_t>& shape) {
  std::vector<T> values;
  {
    const nb::gil_scoped_release released;
    if constexpr (std::same_as<T, Stored>) {
      values = runtime.get_var<T>(name);
    } else {
      for (const Stored value : runtime.get_var<Stored>(name)) values.push_back(static_cast<T>(value));
    }
    if (runtime.get_var_meta(name).shape != shape)
      throw std::runtime_error("another thread replaced the variable '" + name + "' while it was read");
  }
  return to_numpy(std::move(values), shape);
}

nb::object get_any_var(const Runtime& runtime, const std::string& name, const VarMeta& meta) {
  switch (meta.precision) {
    case VarType::f64: return get_var<double>(runtime, name, meta.shape);
    case VarType::f32: return get_var<float>(runtime, name, meta.shape);
    case VarType::index: return get_var<Index>(runtime, name, meta.shape);
    default: return get_var<std::uint8_t, Status>(runtime, name, meta.shape);
  }
}

}  // namespace

void bind_runtime(nb::module_& module) {
  module.attr("MAX_DIM") = kMaxDim;
  module.def("narrow", &narrow);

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
      .def(
          "run",
          [](const Runtime& runtime, const std::optional<Cost>& cost, const std::optional<Fusion>& fusion,
             bool pulls_back, const Sensors& sensors,
             const Bindings& bindings) { runtime.run({cost, fusion, pulls_back, sensors}, bindings); },
          WithoutGil());

  nb::class_<Job>(module, "Job")
      .def(nb::init<Runtime, Routes, std::optional<Cost>, std::optional<Fusion>, Sensors, int, Index, bool,
                    bool>())
      .def("fuse", &in_precision<fuse<double>, fuse<float>>)
      .def("gradients", &in_precision<gradients<double>, gradients<float>>)
      .def("pull_back", &in_precision<pull_back<double>, pull_back<float>>);
}

}  // namespace fusegrad::python
