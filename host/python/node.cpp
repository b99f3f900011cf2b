#include <nanobind/stl/function.h>
#include <nanobind/stl/shared_ptr.h>

#include "fusegrad/loss_node.hpp"
#include "host/python/records.hpp"

namespace fusegrad::python {
namespace {

using Callback = std::function<nb::object(nb::tuple)>;

ChannelCost channel_cost(const std::optional<Cost>& cost, const std::optional<Callback>& function,
                         const std::optional<std::shared_ptr<TargetTable>>& targets, double weight,
                         const std::optional<Fusion>& through, double max_age, const Sensors& sensors) {
  ChannelCost made{.targets = targets.value_or(nullptr),
                   .weight = weight,
                   .through = through,
                   .max_age = from_seconds(max_age),
                   .sensors = sensors};
  if (cost) made.cost = *cost;
  if (function) {
    made.cost = [call = *function](const Estimate& estimate) {
      Gradient gradient;
      call_with_gil([&] { gradient = gradient_of(call(record_of(estimate))); });
      return gradient;
    };
  }
  return made;
}

void make_node(LossNode* self, Id id, nb::object link, const std::vector<Id>& neighbor_ids,
               const Runtime& runtime, bool float32, double period, int shard, int shards) {
  std::vector<Neighbor> neighbors;
  neighbors.reserve(neighbor_ids.size());
  for (const Id& neighbor : neighbor_ids) neighbors.push_back({neighbor});
  new (self) LossNode(std::move(id), communicator_of(std::move(link)), neighbors,
                      {.runtime = runtime,
                       .precision = float32 ? Precision::f32 : Precision::f64,
                       .period = from_seconds(period),
                       .shard = shard,
                       .shards = shards});
}

nb::dict stats_of(const LossNode& node) {
  const LossNodeStats stats = without_gil([&] { return node.stats(); });
  nb::dict counts;
  counts["info_messages"] = stats.info_messages;
  counts["answered"] = stats.answered;
  counts["superseded"] = stats.superseded;
  counts["unknown_sender"] = stats.unknown_sender;
  counts["over_limit"] = stats.over_limit;
  counts["misrouted"] = stats.misrouted;
  counts["kept"] = stats.kept;
  counts["remembered"] = stats.remembered;
  counts["unremembered"] = stats.unremembered;
  counts["gradients"] = stats.gradients;
  counts["rejections"] = stats.rejections;
  counts["batches"] = stats.batches;
  counts["failed_calls"] = stats.failed_calls;
  return counts;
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

  const nb::class_<ChannelCost> opaque(module, "ChannelCost");
  module.def("channel_cost", &channel_cost);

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
      .def("mode", [](const LossNode& node) { return static_cast<int>(node.mode()); })
      .def("stats", &stats_of);
}

}  // namespace fusegrad::python
