#pragma once

#include <map>
#include <mutex>
#include <optional>
#include <string>

#include "device.cuh"
#include "engine/backends/cuda/device/libraries.cuh"

namespace fusegrad::engine::cuda {

/// The functions that have been compiled for one GPU. They stay until it is closed.
class CompiledExpressions {
 public:
  explicit CompiledExpressions(const Device& device) : device_(device) {}

  /// Compiles it the first time. Null means that the interpreter has to do.
  void* find(const std::string& name) {
    if (name.empty() || turned_off_) return nullptr;
    Entry& entry = entry_of(name);
    const std::scoped_lock lock(entry.mutex);
    if (!entry.compiled) entry.compiled = device_.compile(name);
    return entry.compiled->function;
  }

 private:
  struct Entry {
    std::mutex mutex;  // Only those who need this one wait for its compiler.
    std::optional<Device::Compiled> compiled;
  };

  Entry& entry_of(const std::string& name) {
    const std::scoped_lock lock(mutex_);
    return entries_[name];
  }

  const Device& device_;
  bool turned_off_ = is_turned_off("FUSEGRAD_NVRTC");
  std::mutex mutex_;
  std::map<std::string, Entry> entries_;
};

}  // namespace fusegrad::engine::cuda
