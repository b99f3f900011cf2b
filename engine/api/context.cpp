#include <algorithm>
#include <mutex>
#include <optional>
#include <stdexcept>
#include <utility>

#include "engine/api/context_state.hpp"
#include "engine/api/cost_definition.hpp"

namespace fusegrad {
namespace {

template <class Service>
void set_once(engine::ForkSafeMutex& mutex, std::shared_ptr<const Service>& slot, Service service,
              const std::string& name) {
  if (!service) throw std::invalid_argument("the " + name + " is an empty function");
  const std::scoped_lock lock(mutex);
  if (slot) throw std::logic_error("this context's " + name + " is set already, and others may be using it");
  slot = std::make_shared<const Service>(std::move(service));
}

template <class Value>
Value read(engine::ForkSafeMutex& mutex, const Value& value) {
  const std::scoped_lock lock(mutex);
  return value;
}

engine::ForkSafeMutex default_mutex;
std::optional<Context> the_default;

}  // namespace

Context::Context(const RuntimeOptions& options) : state_(std::make_shared<State>(options)) {}

Cost Context::compile(std::string_view source, const CompileOptions& options) const {
  return engine::cost_of(state_->programs.get(source, options), options.parameters);
}

Routes Context::routes() const { return state_->router.routes(); }

void Context::add_alias(const std::string& name, const Routes& routes) const {
  state_->router.add_alias(name, routes);
}

void Context::set_clock(Clock clock) const {
  set_once(state_->mutex, state_->clock, std::move(clock), "clock");
}

void Context::set_log_sink(LogSink sink) const {
  set_once(state_->mutex, state_->log_sink, std::move(sink), "log sink");
}

std::chrono::steady_clock::time_point Context::now() const {
  const auto clock = read(state_->mutex, state_->clock);
  return clock ? (*clock)() : std::chrono::steady_clock::now();
}

void Context::State::log(LogLevel level, std::string_view text) {
  if (const auto sink = read(mutex, log_sink)) (*sink)(level, text);
}

void Context::log(LogLevel level, std::string_view text) const { state_->log(level, text); }

void Context::run_node(const std::string& id, const std::stop_token& stop,
                       const std::function<void(const std::stop_token&)>& loop) const {
  std::unique_lock lock(state_->mutex);
  const auto node = state_->nodes.insert(state_->nodes.end(), {.id = id});
  lock.unlock();
  const auto sign_off = [&](State* state) {
    lock.lock();
    state->nodes.erase(node);
    state->node_ended.notify_all();
  };
  const std::unique_ptr<State, decltype(sign_off)> registration(state_.get(), sign_off);
  const std::stop_callback forward(stop, [&] { node->stop.request_stop(); });
  loop(node->stop.get_token());
}

std::vector<std::string> Context::running_nodes() const {
  std::vector<std::string> ids;
  for (const State::Node& node : read(state_->mutex, state_->nodes)) ids.push_back(node.id);
  return ids;
}

void Context::shutdown() const {
  for (State::Node& node : read(state_->mutex, state_->nodes)) {
    node.stop.request_stop();
    if (node.thread == std::this_thread::get_id()) continue;
    std::unique_lock lock(state_->mutex);
    state_->node_ended.wait(
        lock, [&] { return std::ranges::count(state_->nodes, node.stop, &State::Node::stop) == 0; });
  }
}

RouteScope::RouteScope(Context context, const Routes& routes) : context_(std::move(context)) {
  context_.state_->router.enter(this, routes);
}

RouteScope::~RouteScope() { engine::Router::leave(this); }

InterruptScope::InterruptScope(std::function<void()> check)
    : check_(std::move(check)), outer_(std::exchange(engine::interrupt_check, &check_)) {}

InterruptScope::~InterruptScope() { engine::interrupt_check = outer_; }

Context init(const RuntimeOptions& options) {
  const std::scoped_lock lock(default_mutex);
  if (the_default) {
    throw std::logic_error(
        "fusegrad::init was called before, and the default context is set once; ask is_initialized() first, "
        "or make a Context of your own");
  }
  return the_default.emplace(options);
}

bool is_initialized() { return read(default_mutex, the_default).has_value(); }

Context default_context() {
  if (const auto context = read(default_mutex, the_default)) return *context;
  throw std::logic_error("there is no default context; call fusegrad::init first");
}

void shutdown() {
  if (const auto context = read(default_mutex, the_default)) context->shutdown();
}

void reset_for_testing() {
  shutdown();
  const std::scoped_lock lock(default_mutex);
  the_default.reset();
}

Cost compile(std::string_view source, const CompileOptions& options) {
  return (is_initialized() ? default_context() : Context()).compile(source, options);
}

}  // namespace fusegrad
