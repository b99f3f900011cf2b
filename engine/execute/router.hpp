#pragma once

#include <atomic>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "engine/execute/chunks.hpp"
#include "engine/memory/process.hpp"
#include "fusegrad/runtime.hpp"

namespace fusegrad::engine {

using Family = std::string Routes::*;

/// How much a call has to do.
struct Load {
  int dim = 0;
  Index count = 0;
  double passes = 0;       ///< Over each estimate, in units of the work of `kl`
  Index whole_groups = 0;  ///< How many there are, if a GPU would give each one warp or block
};

/// Owns a context's back ends, and picks one for each call.
class Router {
 public:
  Router(RuntimeOptions options, LogSink log);

  /// Returns the routes that hold on this thread.
  [[nodiscard]] Routes routes() const;

  void add_alias(const std::string& name, const Routes& routes);

  /// A scope of this thread, known by its address.
  void enter(const void* scope, const Routes& routes) const;
  static void leave(const void* scope);

  /// By a proper name. "auto" gives the cpu.
  const Backend& backend(const std::string& name, int threads = 0);

  /// The back end that shares memory with the caller's arrays: the stream's GPU, or else the cpu.
  Destination home(const std::optional<Stream>& stream);
  [[nodiscard]] int device() const { return options_.device; }

  /// Calls `work` with the destination for a call: the stream's GPU if there is one, and else by its family's
  /// route. It is a template to keep the stack shallow, since a CPU predicts only the last 16 or 32 returns.
  template <class Work>
  void dispatch(Family family, const Load& load, const std::optional<Stream>& stream, const Work& work) {
    const Destination routed = stream ? home(stream) : route_of(family);
    if (stream || load.passes == 0 || !ran_on_gpu(family, load, std::cref(work))) work(routed);
  }

 private:
  /// Returns the present routes, which last until a scope begins or ends.
  [[nodiscard]] const Routes& present_routes() const;

  /// `routes` with what `changes` sets, by proper names.
  [[nodiscard]] Routes changed(Routes routes, const Routes& changes) const;

  /// Returns the destination of a family's present route, where "auto" gives the cpu.
  Destination route_of(Family family);

  /// Returns whether the route is "auto", a GPU was worth using, and `work` then succeeded on it.
  bool ran_on_gpu(Family family, const Load& load, const std::function<void(const Destination&)>& work);

  /// Null if there is no GPU, or the load does not repay the trip.
  const Backend* gpu_worth_using(const Load& load, int threads);

  const Backend& cuda(int device);
  const Backend& loaded(const std::string& name, int number,
                        const std::function<std::unique_ptr<Backend>()>& load);

  const RuntimeOptions options_;
  const LogSink log_;
  mutable ForkSafeMutex mutex_;
  std::map<std::string, Routes> aliases_;
  Routes usual_;
  std::map<std::pair<std::string, int>, std::unique_ptr<Backend>>
      backends_;                                     // By name, and threads or device
  std::atomic<const Backend*> usual_cpu_ = nullptr;  // A cache that spares most calls the lock
  bool no_gpu_ = false;
};

}  // namespace fusegrad::engine
