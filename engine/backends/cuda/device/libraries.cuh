/// CUDA's libraries are opened by hand, so that the plug-in loads where they are missing.
#pragma once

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

inline void* driver_library() {
  void* library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) throw GpuFailure(dlerror());
  return library;
}

}  // namespace fusegrad::engine
