#pragma once

#include <stdexcept>
#include <string>
#include <vector>

#include <gmock/gmock.h>

#include "fusegrad/runtime.hpp"

namespace fusegrad::test {

/// A test that runs on the reference, on each instruction set, on the emulated GPU and on a real one.
/// It skips those that this machine lacks.
class EachBackend : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override;

  RuntimeOptions options;
  Runtime runtime;
  const Runtime reference{{.backend = "reference"}};
};

/// Makes the cuda back end load this file of the build. Returns whether it exists.
bool use_plugin(const std::string& file);

/// Makes it load the emulator, and returns one of that plug-in's exports. Null if it was not built.
void* emulator_symbol(const char* name);

template <class Error = std::invalid_argument, class Call>
void expect_refusal(const Call& call, const char* words) {
  EXPECT_THAT(call, testing::ThrowsMessage<Error>(testing::HasSubstr(words)));
}

/// Calls `check(Real{})` for both precisions.
template <class Check>
void in_both_precisions(const Check& check) {
  {
    SCOPED_TRACE("float64");
    check(double{});
  }
  SCOPED_TRACE("float32");
  check(float{});
}

}  // namespace fusegrad::test

#define FUSEGRAD_RUN_ON(suite, ...)                               \
  INSTANTIATE_TEST_SUITE_P(, suite, testing::Values(__VA_ARGS__), \
                           [](const auto& named) { return named.param; })
#define FUSEGRAD_GPUS "emulated_gpu", "gpu"
#define FUSEGRAD_FAST_BACKENDS "baseline", "avx2", "avx512", FUSEGRAD_GPUS
#define FUSEGRAD_ALL_BACKENDS "reference", FUSEGRAD_FAST_BACKENDS
