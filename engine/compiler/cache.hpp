#pragma once

#include <cstddef>
#include <list>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "engine/compiler/program.hpp"
#include "engine/memory/process.hpp"
#include "fusegrad/cost.hpp"

namespace fusegrad::engine {

/// The programs used most recently, by their source and the names of their parameters.
class ProgramCache {
 public:
  explicit ProgramCache(std::size_t capacity) : capacity_(capacity) {}

  std::shared_ptr<const Program> get(std::string_view source, const CompileOptions& options) {
    std::vector<std::string> names;
    names.reserve(options.parameters.size());
    for (const auto& [name, value] : options.parameters) names.push_back(name);

    const std::scoped_lock lock(mutex_);
    auto entry = entries_.begin();
    while (entry != entries_.end() && (entry->first != source || entry->second->parameters != names)) ++entry;
    if (entry == entries_.end()) {
      entry =
          entries_.emplace(entry, source, std::make_shared<const Program>(compile_program(source, names)));
    }
    entries_.splice(entries_.begin(), entries_, entry);
    if (entries_.size() > capacity_) entries_.pop_back();
    return entries_.front().second;
  }

 private:
  std::size_t capacity_;
  ForkSafeMutex mutex_;
  std::list<std::pair<std::string, std::shared_ptr<const Program>>> entries_;  // Most recent first
};

}  // namespace fusegrad::engine
