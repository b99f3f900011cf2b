#pragma once

#include <chrono>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <stop_token>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "fusegrad/cost.hpp"

namespace fusegrad {

/// The back end of each family of operations, by name or alias. An empty one stays as it is.
///
/// The names are "cpu", "cuda", "reference" (slow and plain, to check the others), and "auto", which sends a
/// batch to the GPU if there is one and the batch repays the trip. "gpu" and "debug" are aliases of the
/// middle two.
struct Routes {
  std::string select{};  ///< `newest`
  std::string fuse{};    ///< Whatever has groups: `fuse`, `gradients_through` and `pull_back`
  std::string cost{};    ///< `gradients`, and the other operations on single estimates
  int threads = 0;       ///< The most that the cpu back end may use; 0 stays as it is.

  bool operator==(const Routes&) const = default;
};

struct RuntimeOptions {
  /// A name or alias, for every family that `routes` leaves empty.
  std::string backend = "auto";
  /// The most threads that the cpu back end may use; 0 means every core.
  int threads = 0;
  /// Forces the cpu back end onto one of `Runtime::instruction_sets()`; empty means the best.
  std::string instruction_set{};
  /// The GPU for host arrays and variables, as CUDA numbers them.
  int device = 0;
  /// Host arrays go to a GPU in chunks with about so many bytes of estimates; 0 leaves that to fusegrad.
  std::size_t chunk_bytes = 0;
  Routes routes{};
};

enum class LogLevel : std::uint8_t { info, warning, error };

using Clock = std::function<std::chrono::steady_clock::time_point()>;
using LogSink = std::function<void(LogLevel, std::string_view)>;

/// What runtimes and nodes share: options, routes, back ends, compiled expressions, a clock and a log. Back
/// ends are loaded at first use. Copies refer to one context, and any thread may call any member.
class Context {
 public:
  /// How many compiled expressions it keeps. The one used least recently goes first.
  static constexpr std::size_t kCacheSize = 128;

  explicit Context(const RuntimeOptions& options = {});

  [[nodiscard]] Cost compile(std::string_view source, const CompileOptions& options = {}) const;

  /// The routes that hold on this thread now, by their proper names.
  [[nodiscard]] Routes routes() const;

  /// Throws `std::invalid_argument` if the name is taken.
  void add_alias(const std::string& name, const Routes& routes) const;

  /// Each can be set once, and a second time throws `std::logic_error`. Until then the clock is the steady
  /// clock, and nothing is logged.
  void set_clock(Clock clock) const;
  void set_log_sink(LogSink sink) const;

  [[nodiscard]] std::chrono::steady_clock::time_point now() const;
  void log(LogLevel level, std::string_view text) const;

  /// Runs a node's loop on this thread, with a token that `stop` or `shutdown` can trigger. `LossNode::run`
  /// goes through this.
  void run_node(const std::string& id, const std::stop_token& stop,
                const std::function<void(const std::stop_token&)>& loop) const;

  /// In the order in which they started.
  [[nodiscard]] std::vector<std::string> running_nodes() const;

  /// Stops those nodes in that order, and waits for each to finish its step before it stops the next. Called
  /// from inside a node, it does not wait for that one.
  void shutdown() const;

 private:
  friend class RouteScope;
  friend class Runtime;
  struct State;
  std::shared_ptr<State> state_;
};

/// Overrides a context's routes on this thread, for as long as it lives. Scopes nest.
///
///     const fusegrad::RouteScope checked(runtime.context(), "debug");
///     const fusegrad::RouteScope mixed(runtime.context(), {.fuse = "gpu"});
class RouteScope {
 public:
  RouteScope(Context context, const Routes& routes);

  /// A template only so that `{.fuse = "gpu"}` cannot be taken for a text.
  template <std::convertible_to<std::string> Text>
  RouteScope(Context context, const Text& alias)
      : RouteScope(std::move(context), Routes{alias, alias, alias}) {}

  RouteScope(const RouteScope&) = delete;
  RouteScope& operator=(const RouteScope&) = delete;
  ~RouteScope();

 private:
  Context context_;
};

/// While it lives, the engine calls `check` between pieces of this thread's work, about every millisecond.
/// What that throws ends the call, whose results are then unfinished. One group's gate or weights, and one
/// track, are single pieces.
class InterruptScope {
 public:
  explicit InterruptScope(std::function<void()> check);
  InterruptScope(const InterruptScope&) = delete;
  InterruptScope& operator=(const InterruptScope&) = delete;
  ~InterruptScope();

 private:
  std::function<void()> check_;
  const std::function<void()>* outer_;
};

/// Makes the process's default context, which `Runtime()` and `compile` then use. A second call throws
/// `std::logic_error`.
Context init(const RuntimeOptions& options = {});

[[nodiscard]] bool is_initialized();

/// Throws `std::logic_error` before `init`.
[[nodiscard]] Context default_context();

/// Stops the default context's nodes, if there is one.
void shutdown();

/// Shuts the default context down and forgets it, so that `init` can be called again.
void reset_for_testing();

}  // namespace fusegrad
