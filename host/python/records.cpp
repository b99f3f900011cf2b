#include "host/python/records.hpp"

#include <algorithm>
#include <cmath>
#include <stdexcept>

#include <nanobind/stl/function.h>

namespace fusegrad::python {
namespace {

/// The positions in `Message`.
enum class Kind : std::uint8_t { info, gradient, rejected, control };

template <class Enum>
Enum enum_of(nb::handle number) {
  return static_cast<Enum>(nb::cast<int>(number));
}

std::vector<double> numbers_of(nb::handle array) {
  const auto view = nb::cast<HostArray<double>>(array);
  return {view.data(), view.data() + view.size()};
}

nb::tuple rest_of(const InfoMessage& info) {
  return nb::make_tuple(info.counter, info.epoch, record_of(info.estimate), info.time, record_of(info.pose),
                        info.names);
}

nb::tuple rest_of(const GradientMessage& reply) {
  const auto& [cost, grad_mean, grad_cov] = reply.gradient;
  return nb::make_tuple(reply.counter, reply.epoch, record_of(reply.channel),
                        nb::make_tuple(cost, to_numpy(grad_mean), to_numpy(grad_cov)), reply.grad_time,
                        reply.members, reply.stale);
}

nb::tuple rest_of(const RejectedMessage& reply) {
  return nb::make_tuple(reply.counter, reply.epoch, record_of(reply.channel), static_cast<int>(reply.reason));
}

nb::tuple rest_of(const ControlMessage& control) { return nb::make_tuple(static_cast<int>(control.command)); }

Message message_of(nb::handle record) {
  const auto kind = enum_of<Kind>(record[0]);
  const auto id = [&](int position) { return nb::cast<Id>(record[position]); };
  if (kind == Kind::control) return ControlMessage{id(1), id(2), id(3), enum_of<ControlCommand>(record[4])};
  const auto counter = nb::cast<std::uint64_t>(record[4]);
  const auto epoch = nb::cast<std::uint64_t>(record[5]);
  const auto number = [&](int position) { return nb::cast<std::optional<double>>(record[position]); };
  if (kind == Kind::info)
    return InfoMessage{id(1),   id(2), id(3),     estimate_of(record[6]),
                       counter, epoch, number(7), estimate_of(record[8]),
                       id(9)};
  Reply reply{id(1), id(2), id(3), channel_of(record[6]), counter, epoch};
  if (kind == Kind::gradient)
    return GradientMessage{std::move(reply), gradient_of(record[7]), number(8),
                           nb::cast<std::uint32_t>(record[9])};
  return RejectedMessage{std::move(reply), enum_of<Status>(record[7])};
}

class LinkedCommunicator final : public Communicator {
 public:
  explicit LinkedCommunicator(nb::object link) : link_(std::move(link)) {}

  std::vector<Message> get_messages() override {
    std::vector<Message> messages;
    call_with_gil([&] { messages = messages_of(link_.attr("receive")()); });
    return messages;
  }

  void send_message(Message message) override { send_messages({std::move(message)}); }

  void send_messages(std::vector<Message> messages) override {
    call_with_gil([&] { link_.attr("send")(records_of(messages)); });
  }

  /// The link returns within a moment, which serves a stop as well as Ctrl-C.
  void wait(std::chrono::nanoseconds timeout, std::stop_token /*stop*/) override {
    call_with_gil([&] { link_.attr("wait")(std::chrono::duration<double>(timeout).count()); });
  }

  std::uint64_t recoveries(const Id& receiver) override {
    std::uint64_t count = 0;
    call_with_gil([&] { count = nb::cast<std::uint64_t>(link_.attr("recoveries")(receiver)); });
    return count;
  }

 private:
  nb::object link_;  // Only Python destroys a node or a client, so the GIL is held then.
};

}  // namespace

nb::tuple record_of(const Channel& channel) {
  return nb::make_tuple(channel.name, static_cast<int>(channel.mode));
}

Channel channel_of(nb::handle record) { return {nb::cast<std::string>(record[0]), enum_of<Mode>(record[1])}; }

nb::tuple record_of(const Estimate& estimate) {
  return nb::make_tuple(to_numpy(estimate.mean), to_numpy(estimate.cov));
}

Estimate estimate_of(nb::handle record) { return {numbers_of(record[0]), numbers_of(record[1])}; }

Gradient gradient_of(nb::handle record) {
  Gradient gradient(numbers_of(record[1]));
  gradient.cost = nb::cast<std::optional<double>>(record[0]);
  gradient.grad_cov = numbers_of(record[2]);
  return gradient;
}

nb::tuple record_of(const Message& message) {
  const auto fields = [&](const auto& any) {
    return nb::make_tuple(message.index(), any.sender, any.receiver, any.object) + rest_of(any);
  };
  return nb::borrow<nb::tuple>(std::visit(fields, message));
}

nb::list records_of(const std::vector<Message>& messages) {
  nb::list records;
  for (const Message& message : messages) records.append(record_of(message));
  return records;
}

std::vector<Message> messages_of(nb::handle records) {
  std::vector<Message> messages;
  for (const nb::handle record : records) messages.push_back(message_of(record));
  return messages;
}

std::shared_ptr<Communicator> communicator_of(nb::object link) {
  return std::make_shared<LinkedCommunicator>(std::move(link));
}

Clock clock_of(const std::optional<nb::callable>& seconds) {
  if (!seconds) return {};
  return [read = nb::cast<std::function<double()>>(*seconds)] {
    double now = 0;
    call_with_gil([&] { now = read(); });
    return std::chrono::steady_clock::time_point(from_seconds(now));
  };
}

std::chrono::nanoseconds from_seconds(double seconds) {
  constexpr double kCentury = 100 * 365.25 * 86'400;
  if (std::isnan(seconds)) throw std::invalid_argument("a time in seconds cannot be NaN");
  return std::chrono::nanoseconds(std::llround(1e9 * std::clamp(seconds, -kCentury, kCentury)));
}

}  // namespace fusegrad::python
