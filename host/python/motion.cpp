/// Motions, models, tables of poses, and replays.
#include "fusegrad/motion.hpp"

#include <nanobind/stl/map.h>
#include <nanobind/stl/set.h>
#include <nanobind/stl/string_view.h>

#include "fusegrad/poses.hpp"
#include "host/pipeline/job.hpp"
#include "host/python/binding.hpp"

namespace fusegrad::python {
namespace {

nb::tuple replay_of(const HostArray<double>& time, const HostArray<Index>& group,
                    const std::optional<HostArray<Index>>& sender, double every, double max_age) {
  const Keys keys =
      sender ? Keys{.sender = span_of(*sender), .object = span_of(group), .counter = {}} : Keys{};
  Replay moments = without_gil([&] { return replay(span_of(time), span_of(group), keys, every, max_age); });
  return nb::make_tuple(to_numpy(std::move(moments.message)), to_numpy(std::move(moments.moment)),
                        to_numpy(std::move(moments.time)), to_numpy(std::move(moments.group)));
}

}  // namespace

void bind_motion(nb::module_& module) {
  nb::class_<Motion>(module, "Motion")
      .def_ro("model", &Motion::model)
      .def_rw("parameters", &Motion::parameters);
  module.def("names_in", nb::overload_cast<std::string_view>(&host::names_in));
  module.def("words_in", &host::words_in);
  nb::class_<PoseTable>(module, "PoseTable")
      .def("__init__",
           [](PoseTable* self, int size, const HostArray<Index>& sender, const HostArray<double>& time,
              const HostArray<double>& pose, const HostArray<double>& cov) {
             new (self) PoseTable(size, span_of(sender), span_of(time), span_of(pose), span_of(cov));
           });
  module.def("replay", &replay_of);
}

}  // namespace fusegrad::python
