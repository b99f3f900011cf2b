#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "fusegrad/communicator.hpp"
#include "fusegrad/cost.hpp"
#include "fusegrad/messages.hpp"
#include "fusegrad/runtime.hpp"
#include "fusegrad/target_table.hpp"

namespace fusegrad {

/// A cost of your own. It gets the estimate unscreened, or with `through` the fused one, and returns a
/// `Gradient` or just the mean gradient. It runs on the thread that steps the node.
using CostFunction = std::function<Gradient(const Estimate&)>;

/// What is wrong with one sender, and where its sensor is. docs/frames.md has the steps. What is empty
/// changes nothing.
struct SenderCalibration {
  std::vector<double> bias{};  ///< These two have a number for each axis that is kept.
  std::vector<double> scale{};
  double delay = 0;
  std::vector<double> mount{};  ///< A pose
  std::string correct{};        ///< A model, in place of the channel's
  Parameters parameters{};      ///< The values of that model's parameters
  std::vector<double> lever{};  ///< The sensor's pose on the object that it reports
  double drift = 0;             ///< The share of its scaled variance that persists, from 0 to 1
  double drift_time = 0;        ///< The seconds in which that part's correlation falls to 1/e
};

/// How a channel brings messages into the common frame, and to one time.
struct ChannelSteps {
  /// The names of the messages' axes. Without them, a message that has a pose or names is rejected.
  std::vector<std::string> names{};
  std::map<Id, SenderCalibration> senders{};
  std::string correct{};    ///< The model of each sender that has none of its own
  Parameters parameters{};  ///< The values of that model's parameters, and of the motion's
  /// For messages that bring no pose. Its sender k is `pose_senders[k]`.
  std::shared_ptr<const PoseTable> poses{};
  std::vector<Id> pose_senders{};
  /// With `through`, members are predicted to their group's latest time. Its `max_age` is in message time.
  Motion motion{};
  std::vector<double> process_noise{};
  /// Whether the angles of the messages and their poses are in degrees. So are the replies' then. Those of
  /// `senders`, `poses` and the targets are always in radians.
  bool degrees = false;
  double ticks_in_a_second = 1;  ///< The unit of the messages' times. Replies are in seconds.
};

/// Which of a sender's messages about one object are used.
enum class Keep : std::uint8_t {
  newest,
  all,   ///< One for each epoch and counter
  every  ///< All messages, even those that share a counter. A channel that tracks always has this.
};

/// The cost of a message in its object's track. A channel with it holds a `Tracker`, on the motion in its
/// `steps`.
struct Innovation {};

/// What a channel computes.
struct ChannelCost {
  /// Only `future` and `past` channels may have none; they then send nothing.
  std::variant<std::monostate, Cost, CostFunction, Innovation> cost{};
  /// For a `Cost`. Null means t = 0 and no T. Channels can share one table.
  std::shared_ptr<const TargetTable> targets{};
  /// Multiplies the cost and its gradients.
  double weight = 1;
  /// Evaluates the cost on each object's fused estimate, and gives each sender its total derivative. The
  /// group is every neighbour with such a channel of this name and mode. `disagreement` implies it.
  std::optional<Fusion> through{};
  /// How long such a channel remembers a neighbour's newest estimate, from the step that answered it.
  std::chrono::nanoseconds max_age = std::chrono::seconds(30);
  /// For a `Cost`, or for the rule that a function works through.
  Sensors sensors{};
  /// For a `Cost`. Null for none. Channels that share one also share their calls to the engine.
  std::shared_ptr<const ChannelSteps> steps{};
  /// With `through` or `Innovation`, a gate such as 0.999. Groups or tracks are then found by association,
  /// and an object is only its sender's own label.
  double associate = 0;
  /// With either, each gradient is followed by an info message with its group's estimate or its track's
  /// state.
  bool publish_fused = false;
  /// With `Keep::all`, every message is answered, and stays in its group for `max_age`.
  Keep keep = Keep::newest;
  /// With `through`, each sender's members of a group are first fused into one by this rule.
  std::optional<Rule> within{};
  /// Under a motion, groups are predicted to a multiple of so many seconds: in a node, to the first one that
  /// is not before their latest member.
  std::optional<double> every{};
  Tracking tracking{};  ///< For `Innovation`
};

/// As a neighbour's id, gives the channel to every neighbour that has no such channel of its own, and makes a
/// neighbour of each new sender.
inline constexpr std::string_view kAnyNeighbor = "*";

struct Neighbor {
  Id id;
  std::vector<std::pair<Channel, ChannelCost>> channels{};
};

struct LossNodeOptions {
  Runtime runtime{};
  Precision precision = Precision::f64;
  /// How long `run` stays in each mode.
  std::chrono::nanoseconds period = std::chrono::seconds(3);
  /// The monotonic clock for `period` and `max_age`. Empty means that of the runtime's context.
  Clock clock{};
  /// The most (sender, object) pairs that are kept for a gradient step, and again that are remembered for
  /// groups. A pair counts once more for each whole kilobyte. Messages that find no room are dropped.
  std::size_t max_pairs = 4'000'000;
  std::size_t max_pairs_per_sender = 250'000;
  /// A sender may become a neighbour before the next gradient step, so its messages are kept until
  /// then, but only for this many (sender, object) pairs in all.
  std::size_t max_unknown_pairs = 10'000;
  /// The host's queue loses its oldest message beyond this length.
  std::size_t max_other_messages = 10'000;
  /// `kAnyNeighbor` admits no more senders once there are so many neighbours.
  std::size_t max_neighbors = 10'000;
  /// A larger estimate is rejected as `dimension_mismatch`. The work of a step grows with the cube of this.
  int max_dim = kMaxDim;
  /// Messages about objects of other shards (`shard_of`) are dropped.
  int shard = 0;
  int shards = 1;
  /// If `switch_modes` is false, the node starts in gradient mode and `run` stays there, so that each
  /// estimate is answered at once. `run` then repeats its announcement every `period`.
  bool switch_modes = true;
  /// Keeps the tracks and the remembered groups across a restart. Empty for none.
  std::filesystem::path state_file{};
};

/// Counts since the node was made, but for `kept`, `remembered` and `tracks`.
struct LossNodeStats {
  std::uint64_t info_messages = 0;   ///< Received: the sum of the next six
  std::uint64_t answered = 0;        ///< Put to their sender's channels
  std::uint64_t superseded = 0;      ///< Gave way to another of their (sender, object)
  std::uint64_t unknown_sender = 0;  ///< Dropped because their sender was no neighbour
  std::uint64_t over_limit = 0;      ///< Dropped for want of room
  std::uint64_t misrouted = 0;       ///< Dropped because their object is another shard's
  std::uint64_t kept = 0;            ///< Waiting for a gradient step now
  std::uint64_t remembered = 0;      ///< Held for groups now, once for each channel
  std::uint64_t unremembered = 0;    ///< Replies on groups that were lost for want of room
  std::uint64_t tracks = 0;          ///< Held by the channels' trackers now
  std::uint64_t refused_tracks = 0;  ///< Messages that would have started a track past `max_tracks`
  std::uint64_t gradients = 0;       ///< Gradient messages sent
  std::uint64_t rejections = 0;      ///< Rejected messages sent
  std::uint64_t batches = 0;         ///< Calls to the engine for `Cost`s
  std::uint64_t dropped_others = 0;  ///< Lost from the host's full queue
  std::uint64_t failed_calls = 0;  ///< Gradients lost to a cost function that threw, or a failed association
  std::string last_failure;        ///< The latest of those: its channel, sender, object and cause
};

/// One sender's kept estimates, averaged.
struct SenderAverage {
  Id sender;
  Index count = 0;  ///< The estimates used. Bad ones, and those of another d than the first, are not.
  Estimate estimate;
};

/// Keeps its neighbours' newest estimates, and answers each with the gradients of its channels.
///
///     fusegrad::LossNode node("loss", network.connect("loss"));
///     node.add_neighbor("robot1", {"map", Mode::probe}, {.cost = Cost("nll"), .targets = survey});
///     node.run(stop_token);
///
/// Every member may be called from any thread, also while `run` is going. A cost function may call any
/// but `step`, `run`, `announce_mode` and `average_per_sender`.
class LossNode {
 public:
  /// Starts in info mode, unless it is not to switch modes.
  LossNode(Id id, std::shared_ptr<Communicator> communicator, const std::vector<Neighbor>& neighbors = {},
           LossNodeOptions options = {});
  LossNode(LossNode&&) noexcept;
  LossNode& operator=(LossNode&&) noexcept;
  ~LossNode();

  /// Adds a channel, or replaces its cost and keeps its place. Throws `std::invalid_argument`, and changes
  /// nothing, for a `probe` channel without a cost.
  void add_neighbor(const Id& neighbor, const Channel& channel, const ChannelCost& cost);

  /// Gives every neighbour's channel of this name and mode that has a `Cost` these targets, from the
  /// next step on. Throws `std::invalid_argument` if there is none.
  void set_target(const Channel& channel, const std::shared_ptr<const TargetTable>& targets);

  /// Reads the `state_file`, once the channels are there. The first step does so otherwise. Throws
  /// `std::runtime_error` for a file that is damaged, or whose tracks were made under other settings.
  void restore();

  /// 1. If asked, switches mode and tells every neighbour.
  /// 2. Takes the communicator's messages, and queues those that are not info messages for the host.
  /// 3. In gradient mode, answers the newest estimate of each (neighbour, object) on each channel that
  ///    has a cost, this step's first, and forgets them all.
  ///
  /// If the communicator or the engine throws, the estimates stay kept for the next step.
  void step(bool switch_modes = false);

  /// Steps whenever a message arrives, and switches mode every `period`, until a stop is requested or its
  /// runtime's context is shut down.
  void run(const std::stop_token& stop);

  [[nodiscard]] ProcessingMode mode() const;

  /// Sends the control message of the present mode to one party, or to every neighbour.
  void announce_mode(const std::optional<Id>& receiver = {});

  /// Takes the messages that were not info messages, oldest first.
  std::vector<Message> take_other_messages();

  /// The mean and the covariance of each sender's kept estimates, averaged, in the order in which the
  /// senders were first heard. A sender with no usable estimate is left out.
  [[nodiscard]] std::vector<SenderAverage> average_per_sender() const;

  [[nodiscard]] LossNodeStats stats() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace fusegrad
