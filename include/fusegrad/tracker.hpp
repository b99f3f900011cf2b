/// Tracks that live in a running program. docs/tracks.md has the details.
///
///     fusegrad::Tracker tracker({.steps = {.motion = {"constant-velocity"}, .process_noise = {0.1}},
///                                .tracking = {.lag = 0.5}});
///     const auto& step = tracker.add({.object = "cart", .mean = fix, .cov = noise, .time = 12.5});
///     const fusegrad::TrackStates now = tracker.at(13.0);
///
/// After any call, a track's newest state is the one that the operation `track` ends on for the same
/// messages.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "fusegrad/associate.hpp"
#include "fusegrad/batches.hpp"
#include "fusegrad/loss_node.hpp"

namespace fusegrad {

struct TrackerOptions {
  ChannelSteps steps{};  ///< The motion and its process noise, and any names, senders and poses
  Sensors sensors{};
  Tracking tracking{};
  /// A gate such as 0.999. The tracker then finds the objects itself, and needs the motion's `max_age` and
  /// `initial_variance`.
  double associate = 0;
  /// Every track's state at its first message, or else at `prior_time`. Empty for none.
  Estimate prior{};
  std::optional<double> prior_time{};
  std::vector<double> matrix{};  ///< H, row by row, if a message measures H x
  std::string notes{};           ///< Any text, which is saved with the tracks
};

/// A state in each row. Its numbers are NaN unless its status is `ok` or `unconfirmed`.
struct TrackStates {
  std::size_t dim = 0;
  /// Under `associate`, a track's id is a number, which counts the messages up to its first. It is empty for
  /// a message that has no track.
  std::vector<Id> object{};
  std::vector<Status> status{};
  std::vector<double> mean{};  ///< [rows, dim]
  std::vector<double> cov{};   ///< [rows, dim, dim]
};

/// For each message, the state after it, its innovation cost, and that cost's gradients at the message.
struct TrackUpdates : TrackStates {
  std::size_t message_dim = 0;
  std::vector<double> time{};  ///< The state's time: the message's, less its sender's delay
  std::vector<double> cost{};
  std::vector<double> grad_mean{};  ///< [rows, message_dim]
  std::vector<double> grad_cov{};
  std::vector<double> grad_time{};
};

/// What becomes of a message with the sender, object, time and numbers of one that is within the lag.
enum class Repeats : std::uint8_t { superseded, used };

/// A tracker computes on the CPU, in float64. Only one thread at a time may use it.
class Tracker {
 public:
  /// Throws `std::invalid_argument` for settings that do not fit each other. With no names, the first message
  /// says how many axes there are.
  explicit Tracker(TrackerOptions options, Runtime runtime = {});
  Tracker(Tracker&&) noexcept;
  Tracker& operator=(Tracker&&) noexcept;
  ~Tracker();

  /// The results last until the next call. A bad message gets a status, and changes nothing.
  const TrackUpdates& add(const InfoView& message);
  /// Takes these rows, or else all. Many objects in one call share the processor's lanes.
  const TrackUpdates& add(const MessageBatch& messages, std::optional<std::span<const Index>> rows = {},
                          Repeats repeats = Repeats::superseded);

  /// Every track that is live at that time, oldest first, predicted from its messages up to then. A track is
  /// `expired` if the time is further back than its lag reaches.
  [[nodiscard]] TrackStates at(double time);

  [[nodiscard]] const TrackerOptions& options() const;
  void set_notes(std::string notes);
  /// How many axes of a message are kept, or 0 if that is not known yet.
  [[nodiscard]] int message_dim() const;
  /// The names of the states' axes, or none if the messages' have none.
  [[nodiscard]] const std::vector<std::string>& names() const;

  struct Stats {
    std::uint64_t messages = 0;
    std::uint64_t expired = 0;     ///< Messages that came too late
    std::uint64_t over_limit = 0;  ///< Messages that were refused for want of room
    std::uint64_t tracks = 0;      ///< In memory now. One that has ended is freed a little later.
  };

  [[nodiscard]] Stats stats() const;

  /// Ends every track.
  void clear();

  /// The file has the settings too, and gets its name only once it is whole.
  void save(const std::filesystem::path& path) const;
  /// Throws `std::runtime_error`, with the path and the cause, for a file that cannot be used.
  static Tracker load(const std::filesystem::path& path, Runtime runtime = {});
  /// Takes the tracks of a file in place of its own. It also refuses one that was made under other settings.
  void restore(const std::filesystem::path& path);

  // Saving and restoring in memory
  [[nodiscard]] std::string to_bytes() const;
  static Tracker from_bytes(std::string_view bytes, Runtime runtime = {});
  void restore_bytes(std::string_view bytes);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

/// For each message. To filter or smooth them, run `track` on those that are `ok`, with a group for each
/// `first` and no restarts.
struct FoundTracks {
  /// Each message's track id, which is the row of that track's first message, or `kUnmatched`
  std::vector<Index> object;
  std::vector<Index> segment;  ///< A track has a new one where it has found its object again.
  std::vector<Index> first;    ///< The row of the segment's first message, or `kUnmatched`
  std::vector<Status> status;  ///< `unconfirmed` if its track never has `confirm` messages
};

/// Finds the tracks among messages that have no ids, as a `Tracker` would. `track` is the operation of that
/// name, and `inputs` are its inputs but `group`, in float64 and on the host.
FoundTracks find_tracks(const Runtime& runtime, const Operation& track, const ArrayViews& inputs, double gate,
                        const Tracking& tracking = {}, Repeats repeats = Repeats::used);

/// `find_tracks` with the inputs by field.
inline FoundTracks find_tracks(const Runtime& runtime, const Operation& options, const Inputs<>& inputs,
                               double gate, const Tracking& tracking = {}, Repeats repeats = Repeats::used) {
  return find_tracks(runtime, Plan::track(options).operation(), NamedInputs(inputs).arrays(), gate, tracking,
                     repeats);
}

}  // namespace fusegrad
