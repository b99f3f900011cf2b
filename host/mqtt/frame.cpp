#include "host/mqtt/frame.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <cstring>
#include <stdexcept>
#include <type_traits>
#include <utility>

#include "host/node/envelope.hpp"

namespace fusegrad::wire {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr std::string_view kMagic = "FGF";
constexpr std::size_t kMostMessages = 200'000;  // The shortest takes 40 times its bytes once it is read.

/// The last reason that each version has a code for.
Status last_reason(int version) {
  return std::array{Status::superseded, Status::expired, Status::over_limit}[std::clamp(version, 1, 3) - 1];
}

/// An older version gets the nearest reason that it has.
Status reason_in(int version, Status reason) {
  if (reason <= last_reason(version)) return reason;
  if (reason > Status::expired) return Status::too_few;
  return reason == Status::expired ? Status::superseded : Status::malformed;
}

/// The layout of each kind of message, for counting, writing and reading alike.
template <class Any, class Visit>
void each_field(Any& message, Visit& visit) {
  using Kind = std::remove_const_t<Any>;
  if constexpr (std::is_same_v<Kind, ControlMessage>) {
    visit(message.object, message.command);
  } else if constexpr (std::is_same_v<Kind, InfoMessage>) {
    visit(message.object, message.counter, message.epoch, message.estimate.mean, message.estimate.cov);
    if (visit.version >= 2) visit(message.time, message.pose.mean, message.pose.cov);
  } else {
    visit(message.object, message.counter, message.epoch, message.channel.name, message.channel.mode);
    if constexpr (std::is_same_v<Kind, RejectedMessage>) {
      visit(message.reason);
    } else {
      visit(message.gradient.cost, message.gradient.grad_mean, message.gradient.grad_cov);
      if (visit.version >= 2) visit(message.grad_time);
      if (visit.version >= 3) visit(message.members);
    }
  }
}

/// Hands each field's bytes to `put(start, size)`.
template <class Put>
struct Writer {
  Put put;
  int version;

  void operator()(const auto&... fields) { (write(fields), ...); }

  template <class Field>
  void write(const Field& field) {
    if constexpr (std::is_same_v<Field, std::optional<double>>) {
      write(field ? std::span(&*field, 1) : std::span<const double>());
    } else if constexpr (std::is_same_v<Field, Status>) {
      write(static_cast<std::uint8_t>(reason_in(version, field)));
    } else if constexpr (std::is_scalar_v<Field>) {
      put(&field, sizeof field);
    } else {
      write(static_cast<std::uint32_t>(field.size()));
      put(field.data(), std::span(field).size_bytes());
    }
  }
};

template <class Put>
void write_message(const Message& message, int version, Put put) {
  Writer<Put> writer{put, version};
  writer(static_cast<std::uint8_t>(message.index()));
  std::visit([&](const auto& any) { each_field(any, writer); }, message);
}

struct Fault {
  const char* cause;
};

struct Reader {
  std::string_view rest;
  int version = 0;

  void operator()(auto&... fields) { (read(fields), ...); }

  const char* take(std::size_t size) {
    if (size > rest.size()) throw Fault{"the frame ends inside a message"};
    return std::exchange(rest, rest.substr(size)).data();
  }

  template <class Field>
  Field scalar() {
    Field value{};
    std::memcpy(&value, take(sizeof value), sizeof value);
    return value;
  }

  template <class Enum>
  Enum up_to(Enum last) {
    const auto value = scalar<Enum>();
    if (value > last) throw Fault{"the frame has an unknown code"};
    return value;
  }

  void read(std::uint64_t& field) { field = scalar<std::uint64_t>(); }
  void read(std::uint32_t& field) { field = scalar<std::uint32_t>(); }
  void read(Mode& field) { field = up_to(Mode::probe); }
  void read(Status& field) { field = up_to(last_reason(version)); }
  void read(ControlCommand& field) { field = up_to(ControlCommand::get_node_info); }
  void read(std::optional<double>& field) {
    field = up_to<std::uint32_t>(1) == 1 ? std::optional(scalar<double>()) : std::nullopt;
  }

  template <class Sequence>
  void read(Sequence& field) {
    const std::size_t count = scalar<std::uint32_t>();
    const char* start = take(count * sizeof field[0]);  // First, so that a false count allocates nothing.
    field.resize(count);
    if (count > 0) std::memcpy(field.data(), start, count * sizeof field[0]);
  }

  template <class Kind>
  void message(Message& into, const Id& sender, const Id& receiver) {
    auto& any = host::as_kind<Kind>(into);
    any.sender = sender;
    any.receiver = receiver;
    each_field(any, *this);
  }
};

}  // namespace

bool is_frame(std::string_view payload) { return payload.starts_with(kMagic); }

std::string frame_start(int version) { return std::string(kMagic) + static_cast<char>(version); }

void append_to_frame(std::string& frame, const Message& message, int version) {
  if (const auto* info = std::get_if<InfoMessage>(&message); info != nullptr && !info->names.empty())
    throw std::invalid_argument("a frame cannot carry the axes' names");
  std::size_t end = frame.size();
  std::size_t total = end;
  write_message(message, version, [&total](const void* /*start*/, std::size_t size) { total += size; });
  frame.resize(total);
  write_message(message, version, [&, bytes = frame.data()](const void* start, std::size_t size) {
    if (size > 0) std::memcpy(bytes + std::exchange(end, end + size), start, size);
  });
}

Decoded decode_frame(std::string_view payload, const Id& sender, const Id& receiver, MessageBatch* infos) {
  using Read = void (Reader::*)(Message&, const Id&, const Id&);
  constexpr Read kKinds[] = {&Reader::message<InfoMessage>, &Reader::message<GradientMessage>,
                             &Reader::message<RejectedMessage>, &Reader::message<ControlMessage>};
  Decoded decoded;
  Message message;
  try {
    if (!is_frame(payload)) throw Fault{"this is not a frame"};
    Reader reader{payload.substr(kMagic.size())};
    reader.version = reader.scalar<std::uint8_t>();
    if (reader.version < 1 || reader.version > kLatestFrameVersion)
      throw Fault{"the frame is not of version 1, 2 or 3"};
    decoded.version = reader.version;
    for (std::size_t whole = 0; !reader.rest.empty(); ++whole) {
      if (whole == kMostMessages) throw Fault{"a frame has at most 200,000 messages"};
      (reader.*kKinds[reader.up_to<std::uint8_t>(3)])(message, sender, receiver);
      if (const auto* info = std::get_if<InfoMessage>(&message); info != nullptr && infos != nullptr) {
        infos->add(InfoView::of(*info));
        continue;
      }
      if (whole == 0)  // A frame's records tend to be alike.
        decoded.messages.reserve(
            std::min(payload.size() / (payload.size() - reader.rest.size()) + 1, kMostMessages));
      decoded.messages.push_back(std::exchange(message, {}));
    }
  } catch (const Fault& fault) {
    decoded.unreadable = 1;
    decoded.first_fault = fault.cause;
  }
  return decoded;
}

}  // namespace fusegrad::wire
