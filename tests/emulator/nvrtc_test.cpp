/// Expressions that are compiled while the program runs. NVRTC makes their cubins, which only a card could
/// run, and g++ compiles the same source for the emulator.
#include "engine/backends/cuda/device/nvrtc.hpp"

#include <algorithm>
#include <cstdlib>
#include <iterator>

#include "tests/support/emulated.hpp"
#include "tests/support/examples.hpp"
#include "tests/support/expressions.hpp"
#include "tests/support/matchers.hpp"

namespace fusegrad::test {
namespace {

constexpr double kCondition = 9;

class Compiled : public Emulated {
 protected:
  template <class Real>
  void expect_right(const Cost& cost, int dim, const Runtime& on) const {
    Sampler sampler(dim, dim);
    const auto estimates = sampler.draw<Real>(37, 3);
    const auto targets = sampler.draw<Real>(1, 3);
    EXPECT_TRUE(agree(on.gradients(cost, estimates.estimates(), targets.targets()),
                      reference.gradients(cost, estimates.estimates(), targets.targets()), kCondition));
  }
};

TEST_P(Compiled, EveryExpressionBecomesACubin) {
  std::vector<Cost> all;
  std::ranges::transform(kSources, std::back_inserter(all),
                         [](const char* source) { return compile(source); });
  for (const auto& [name, operation] : every_operation()) {
    if (operation.cost && (name == "cost of parts" || name == "cost of matrices"))
      all.push_back(*operation.cost);
  }
  for (const Cost& cost : all) expect_right<double>(cost, 3, runtime);
  for (const int dim : {1, 5, 6}) expect_right<double>(all[0], dim, runtime);
  std::string every_part = "0";
  for (const CostInfo& info : costs()) every_part += info.of_group ? "" : '+' + std::string(info.name);
  std::ranges::replace(every_part, '-', '_');
  expect_right<float>(compile(every_part), 2, runtime);
  ASSERT_EQ(gpu->asked_to_compile.size(), all.size() + 4);
  for (std::size_t k = 0; const std::string& function : gpu->asked_to_compile) {
    const engine::Cubin cubin = engine::compile_cubin(function, std::array{90, 80, 75}[k++ % 3]);
    EXPECT_THAT(cubin.code, testing::StartsWith("\177ELF")) << function;
    EXPECT_THAT(cubin.code, testing::HasSubstr(cubin.symbol));
  }
}

TEST_P(Compiled, AnExpressionAgreesWithTheReference) {
  gpu->compiles = true;
  expect_right<double>(compile(std::string(kSources[1]) + " + " + kSources[5] + " + " + kSources[6]), 3,
                       runtime);
  EXPECT_EQ(gpu->asked_to_compile.size(), 1);
}

TEST_P(Compiled, AnExpressionIsCompiledOnceForAnyParameters) {
  for (const double a : {2.0, 3.0}) expect_right<double>(compile("a*kl", {{{"a", a}}}), 2, runtime);
  EXPECT_EQ(gpu->asked_to_compile.size(), 1);
}

TEST_P(Compiled, TheInterpreterTakesTheRest) {
  expect_right<double>(compile(kSources[0]), 7, runtime);
  setenv("FUSEGRAD_NVRTC", "0", 1);
  expect_right<double>(compile(kSources[0]), 3, Runtime(options));
  unsetenv("FUSEGRAD_NVRTC");
  EXPECT_THAT(gpu->asked_to_compile, testing::IsEmpty());
  EXPECT_THAT(engine::compile_cubin("a card that NVRTC does not know", 1).code, testing::IsEmpty());
}

FUSEGRAD_RUN_ON(Compiled, "emulated_gpu");

}  // namespace
}  // namespace fusegrad::test
