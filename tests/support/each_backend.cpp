#include "tests/support/each_backend.hpp"

#include <algorithm>
#include <cstdlib>
#include <filesystem>

namespace fusegrad::test {

bool use_plugin(const std::string& file) {
  const std::filesystem::path path = std::filesystem::path(FUSEGRAD_LIB_DIR) / file;
  setenv("FUSEGRAD_CUDA_PLUGIN", path.c_str(), 1);
  return std::filesystem::exists(path);
}

void EachBackend::SetUp() {
  const std::string& name = GetParam();
  if (name == "reference") {
    options = {.backend = name};
  } else if (name.ends_with("gpu")) {
    if (!use_plugin(name == "gpu" ? "libfusegrad_cuda.so" : "libfusegrad_cuda_emulated.so")) {
      GTEST_SKIP() << "needs the CUDA toolkit";
    }
    if (name == "gpu" && !std::filesystem::exists("/dev/nvidiactl")) GTEST_SKIP() << "needs a GPU";
    options = {.backend = "cuda"};
  } else {
    if (std::ranges::count(Runtime::instruction_sets(), name) == 0) GTEST_SKIP() << "needs " << name;
    options = {.backend = "cpu", .instruction_set = name};
  }
  runtime = Runtime(options);
}

}  // namespace fusegrad::test
