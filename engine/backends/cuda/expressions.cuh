#pragma once

#include <cstdlib>
#include <map>
#include <mutex>
#include <string>
#include <string_view>

#include "device.cuh"

namespace fusegrad::engine::cuda {

/// The functions that have been compiled for one GPU. They stay until it is closed.
class CompiledExpressions {
 public:
  explicit CompiledExpressions(const Device& device) : device_(device) {}

  /// Compiles it the first time. Null means that the interpreter has to do.
  void* find(const std::string& name) {
    if (name.empty() || turned_off_) return nullptr;
    const std::scoped_lock lock(mutex_);
    auto found = functions_.find(name);
    if (found == functions_.end()) found = functions_.emplace(name, device_.compile(name)).first;
    return found->second.function;
  }

 private:
  static bool is_zero(const char* setting) { return setting != nullptr && std::string_view(setting) == "0"; }

  const Device& device_;
  bool turned_off_ = is_zero(std::getenv("FUSEGRAD_NVRTC"));
  std::mutex mutex_;
  std::map<std::string, Device::Compiled> functions_;
};

}  // namespace fusegrad::engine::cuda
