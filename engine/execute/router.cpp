#include "engine/execute/router.hpp"

#include <algorithm>
#include <mutex>
#include <ranges>
#include <stdexcept>
#include <utility>
#include <vector>

#include "engine/backends/backend.hpp"
#include "engine/backends/cpu/instruction_sets.hpp"
#include "kernels/cuda/tuning.hpp"

namespace fusegrad::engine {
namespace {

using namespace std::string_view_literals;

struct Override {
  const void* scope;
  const Router* router;
  Routes routes;
};

thread_local std::vector<Override> overrides;

Routes all_to(const std::string& name) { return {name, name, name}; }

/// Whether a GPU would be done with host arrays well before the CPU, the trip included.
bool repays_the_trip(const Load& load, int threads, bool gpu_started) {
  using namespace kernels::tuning;
  const double entries = 1.0 * load.count * load.dim * (load.dim + 1);
  const double work = load.passes * entries * (load.dim + kEntryWork);
  const double cpu_seconds = work / (kCpuWorkPerSecond * threads);
  const double trip_seconds = 2 * sizeof(double) * entries / kTripBytesPerSecond + kTripSeconds;
  double gpu_rate = load.dim > kernels::kMaxLaneDim ? kCrewsWorkPerSecond : kGpuWorkPerSecond;
  if (load.whole_groups > 0)
    gpu_rate = std::min(kCrewsWorkPerSecond, load.whole_groups * kGpuGroupWorkPerSecond);
  return cpu_seconds > kLeastGain * (trip_seconds + work / gpu_rate) + (gpu_started ? 0 : kStartSeconds);
}

}  // namespace

Router::Router(RuntimeOptions options, LogSink log) : options_(std::move(options)), log_(std::move(log)) {
  for (const char* name : {"auto", "cpu", "cuda", "reference"}) aliases_[name] = all_to(name);
  aliases_["gpu"] = all_to("cuda");
  aliases_["debug"] = all_to("reference");
  Routes everything = all_to(options_.backend);
  everything.threads = options_.threads;
  usual_ = changed(changed(all_to("auto"), everything), options_.routes);
  if (options_.device < 0) throw std::invalid_argument("a GPU's number is 0 or more");
  instruction_set_named(options_.instruction_set);
}

Routes Router::changed(Routes routes, const Routes& changes) const {
  if (changes.threads < 0) throw std::invalid_argument("threads must be 0 (every core) or more");
  const std::scoped_lock lock(mutex_);
  for (const Family family : {&Routes::select, &Routes::fuse, &Routes::cost}) {
    if ((changes.*family).empty()) continue;
    const auto found = aliases_.find(changes.*family);
    if (found == aliases_.end()) {
      std::string message = "there is no back end named '" + changes.*family + "'; choose from";
      for (const std::string& name : aliases_ | std::views::keys)
        message.append(" ").append(name).append(",");
      message.pop_back();
      throw std::invalid_argument(message);
    }
    if (!(found->second.*family).empty()) routes.*family = found->second.*family;
    if (found->second.threads > 0) routes.threads = found->second.threads;
  }
  if (changes.threads > 0) routes.threads = changes.threads;
  return routes;
}

Routes Router::routes() const { return present_routes(); }

const Routes& Router::present_routes() const {
  const auto innermost = std::ranges::find(overrides | std::views::reverse, this, &Override::router);
  return innermost.base() != overrides.begin() ? innermost->routes : usual_;
}

void Router::add_alias(const std::string& name, const Routes& routes) {
  const Routes proper = changed({}, routes);
  const std::scoped_lock lock(mutex_);
  if (name.empty()) throw std::invalid_argument("an alias needs a name");
  if (!aliases_.try_emplace(name, proper).second)
    throw std::invalid_argument("the name '" + name + "' is taken");
}

void Router::enter(const void* scope, const Routes& routes) const {
  overrides.push_back({.scope = scope, .router = this, .routes = changed(this->routes(), routes)});
}

void Router::leave(const void* scope) {
  std::erase_if(overrides, [scope](const Override& entry) { return entry.scope == scope; });
}

const Backend& Router::loaded(const std::string& name, int number,
                              const std::function<std::unique_ptr<Backend>()>& load) {
  const std::scoped_lock lock(mutex_);
  auto found = backends_.find({name, number});
  if (found == backends_.end()) found = backends_.try_emplace({name, number}, load()).first;
  return *found->second;
}

const Backend& Router::cuda(int device) {
  return loaded("cuda", device, [device] { return load_cuda_backend(device); });
}

const Backend& Router::backend(const std::string& name, int threads) {
  if (name == "cuda"sv) return cuda(options_.device);
  if (name == "reference"sv) return loaded(name, 0, make_reference_backend);
  const Backend* known = threads == usual_.threads ? usual_cpu_.load(std::memory_order_acquire) : nullptr;
  if (known != nullptr) return *known;
  const Backend& cpu =
      loaded("cpu", threads, [&] { return make_cpu_backend(options_.instruction_set, threads); });
  if (threads == usual_.threads) usual_cpu_.store(&cpu, std::memory_order_release);
  return cpu;
}

Destination Router::home(const std::optional<Stream>& stream) {
  if (stream) return {.backend = cuda(stream->device), .stream = stream->handle};
  return {.backend = backend("cpu", routes().threads)};
}

const Backend* Router::gpu_worth_using(const Load& load, int threads) {
  if (!repays_the_trip(load, usable_threads(threads), true)) return nullptr;
  {
    const std::scoped_lock lock(mutex_);
    if (no_gpu_ ||
        !repays_the_trip(load, usable_threads(threads), backends_.contains({"cuda", options_.device})))
      return nullptr;
  }
  try {
    return &cuda(options_.device);
  } catch (const std::runtime_error& failure) {
    log_(LogLevel::info, std::string("auto stays on the CPU: ") + failure.what());
    const std::scoped_lock lock(mutex_);
    no_gpu_ = true;
    return nullptr;
  }
}

Destination Router::route_of(Family family) {
  const Routes& now = present_routes();
  return {.backend = backend(now.*family, now.threads), .chunk_bytes = options_.chunk_bytes};
}

bool Router::ran_on_gpu(Family family, const Load& load,
                        const std::function<void(const Destination&)>& work) {
  const Routes& now = present_routes();
  const Backend* gpu = now.*family == "auto"sv ? gpu_worth_using(load, now.threads) : nullptr;
  if (gpu == nullptr) return false;
  try {
    work({.backend = *gpu, .chunk_bytes = options_.chunk_bytes});
    return true;
  } catch (const OutOfMemory& failure) {
    log_(LogLevel::warning, std::string("auto falls back on the CPU: ") + failure.what());
  } catch (const GpuFailure& failure) {  // As on a busy card, or with a driver too old for the kernels
    log_(LogLevel::warning, std::string("auto stays on the CPU from now on: ") + failure.what());
    const std::scoped_lock lock(mutex_);
    no_gpu_ = true;
  }
  return false;
}

}  // namespace fusegrad::engine
