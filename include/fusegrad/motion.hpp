/// Things that move. docs/tracks.md has the formulas.
#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "fusegrad/arrays.hpp"

namespace fusegrad {

/// The most axes that a track's state or messages may have.
inline constexpr int kMaxStateDim = 32;

/// What becomes of a message that is far from where the others say its object is.
enum class Outliers : std::uint8_t {
  soften,  ///< Past the 0.999 quantile it counts for less, the further out it is.
  keep,    ///< The textbook's filter
};

/// How objects move. The process noise is an input, since it has a gradient.
struct Motion {
  /// "random-walk", "constant-velocity", "constant-acceleration", "constant-turn", or assignments such as
  /// "x = x + speed*dt" (docs/expressions.md). Empty for none, or for a track with transitions of your own.
  std::string model{};

  /// In seconds. A member of a group that is older than this is `expired`, and a track that has had no
  /// message for longer starts again.
  double max_age = std::numeric_limits<double>::infinity();

  // These are for tracks alone.
  /// The variance of each axis that the first message lacks. If it is infinite, nothing is assumed of them.
  double initial_variance = std::numeric_limits<double>::infinity();
  int restart_after = 5;  ///< So many outliers in a row start the track again. 0 is never.
  bool smooth = false;    ///< Whether each state is the estimate from its whole segment

  // These are for models of your own.
  std::vector<std::string> state{};  ///< The state's axes, if they are not the messages'
  std::string measure{};             ///< Assigns the messages' axes that the state lacks. Only for tracks.
  std::vector<std::string> parameters{};  ///< The names of the numbers in the input `motion_params`
  /// A first guess at the axes that a track's first message lacks. With an `initial_variance`, it is their
  /// mean.
  std::map<std::string, double> initial{};

  Outliers outliers = Outliers::soften;  ///< For a track or a calibration that has no gate
};

/// For tracks that are live, or that have no ids.
struct Tracking {
  double lag = 0;              ///< A message may be so many seconds older than its track's newest.
  int confirm = 3;             ///< Without ids, a track counts once it has so many messages.
  int max_tracks = 1'000'000;  ///< A message that would start one more is `over_limit`.
};

/// `replay` and `Runtime::resample` refuse to give more rows than this.
inline constexpr std::size_t kMostReplayed = 10'000'000;

/// Returns the first multiple of `every` that is not before `time`. It is `time` itself if that is not
/// finite, or so large that a double cannot tell the multiples apart.
double next_multiple(double time, double every);

/// Which messages meet at each multiple of some period. A moment is one group at one of those times.
struct Replay {
  // For each message at each moment, in the order of the moments
  std::vector<Index> message;
  std::vector<Index> moment;

  // For each moment that has a message, in the order of their times and then of their groups
  std::vector<double> time;
  std::vector<Index> group;
};

/// Replays a log, from its first time to its last. A message is there from its own time until it is older
/// than `max_age`, or until a newer one of its sender and object has come. With no `keys` every message
/// stays, and with no counters among them the later is the newer. A message whose time is not finite is left
/// out.
///
/// If these messages are only a part of a log, `until` is the last time of the whole.
///
/// To fuse the moments, give `fuse` those messages with `moment` as their `group`, and `time` as `at`.
Replay replay(std::span<const double> time, std::span<const Index> group, const Keys& keys, double every,
              double max_age = std::numeric_limits<double>::infinity(), std::optional<double> until = {});

}  // namespace fusegrad
