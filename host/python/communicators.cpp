/// The library's own communicators, for use from Python.
#include <mutex>

#include <nanobind/stl/pair.h>
#include <nanobind/stl/shared_ptr.h>

#include "fusegrad/mqtt.hpp"
#include "host/python/records.hpp"

namespace fusegrad::python {
namespace {

/// Holds what the network's thread logs until Python takes it. That thread must never wait for the GIL, whose
/// holder may be waiting for it to end.
class HeldLog {
 public:
  using Lines = std::vector<std::pair<int, std::string>>;

  void add(LogLevel level, std::string_view text) {
    constexpr std::size_t kMostLines = 1000;
    const std::scoped_lock lock(mutex_);
    if (lines_.size() < kMostLines) lines_.emplace_back(static_cast<int>(level), text);
  }

  Lines take() {
    const std::scoped_lock lock(mutex_);
    return std::exchange(lines_, {});
  }

 private:
  std::mutex mutex_;
  Lines lines_;
};

std::shared_ptr<Communicator> connect_mqtt(const Id& id, const nb::dict& given,
                                           const std::shared_ptr<HeldLog>& log) {
  const auto text = [&](const char* name) { return nb::cast<std::string>(given[name]); };
  MqttOptions options{.broker = text("broker"),
                      .user = text("user"),
                      .password = text("password"),
                      .ca_file = text("ca_file"),
                      .cert_file = text("cert_file"),
                      .key_file = text("key_file"),
                      .format = text("format") == "json" ? WireFormat::json : WireFormat::frames,
                      .log = [log](LogLevel level, std::string_view line) { log->add(level, line); },
                      .max_payload = nb::cast<std::size_t>(given["max_payload"]),
                      .allow_cleartext_password = nb::cast<bool>(given["allow_cleartext_password"])};
  // Only Python destroys it, and the broker then gets a few seconds in which other threads must go on.
  const auto destroy = [](const MqttCommunicator* communicator) {
    const ReleasedGil released;
    delete communicator;
  };
  return {without_gil([&] { return new MqttCommunicator(id, std::move(options)); }), destroy};
}

nb::dict mqtt_stats(const Communicator& communicator) {
  const MqttStats stats = dynamic_cast<const MqttCommunicator&>(communicator).stats();
  return dict_of("connected"_a = stats.connected, "connections"_a = stats.connections,
                 "unreadable"_a = stats.unreadable, "dropped"_a = stats.dropped, "unsent"_a = stats.unsent,
                 "refused"_a = stats.refused);
}

}  // namespace

void bind_communicators(nb::module_& module) {
  nb::class_<Communicator>(module, "Communicator")
      .def("receive",
           [](Communicator& communicator) {
             return records_of(without_gil([&] { return communicator.get_messages(); }));
           })
      .def("send",
           [](Communicator& communicator, nb::handle records) {
             std::vector<Message> messages = messages_of(records);
             const ReleasedGil released;
             communicator.send_messages(std::move(messages));
           })
      .def(
          "wait",
          [](Communicator& communicator, double seconds) { communicator.wait(from_seconds(seconds), {}); },
          WithoutGil())
      .def("recoveries", &Communicator::recoveries, WithoutGil());

  nb::class_<InProcessNetwork>(module, "InProcessNetwork")
      .def(nb::init())
      .def("connect", &InProcessNetwork::connect);

  nb::class_<HeldLog>(module, "HeldLog").def(nb::init()).def("take", &HeldLog::take);
  module.def("connect_mqtt", &connect_mqtt);
  module.def("mqtt_stats", &mqtt_stats);
}

}  // namespace fusegrad::python
