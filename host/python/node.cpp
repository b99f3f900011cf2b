#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/function.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/shared_ptr.h>

#include "fusegrad/gradient_checker.hpp"
#include "fusegrad/loss_node.hpp"
#include "host/options/setup.hpp"
#include "host/python/records.hpp"
#include "host/python/tables.hpp"

namespace fusegrad::python {
namespace {

using Callback = std::function<nb::object(nb::tuple)>;

CostFunction function_of(const Callback& call) {
  return [call](const Estimate& estimate) {
    Gradient gradient;
    call_with_gil([&] { gradient = gradient_of(call(record_of(estimate))); });
    return gradient;
  };
}

nb::tuple check_function(const Callback& function, nb::handle at,
                         const std::optional<std::function<double(nb::tuple)>>& value, double tolerance) {
  GradientCheckOptions options{.tolerance = tolerance};
  if (value) options.value = [&call = *value](const Estimate& estimate) { return call(record_of(estimate)); };
  const auto [ok, error, report] = check_gradient(function_of(function), estimate_of(at), options);
  return nb::make_tuple(ok, error, report);
}

/// The keywords are options. The other arguments are objects that stand in for some.
ChannelCost channel_cost(const nb::dict& keywords, const std::optional<Cost>& cost,
                         const std::optional<std::shared_ptr<TargetTable>>& targets,
                         const nb::dict& senders) {
  host::Options options = options_of("channel", keywords);
  if (cost) options.job.cost = *cost;
  options.steps.senders = calibrations_of(senders);
  const host::Setup setup(options);
  host::Job job = setup.live_job();
  job.targets = options.target.empty() ? targets.value_or(nullptr) : setup.live_targets(job);
  return static_cast<const ChannelCost&>(job);
}

void make_node(LossNode* self, Id id, nb::object link, const std::vector<Id>& neighbor_ids,
               const Runtime& runtime, bool float32, double period, int shard, int shards, bool switch_modes,
               const std::optional<nb::callable>& clock, const std::map<std::string, std::size_t>& limits,
               const std::filesystem::path& state_file) {
  const std::vector<Neighbor> neighbors(neighbor_ids.begin(), neighbor_ids.end());
  new (self) LossNode(std::move(id), communicator_of(std::move(link)), neighbors,
                      {.runtime = runtime,
                       .precision = float32 ? Precision::f32 : Precision::f64,
                       .period = from_seconds(period),
                       .clock = clock_of(clock),
                       .max_pairs = limits.at("max_pairs"),
                       .max_pairs_per_sender = limits.at("max_pairs_per_sender"),
                       .max_unknown_pairs = limits.at("max_unknown_pairs"),
                       .max_neighbors = limits.at("max_neighbors"),
                       .max_dim = static_cast<int>(std::min<std::size_t>(limits.at("max_dim"), kMaxDim)),
                       .shard = shard,
                       .shards = shards,
                       .switch_modes = switch_modes,
                       .state_file = state_file});
}

nb::dict stats_of(const LossNode& node) {
  const LossNodeStats stats = without_gil([&] { return node.stats(); });
  return dict_of("info_messages"_a = stats.info_messages, "answered"_a = stats.answered,
                 "superseded"_a = stats.superseded, "unknown_sender"_a = stats.unknown_sender,
                 "over_limit"_a = stats.over_limit, "misrouted"_a = stats.misrouted, "kept"_a = stats.kept,
                 "remembered"_a = stats.remembered, "unremembered"_a = stats.unremembered,
                 "tracks"_a = stats.tracks, "refused_tracks"_a = stats.refused_tracks,
                 "gradients"_a = stats.gradients, "rejections"_a = stats.rejections,
                 "batches"_a = stats.batches, "failed_calls"_a = stats.failed_calls);
}

}  // namespace

void bind_node(nb::module_& module) {
  nb::class_<std::stop_source>(module, "StopSource")
      .def(nb::init())
      .def("request_stop", [](std::stop_source& source) { source.request_stop(); });

  nb::class_<TargetTable>(module, "TargetTable")
      .def(nb::init())
      .def("set", [](TargetTable& table, const std::optional<Id>& sender, const Id& object,
                     nb::handle target) {
        sender ? table.set(*sender, object, estimate_of(target)) : table.set(object, estimate_of(target));
      });

  nb::class_<ChannelCost>(module, "ChannelCost")
      .def("with_function", [](ChannelCost changed, const Callback& function) {
        changed.cost = function_of(function);
        return changed;
      });
  module.def("channel_cost", &channel_cost);
  module.def("check_gradient", &check_function);

  nb::class_<LossNode>(module, "LossNode")
      .def("__init__", &make_node)
      .def("add_neighbor",
           [](LossNode& node, const Id& neighbor, nb::handle record, const ChannelCost& cost) {
             const Channel channel = channel_of(record);
             const ReleasedGil released;
             node.add_neighbor(neighbor, channel, cost);
           })
      .def("set_target",
           [](LossNode& node, nb::handle record, const std::shared_ptr<TargetTable>& targets) {
             const Channel channel = channel_of(record);
             const ReleasedGil released;
             node.set_target(channel, targets);
           })
      .def("step", &LossNode::step, WithoutGil())
      .def(
          "run", [](LossNode& node, const std::stop_source& stop) { node.run(stop.get_token()); },
          WithoutGil())
      .def("announce_mode", &LossNode::announce_mode, WithoutGil())
      .def("average_per_sender",
           [](const LossNode& node) {
             nb::list averages;
             for (const auto& [sender, count, estimate] :
                  without_gil([&] { return node.average_per_sender(); }))
               averages.append(nb::make_tuple(sender, count, record_of(estimate)));
             return averages;
           })
      .def("mode", [](const LossNode& node) { return static_cast<int>(node.mode()); })
      .def("stats", &stats_of);
}

}  // namespace fusegrad::python
