/// CUDA's libraries are opened by hand, so that the plug-in loads where they are missing.
#pragma once

#include <cstdlib>
#include <string_view>

#include <dlfcn.h>

#include "engine/memory/gpu.hpp"

/// With the type that its header declares.
#define FUSEGRAD_FUNCTION(library, function) \
  reinterpret_cast<decltype(&(function))>(find_function(library, #function))

namespace fusegrad::engine {

inline void* find_function(void* library, const char* name) {
  void* function = dlsym(library, name);
  if (function == nullptr) throw GpuFailure(dlerror());
  return function;
}

/// Whether this variable of the environment is 0, which keeps a library from being used.
inline bool is_turned_off(const char* variable) {
  const char* setting = std::getenv(variable);
  return setting != nullptr && std::string_view(setting) == "0";
}

inline void* driver_library() {
  void* library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) throw GpuFailure(dlerror());
  return library;
}

}  // namespace fusegrad::engine
