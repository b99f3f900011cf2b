#include "host/wire/json.hpp"

#include <algorithm>
#include <array>
#include <optional>
#include <utility>

#include "host/wire/digits.hpp"
#include "host/wire/json_writer.hpp"

namespace fusegrad::wire {
namespace {

// In the order of its enum.
constexpr std::array<std::string_view, 3> kCommands{"FZB", "UUI", "GetNodeInfo"};

constexpr Precision kExact = Precision::f64;

template <class Numbered>
JsonWriter open_numbered(std::string& out, std::string_view type, const Numbered& message) {
  JsonWriter object(out, type);
  object.text("object", message.object);
  object.integer("counter", message.counter);
  if (message.epoch != 0) object.integer("epoch", message.epoch);
  return object;
}

JsonWriter open_reply(std::string& out, std::string_view type, const Reply& reply) {
  JsonWriter object = open_numbered(out, type, reply);
  object.text("channel", reply.channel.name);
  object.text("mode", name_of(reply.channel.mode));
  return object;
}

void append(std::string& out, const InfoMessage& info) {
  JsonWriter object = open_numbered(out, "info", info);
  object.vector("mean", info.estimate.mean, kExact);
  object.matrix("cov", info.estimate.cov, info.estimate.mean.size(), kExact);
  object.close();
}

void append(std::string& out, const GradientMessage& reply) {
  const auto& [cost, grad_mean, grad_cov] = reply.gradient;
  JsonWriter object = open_reply(out, "gradient", reply);
  if (cost) object.number("cost", *cost, kExact);
  object.vector("gradient", grad_mean, kExact);
  if (!grad_cov.empty()) object.matrix("grad_cov", grad_cov, grad_mean.size(), kExact);
  object.close();
}

void append(std::string& out, const RejectedMessage& reply) {
  JsonWriter object = open_reply(out, "rejected", reply);
  object.text("reason", to_string(reply.reason));
  object.close();
}

void append(std::string& out, const ControlMessage& control) {
  JsonWriter object(out, "control");
  object.text("object", control.object);
  object.text("command", kCommands[static_cast<std::size_t>(control.command)]);
  object.close();
}

std::vector<double> copy(std::span<const double> values) { return {values.begin(), values.end()}; }

/// Makes one item a message. A value that cannot be read is noted and not thrown, which would be slow for a
/// payload of many bad items.
class ItemDecoder {
 public:
  ItemDecoder(const JsonObject& item, const Id& sender, const Id& receiver)
      : item_(item), sender_(sender), receiver_(receiver) {}

  std::optional<Message> decode() {
    const auto type = item_.text(Key::type);
    std::optional<Message> message;
    if (type == "info") {
      message = InfoMessage{sender_, receiver_, id(Key::object), estimate(), count(Key::counter), epoch()};
    } else if (type == "gradient") {
      message = GradientMessage{reply(), gradient()};
    } else if (type == "rejected") {
      message = RejectedMessage{reply(), reason()};
    } else if (type == "control") {
      message =
          ControlMessage{sender_, receiver_, id(Key::object), named<ControlCommand>(Key::command, kCommands)};
    }
    expect(message.has_value(), Key::type);
    if (unreadable_ || !item_.fault().empty()) message.reset();
    return message;
  }

  [[nodiscard]] std::string fault() const {
    if (!item_.fault().empty() || !unreadable_) return std::string(item_.fault());
    return std::string(name_of(*unreadable_)) + (item_.has(*unreadable_) ? " cannot be read" : " is missing");
  }

 private:
  void expect(bool sound, Key key) {
    if (!sound && !unreadable_) unreadable_ = key;
  }

  [[nodiscard]] std::string_view text(Key key) const { return item_.text(key).value_or(""); }

  Id id(Key key) {
    expect(!text(key).empty(), key);
    return Id(text(key));
  }

  std::uint64_t count(Key key) {
    const auto value = parse_count(text(key));
    expect(value.has_value(), key);
    return value.value_or(0);
  }

  std::uint64_t epoch() { return item_.has(Key::epoch) ? count(Key::epoch) : 0; }

  template <class Enum>
  Enum named(Key key, std::span<const std::string_view> names) {
    const auto found = std::ranges::find(names, text(key));
    expect(found != names.end(), key);
    return static_cast<Enum>(found != names.end() ? found - names.begin() : 0);
  }

  Status reason() {
    for (auto code = static_cast<int>(Status::malformed); code <= static_cast<int>(Status::superseded);
         ++code) {
      if (to_string(static_cast<Status>(code)) == text(Key::reason)) return static_cast<Status>(code);
    }
    expect(false, Key::reason);
    return Status::malformed;
  }

  Reply reply() {
    return {sender_,
            receiver_,
            id(Key::object),
            {id(Key::channel), named<Mode>(Key::mode, kModes)},
            count(Key::counter),
            epoch()};
  }

  [[nodiscard]] Estimate estimate() const {
    const auto mean = item_.vector(Key::mean);
    const auto cov = item_.matrix(Key::cov, mean.size());
    return cov.empty() ? Estimate{} : Estimate{copy(mean), copy(cov)};
  }

  Gradient gradient() {
    Gradient result(copy(item_.vector(Key::gradient)));
    result.cost = parse_number(text(Key::cost));
    result.grad_cov = copy(item_.matrix(Key::grad_cov, result.grad_mean.size()));
    expect(!result.grad_mean.empty(), Key::gradient);
    expect(result.cost || !item_.has(Key::cost), Key::cost);
    expect(!result.grad_cov.empty() || !item_.has(Key::grad_cov), Key::grad_cov);
    return result;
  }

  const JsonObject& item_;
  const Id& sender_;
  const Id& receiver_;
  std::optional<Key> unreadable_;
};

}  // namespace

std::string_view name_of(Mode mode) { return kModes[static_cast<std::size_t>(mode)]; }

std::string encode_json(std::span<const Message> messages) {
  std::string payload;
  if (messages.size() != 1) payload += '[';
  for (const Message& message : messages) {
    if (&message != messages.data()) payload += ',';
    std::visit([&](const auto& kind) { append(payload, kind); }, message);
  }
  if (messages.size() != 1) payload += ']';
  return payload;
}

Decoded decode_json(std::string_view payload, const Id& sender, const Id& receiver) {
  Decoded decoded;
  std::string fault = JsonReader().read(payload, [&](const JsonObject& item) {
    ItemDecoder decoder(item, sender, receiver);
    if (auto message = decoder.decode()) {
      decoded.messages.push_back(std::move(*message));
    } else if (decoded.unreadable++ == 0) {
      decoded.first_fault = decoder.fault();
    }
  });
  if (!fault.empty()) return {.messages = {}, .unreadable = 1, .first_fault = std::move(fault)};
  return decoded;
}

}  // namespace fusegrad::wire
