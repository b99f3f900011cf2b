#pragma once

#include <condition_variable>
#include <list>
#include <memory>
#include <stop_token>
#include <string>
#include <thread>

#include "engine/compiler/cache.hpp"
#include "engine/execute/router.hpp"
#include "engine/memory/process.hpp"
#include "fusegrad/context.hpp"

namespace fusegrad {

struct Context::State {
  struct Node {
    std::string id;
    std::thread::id thread = std::this_thread::get_id();
    std::stop_source stop{};
  };

  explicit State(const RuntimeOptions& options)
      : router(options, [this](LogLevel level, std::string_view text) { log(level, text); }) {}

  void log(LogLevel level, std::string_view text);

  engine::Router router;
  engine::ProgramCache programs{kCacheSize};

  engine::ForkSafeMutex mutex;  // For the rest. Users' functions are called without it.
  std::shared_ptr<const Clock> clock;
  std::shared_ptr<const LogSink> log_sink;
  std::list<Node> nodes;
  std::condition_variable_any node_ended;
};

}  // namespace fusegrad
