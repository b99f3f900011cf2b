#include <nanobind/stl/function.h>

#include "fusegrad/neighbor_client.hpp"
#include "host/python/records.hpp"

namespace fusegrad::python {
namespace {

using Callback = std::function<void(nb::tuple)>;

void set_backward(NeighborClient& client, const Id& object, const Callback& call) {
  client.set_backward(object, [call](const GradientMessage& reply) {
    call_with_gil([&] { call(record_of(Message(reply))); });
  });
}

nb::list flattened(const GradientsByChannel& gradients) {
  nb::list records;
  for (const auto& [channel, replies] : gradients) {
    for (const GradientMessage& reply : replies) records.append(record_of(Message(reply)));
  }
  return records;
}

void make_client(NeighborClient* self, Id id, nb::object link, Id node, int shards,
                 std::optional<std::uint64_t> epoch, std::vector<Id> downstream, double resend_after,
                 int max_resends, std::size_t max_gradients, std::size_t max_held,
                 std::size_t max_other_messages, const std::optional<nb::callable>& clock, bool drops_stale) {
  new (self) NeighborClient(std::move(id), communicator_of(std::move(link)),
                            {.node = std::move(node),
                             .shards = shards,
                             .epoch = epoch,
                             .downstream = std::move(downstream),
                             .resend_after = from_seconds(resend_after),
                             .max_resends = max_resends,
                             .max_gradients = max_gradients,
                             .max_held = max_held,
                             .max_other_messages = max_other_messages,
                             .clock = clock ? clock_of(clock) : NeighborClientOptions().clock,
                             .stale = drops_stale ? Stale::drop : Stale::deliver});
}

void set_many(NeighborClient& client, const nb::dict& given, bool publish, std::optional<double> time,
              nb::handle pose) {
  const Stamp stamp{time, estimate_of(pose)};
  std::vector<std::pair<Id, Estimate>> estimates;
  for (const auto [object, estimate] : given)
    estimates.emplace_back(nb::cast<Id>(object), estimate_of(estimate));
  const ReleasedGil released;
  std::optional<NeighborClient::SuppressNotifications> silence;
  if (!publish) silence.emplace(client);
  client.set_many_at(stamp, std::move(estimates));
}

nb::tuple get(const NeighborClient& client, const Id& object) {
  const Variable variable = without_gil([&] { return client.get(object); });
  nb::dict rejections;
  for (const auto& [channel, reason] : variable.rejections)
    rejections[record_of(channel)] = static_cast<int>(reason);
  return nb::make_tuple(record_of(variable.estimate), variable.counter, variable.pending,
                        variable.waiting_for_data, flattened(variable.gradients), rejections);
}

}  // namespace

void bind_client(nb::module_& module) {
  nb::class_<NeighborClient>(module, "NeighborClient")
      .def("__init__", &make_client)
      .def(
          "add", [](NeighborClient& client, const Id& object) { client.add(object); }, WithoutGil())
      .def("remove", &NeighborClient::remove, WithoutGil())
      .def("set_backward", &set_backward, WithoutGil())
      .def("set_many", &set_many)
      .def("mark_waiting_for_data", &NeighborClient::mark_waiting_for_data, WithoutGil())
      .def("get", &get)
      .def("take_gradients",
           [](NeighborClient& client, const Id& object) {
             return flattened(without_gil([&] { return client.take_gradients(object); }));
           })
      .def("stale_replies", &NeighborClient::stale_replies, WithoutGil())
      .def("poll", &NeighborClient::poll, WithoutGil())
      .def(
          "wait",
          [](NeighborClient& client, const std::optional<Id>& object, double seconds) {
            return object ? client.wait(*object, from_seconds(seconds))
                          : client.wait_all(from_seconds(seconds));
          },
          WithoutGil())
      .def(
          "node_mode",
          [](const NeighborClient& client) {
            const std::optional<ProcessingMode> mode = client.node_mode();
            return mode ? std::optional(static_cast<int>(*mode)) : std::nullopt;
          },
          WithoutGil())
      .def("take_other_messages", [](NeighborClient& client) {
        return records_of(without_gil([&] { return client.take_other_messages(); }));
      });
}

}  // namespace fusegrad::python
