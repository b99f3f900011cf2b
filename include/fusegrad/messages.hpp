/// What a loss node and its neighbours say to each other.
#pragma once

#include <compare>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <variant>
#include <vector>

#include "fusegrad/status.hpp"

namespace fusegrad {

/// Names a node, a neighbour or an object. Any text will do; a UUID is one kind.
using Id = std::string;

/// The object of a control message that is about no object.
inline constexpr std::string_view kNilUuid = "00000000-0000-0000-0000-000000000000";

/// With N shards, node `loss` runs as `loss.0`, `loss.1` and so on, and an object belongs to shard
/// crc32(object) mod N. With one, it keeps its name.
int shard_of(std::string_view object, int shards);
Id shard_id(const Id& node, int shard, int shards);

/// A Gaussian.
struct Estimate {
  std::vector<double> mean;   ///< [d]
  std::vector<double> cov{};  ///< [d, d], row by row. A target may leave it empty.

  bool operator==(const Estimate&) const = default;
};

enum class Mode : std::uint8_t { future, past, probe };

/// The name and mode under which a neighbour gets one cost's gradients.
struct Channel {
  std::string name;
  Mode mode = Mode::probe;

  auto operator<=>(const Channel&) const = default;
};

/// A neighbour's estimate of an object.
struct InfoMessage {
  Id sender;
  Id receiver;
  Id object;
  Estimate estimate;
  std::uint64_t counter = 0;     ///< The highest is the newest, unless a lower one has a later time.
  std::uint64_t epoch = 0;       ///< Compared before the counter. A sender raises it when it restarts.
  std::optional<double> time{};  ///< In seconds, on the sender's clock
  /// The pose of the sender's platform: (x, y, yaw) or (x, y, z, roll, pitch, yaw), or empty. Its covariance
  /// is optional.
  Estimate pose{};
  /// The axes' names, as in "x,y", if the sender states them. A channel rejects any but its own. Only JSON
  /// has them.
  std::string names{};

  bool operator==(const InfoMessage&) const = default;
};

/// A cost's derivatives at one estimate. The mean gradient alone converts to one.
struct Gradient {
  Gradient() = default;
  Gradient(std::vector<double> mean_gradient) : grad_mean(std::move(mean_gradient)) {}
  Gradient(double value, std::vector<double> mean_gradient, std::vector<double> cov_gradient)
      : cost(value), grad_mean(std::move(mean_gradient)), grad_cov(std::move(cov_gradient)) {}

  std::optional<double> cost;
  std::vector<double> grad_mean;  ///< [d]
  std::vector<double> grad_cov;   ///< [d, d], or empty

  bool operator==(const Gradient&) const = default;
};

/// What every answer to an info message says: which one it answers, and on which channel.
struct Reply {
  Id sender;
  Id receiver;
  Id object;
  Channel channel;
  std::uint64_t counter = 0;
  std::uint64_t epoch = 0;

  bool operator==(const Reply&) const = default;
};

struct GradientMessage : Reply {
  Gradient gradient;
  std::optional<double> grad_time{};  ///< On a channel that uses the messages' times
  std::uint32_t members =
      0;               ///< How many estimates its group used. 0 with no group, and from frames 1 and 2.
  bool stale = false;  ///< Set by a `NeighborClient`, if the estimate has since been replaced

  bool operator==(const GradientMessage&) const = default;
};

/// The answer to an estimate that was set aside.
struct RejectedMessage : Reply {
  Status reason = Status::malformed;

  bool operator==(const RejectedMessage&) const = default;
};

enum class ProcessingMode : std::uint8_t { info, gradient };

enum class ControlCommand : std::uint8_t {
  fzb,            ///< The node has entered gradient mode.
  uui,            ///< The node has entered info mode.
  get_node_info,  ///< A question for the node's host.
};

struct ControlMessage {
  Id sender;
  Id receiver;
  Id object;
  ControlCommand command = ControlCommand::get_node_info;

  bool operator==(const ControlMessage&) const = default;
};

using Message = std::variant<InfoMessage, GradientMessage, RejectedMessage, ControlMessage>;

}  // namespace fusegrad
