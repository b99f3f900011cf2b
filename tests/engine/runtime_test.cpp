/// Misuse, and the choice of a back end.
#include <array>
#include <stdexcept>

#include <gmock/gmock.h>

#include "engine/backends/cuda/plugin.hpp"
#include "engine/execute/router.hpp"
#include "tests/support/each_backend.hpp"
#include "tests/support/gaussians.hpp"

namespace fusegrad::test {
namespace {

using testing::HasSubstr;
using Indices = std::vector<Index>;

TEST(Misuse, OfArraysNamesTheSizes) {
  const Runtime runtime;
  const Cost kl("kl");
  const std::vector<double> four(4);
  const std::vector<double> six(6);
  const std::vector<double> eight(8);
  const Estimates<> two{.dim = 2, .mean = four, .cov = eight};
  expect_refusal([&] { return runtime.gradients<double>(kl, {0, four, eight}); },
                 "dim must be from 1 to 512, not 0");
  expect_refusal([&] { return runtime.gradients<double>(kl, {513, {}, {}}); }, "not 513");
  expect_refusal([&] { return runtime.gradients<double>(kl, {3, four, eight}); },
                 "not a multiple of dim = 3");
  expect_refusal([&] { return runtime.gradients<double>(kl, {2, four, six}); }, "cov has 6 values");
  expect_refusal([&] { return runtime.gradients(kl, two, {.mean = six}); }, "give 2 for all, or 4");
  expect_refusal([&] { return runtime.gradients(kl, two, {.cov = six}); }, "give 4 for all, or 8");
  expect_refusal([&] { return runtime.gradients(kl, two, {.mean = six, .index = Indices{0, 3}}); },
                 "at least 4 targets");
  expect_refusal([&] { return runtime.gradients(kl, two, {.mean = six, .index = Indices{0}}); },
                 "index has 1 values");
  expect_refusal([&] { return runtime.fuse(Rule::average, two, Indices{0}); }, "group has 1 values");
  expect_refusal([&] { return runtime.fuse(Rule::average, two, Indices{0, -1}); }, "group holds -1");
  auto one_result = runtime.gradients<double>(kl, {2, {four.data(), 2}, four});
  expect_refusal([&] { runtime.gradients_into(two, {{kl, {}, one_result.spans()}}); },
                 "cost has 1 values, but needs 2");
  expect_refusal([&] { runtime.fuse_into(Rule::average, two, {Indices{0, 4}, 3}, {}); }, "its count is 3");
  expect_refusal([&] { return runtime.newest({.sender = Indices{0}}); }, "object has 0 entries");
}

TEST(Misuse, OfASettingNamesItsRange) {
  const Gaussians<> one{2, {0, 0}, {1, 0, 0, 1}};
  const auto fuse = [&](const Fusion& fusion, const Sensors& sensors) {
    return [=] { return Runtime().fuse(fusion, one.estimates(), Indices{0}, sensors); };
  };
  expect_refusal(fuse({Rule::average, Weights::trace}, {}), "only intersection");
  expect_refusal(fuse({Rule::intersection, Weights::det, -1}, {}), "smoothing");
  expect_refusal(fuse(Rule::average, {.axes = {2}}), "dim = 2 lack");
  expect_refusal(fuse(Rule::average, {.axes = {1, 1}}), "twice");
  expect_refusal(fuse(Rule::average, {.axes = {1}, .angles = {1}}), "new numbers");
  expect_refusal(fuse(Rule::average, {.gate = 95}), "probability");
  expect_refusal(fuse(Rule::average, {.min_variance = kNan}), "variance");
  expect_refusal([] { return Cost("huber", {{"nu", 1}}); }, "it has delta");
  expect_refusal([] { return Cost("student-t", {{"nu", 0}}); }, "positive");
  expect_refusal([&] { return Runtime().gradients(Cost("disagreement"), one.estimates()); },
                 "gradients_through");
  expect_refusal([&] { return Runtime().pull_back(Rule::average, one.estimates(), Indices{0}, {}); },
                 "needs 2");
}

TEST(Misuse, OfANameListsTheKnownOnes) {
  expect_refusal([] { return Cost("NLL"); }, "nll");
  expect_refusal([] { return rule_named("mean"); }, "average, mixture");
  expect_refusal([] { return Runtime({.backend = "tpu"}); }, "auto, cpu, cuda, debug, gpu, reference");
  expect_refusal([] { return Runtime({.instruction_set = "mmx"}); }, "baseline");
  expect_refusal([] { return Runtime({.threads = -1}); }, "threads");
}

using AnEmptyBatch = EachBackend;

TEST_P(AnEmptyBatch, GivesAnEmptyResult) {
  EXPECT_TRUE(runtime.gradients(Cost("kl"), Estimates<>{.dim = 3}).status.empty());
  EXPECT_TRUE(runtime.fuse(Rule::average, Estimates<>{.dim = 3}, {}).status.empty());
  EXPECT_TRUE(runtime.newest({}).empty());
}

FUSEGRAD_RUN_ON(AnEmptyBatch, FUSEGRAD_ALL_BACKENDS);

constexpr Index kMany = 10'000'000;

bool goes_to_gpu(engine::Router& router, const engine::Load& load) {
  bool on_gpu = false;
  router.dispatch(&Routes::cost, load, {}, [&](const engine::Destination& destination) {
    on_gpu = destination.backend.gpu() != nullptr;
  });
  return on_gpu;
}

TEST(Auto, StaysOnTheCpuWithoutAGpu) {
  use_plugin("no-such-plugin.so");
  expect_refusal<std::runtime_error>([] { return Runtime({.backend = "cuda"}); }, "no-such-plugin.so");
  std::string logged;
  engine::Router router({.threads = 1}, [&](LogLevel, std::string_view text) { logged = text; });
  EXPECT_FALSE(goes_to_gpu(router, {32, kMany, 1}));
  EXPECT_THAT(logged, HasSubstr("no-such-plugin.so"));
}

TEST(Auto, SendsOnlyBatchesWithMuchWorkForEachByteToTheGpu) {
  if (emulator_symbol("fusegrad_open_cuda") == nullptr) GTEST_SKIP() << "needs the CUDA toolkit";
  engine::Router router({.threads = 1}, {});
  EXPECT_FALSE(goes_to_gpu(router, {32, 1000, 1})) << "too few to be worth starting CUDA";
  EXPECT_TRUE(goes_to_gpu(router, {32, kMany, 1}));
  EXPECT_TRUE(goes_to_gpu(router, {32, 1000, 1})) << "now that it has started";
  EXPECT_FALSE(goes_to_gpu(router, {32, 5, 1}));
  EXPECT_FALSE(goes_to_gpu(router, {3, kMany, 1}));
  EXPECT_TRUE(goes_to_gpu(router, {3, kMany, 15}));
  EXPECT_FALSE(goes_to_gpu(router, {3, kMany, 15, 10})) << "ten groups would take ten blocks";
  EXPECT_TRUE(goes_to_gpu(router, {64, kMany, 1}));
  engine::Router cpu({.backend = "cpu"}, {});
  EXPECT_FALSE(goes_to_gpu(cpu, {32, kMany, 1}));
}

TEST(Auto, FallsBackOnTheCpuWhenTheGpuIsFull) {
  if (emulator_symbol("fusegrad_open_cuda") == nullptr) GTEST_SKIP() << "needs the CUDA toolkit";
  engine::Router router({.threads = 1}, [](LogLevel, std::string_view) {});
  std::vector<bool> tried;
  router.dispatch(&Routes::cost, {32, kMany, 1}, {}, [&](const engine::Destination& destination) {
    tried.push_back(destination.backend.gpu() != nullptr);
    if (tried.back()) throw engine::OutOfMemory("full");
  });
  EXPECT_EQ(tried, (std::vector{true, false}));
}

TEST(Auto, LeavesAGpuThatHasFailed) {
  if (emulator_symbol("fusegrad_open_cuda") == nullptr) GTEST_SKIP() << "needs the CUDA toolkit";
  engine::Router router({.threads = 1}, [](LogLevel, std::string_view) {});
  router.dispatch(&Routes::cost, {32, kMany, 1}, {}, [](const engine::Destination& destination) {
    if (destination.backend.gpu() != nullptr) throw engine::GpuFailure("busy");
  });
  EXPECT_FALSE(goes_to_gpu(router, {32, kMany, 1}));
}

TEST(ThePlugin, RefusesALibraryFromAnotherBuild) {
  const auto open = reinterpret_cast<decltype(&fusegrad_open_cuda)>(emulator_symbol("fusegrad_open_cuda"));
  if (open == nullptr) GTEST_SKIP() << "needs the CUDA toolkit";
  std::array<char, 100> error{};
  EXPECT_EQ(open("another", 0, error.data(), error.size()), nullptr);
  EXPECT_THAT(error.data(), HasSubstr("another build"));
}

}  // namespace
}  // namespace fusegrad::test
