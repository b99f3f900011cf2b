#include "host/wire/json.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <optional>
#include <utility>

#include "host/node/envelope.hpp"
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
  if (info.time) object.number("time", *info.time, kExact);
  if (!info.pose.mean.empty()) object.vector("pose", info.pose.mean, kExact);
  if (!info.pose.cov.empty()) object.matrix("pose_cov", info.pose.cov, info.pose.mean.size(), kExact);
  if (!info.names.empty()) object.text("names", info.names);
  object.close();
}

void append(std::string& out, const GradientMessage& reply) {
  const auto& [cost, grad_mean, grad_cov] = reply.gradient;
  JsonWriter object = open_reply(out, "gradient", reply);
  if (cost) object.number("cost", *cost, kExact);
  object.vector("gradient", grad_mean, kExact);
  if (!grad_cov.empty()) object.matrix("grad_cov", grad_cov, grad_mean.size(), kExact);
  if (reply.grad_time) object.number("grad_time", *reply.grad_time, kExact);
  if (reply.members > 0) object.integer("members", reply.members);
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

  /// An info message uses the memory that `message` has. Returns whether the item is one of any kind.
  bool decode(Message& message) {
    const auto type = item_.text(Key::type);
    if (type == "info") {
      read_info(host::as_kind<InfoMessage>(message));
    } else if (type == "gradient") {
      message = GradientMessage{reply(), gradient(), number(Key::grad_time),
                                static_cast<std::uint32_t>(parse_count(text(Key::members)).value_or(0))};
    } else if (type == "rejected") {
      message = RejectedMessage{reply(), reason()};
    } else if (type == "control") {
      message = ControlMessage{sender_, receiver_, Id(id(Key::object)),
                               named<ControlCommand>(Key::command, kCommands)};
    } else {
      expect(false, Key::type);
    }
    return !unreadable_ && item_.fault().empty();
  }

  [[nodiscard]] std::string fault() const {
    if (!item_.fault().empty() || !unreadable_) return std::string(item_.fault());
    return std::string(name_of(*unreadable_)) + (item_.has(*unreadable_) ? " cannot be read" : " is missing");
  }

 private:
  void expect(bool valid, Key key) {
    if (!valid && !unreadable_) unreadable_ = key;
  }

  [[nodiscard]] std::string_view text(Key key) const { return item_.text(key).value_or(""); }

  std::string_view id(Key key) {
    expect(!text(key).empty(), key);
    return text(key);
  }

  [[nodiscard]] std::optional<double> number(Key key) const {
    const auto value = parse_number(text(key));
    return value && !std::isnan(*value) ? value : std::nullopt;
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
    for (auto code = static_cast<int>(Status::malformed); code <= static_cast<int>(Status::over_limit);
         ++code) {
      if (to_string(static_cast<Status>(code)) == text(Key::reason)) return static_cast<Status>(code);
    }
    expect(false, Key::reason);
    return Status::malformed;
  }

  Reply reply() {
    return {sender_,
            receiver_,
            Id(id(Key::object)),
            {Id(id(Key::channel)), named<Mode>(Key::mode, kModes)},
            count(Key::counter),
            epoch()};
  }

  /// A time that cannot be read matters only to a channel that uses it. Such a pose becomes NaN, and such
  /// names become "?", which no channel takes.
  void read_info(InfoMessage& info) {
    InfoView view{sender_, id(Key::object), count(Key::counter), epoch(), item_.vector(Key::mean)};
    view.cov = item_.matrix(Key::cov, view.mean.size());
    if (view.cov.empty()) view.mean = {};
    view.time = number(Key::time);
    view.names = item_.has(Key::names) && text(Key::names).empty() ? "?" : text(Key::names);
    view.pose = item_.vector(Key::pose);
    view.pose_cov = item_.matrix(Key::pose_cov, view.pose.size());
    static constexpr std::array<double, 1> kNoPose{NAN};
    if (item_.has(Key::pose) && (view.pose.empty() || view.pose_cov.empty() == item_.has(Key::pose_cov))) {
      view.pose = kNoPose;
      view.pose_cov = {};
    }
    view.copy_to(info);
    info.receiver = receiver_;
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

void append_json(std::string& out, const Message& message) {
  std::visit([&](const auto& any) { append(out, any); }, message);
}

Decoded decode_json(std::string_view payload, const Id& sender, const Id& receiver, MessageBatch* infos) {
  constexpr std::size_t kLongestWithKeptBuffers = std::size_t{1} << 18;
  thread_local JsonReader kept_reader;
  thread_local Message message;
  std::optional<JsonReader> own_reader;
  JsonReader& reader = payload.size() > kLongestWithKeptBuffers ? own_reader.emplace() : kept_reader;
  const std::size_t infos_before = infos != nullptr ? infos->size() : 0;
  Decoded decoded;
  std::string fault = reader.read(payload, [&](const JsonObject& item) {
    ItemDecoder decoder(item, sender, receiver);
    if (!decoder.decode(message)) {
      if (decoded.unreadable++ == 0) decoded.first_fault = decoder.fault();
      return;
    }
    if (const auto* info = std::get_if<InfoMessage>(&message); info != nullptr && infos != nullptr) {
      infos->add(InfoView::of(*info));
    } else {
      decoded.messages.push_back(std::move(message));
    }
  });
  if (fault.empty()) return decoded;
  if (infos != nullptr) infos->truncate(infos_before);
  return {.messages = {}, .unreadable = 1, .first_fault = std::move(fault)};
}

}  // namespace fusegrad::wire
