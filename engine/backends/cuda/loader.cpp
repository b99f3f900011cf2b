#include <array>
#include <cstdlib>
#include <stdexcept>
#include <string>

#include <dlfcn.h>

#include "engine/backends/backend.hpp"
#include "engine/backends/cuda/plugin.hpp"

namespace fusegrad::engine {
namespace {

[[noreturn]] void unavailable(const std::string& cause) {
  throw std::runtime_error("the cuda back end cannot run because " + cause);
}

}  // namespace

std::unique_ptr<Backend> load_cuda_backend(int device) {
  const char* named = std::getenv("FUSEGRAD_CUDA_PLUGIN");
  const std::string path = named != nullptr && *named != '\0' ? named : "libfusegrad_cuda.so";

  // Never closed: the CUDA runtime inside it has threads and exit handlers of its own.
  void* plugin = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (plugin == nullptr) {
    unavailable(std::string("its plug-in, which is built only where nvcc is, did not load (") + dlerror() +
                ")");
  }
  const auto open = reinterpret_cast<decltype(&fusegrad_open_cuda)>(dlsym(plugin, "fusegrad_open_cuda"));
  if (open == nullptr) unavailable(path + " is not a fusegrad plug-in");

  std::array<char, 512> error{};
  std::unique_ptr<Backend> backend(open(FUSEGRAD_BUILD_ID, device, error.data(), error.size()));
  if (!backend) unavailable(error.data());
  return backend;
}

}  // namespace fusegrad::engine
