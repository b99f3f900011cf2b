#include "tests/support/each_backend.hpp"

#include <algorithm>
#include <cstdlib>
#include <filesystem>

#include <dlfcn.h>

namespace fusegrad::test {
namespace {

bool use_emulator() {
  const char* sanitized = std::getenv("FUSEGRAD_EMULATOR");
  return use_plugin(sanitized != nullptr ? sanitized : "libfusegrad_cuda_emulated.so");
}

}  // namespace

bool use_plugin(const std::string& file) {
  const auto path = std::filesystem::canonical("/proc/self/exe").parent_path() / "../lib" / file;
  setenv("FUSEGRAD_CUDA_PLUGIN", path.c_str(), 1);
  return std::filesystem::exists(path);
}

void* emulator_symbol(const char* name) {
  if (!use_emulator()) return nullptr;
  return dlsym(dlopen(std::getenv("FUSEGRAD_CUDA_PLUGIN"), RTLD_NOW), name);
}

void EachBackend::SetUp() {
  const std::string& name = GetParam();
  if (name == "reference") {
    options = {.backend = name};
  } else if (name.ends_with("gpu")) {
    const bool is_built = name == "gpu" ? use_plugin("libfusegrad_cuda.so") : use_emulator();
    // The bundle has found a GPU already, by whatever way it is attached, and must not pass by skipping.
    const bool expected =
        std::getenv("FUSEGRAD_HAS_GPU") != nullptr || std::filesystem::exists("/dev/nvidiactl");
    if (name == "gpu" && !expected) GTEST_SKIP() << "needs a GPU";
    if (!is_built) GTEST_SKIP() << "needs the CUDA toolkit";
    options = {.backend = "cuda"};
  } else {
    if (std::ranges::count(Runtime::instruction_sets(), name) == 0) GTEST_SKIP() << "needs " << name;
    options = {.backend = "cpu", .instruction_set = name};
  }
  runtime = Runtime(options);
}

}  // namespace fusegrad::test
