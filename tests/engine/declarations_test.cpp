/// What holds for every operation. Nothing here names one, so a new one is tested as soon as it is declared.
#include <algorithm>
#include <numeric>

#include "tests/support/each_backend.hpp"
#include "tests/support/examples.hpp"
#include "tests/support/finite_differences.hpp"
#include "tests/support/matchers.hpp"

namespace fusegrad::test {
namespace {

/// The examples' covariances have a κ of 5, and what is made of them, such as H S Hᵀ + R, somewhat more.
constexpr double kCondition = 50;

/// None shared, every other port in both ways, and all.
constexpr std::array kSharing{0U, 0x55555555U, 0xaaaaaaaaU, ~0U};

using EveryOperation = EachBackend;

TEST_P(EveryOperation, HasTheGradientsThatFiniteDifferencesFind) {
  for (unsigned seed = 0; const auto& [name, operation] : every_operation()) {
    for (const unsigned shared : kSharing) {
      SCOPED_TRACE(testing::Message() << name << ", sharing " << shared);
      const Example example(operation, {.d = 3, .k = shared % 2 == 0 ? 2 : 4, .shared = shared}, ++seed);
      expect_finite_differences(example, runtime, reference, seed);
    }
  }
}

TEST_P(EveryOperation, GivesAGradientWhicheverOthersAreWanted) {
  for (const auto& [name, operation] : every_operation()) {
    const Example example(operation, {.shared = 4}, 1);
    const Numbers all = example.run(runtime, example.wrt());
    for (const std::string& input : example.wrt()) {
      const Numbers one = example.run(runtime, {input});
      EXPECT_EQ(
          std::ranges::count_if(one, [](const auto& array) { return array.first.starts_with("grad_"); }), 1);
      for (const auto& [result, values] : one)
        EXPECT_TRUE(same_bits(values, all.at(result))) << name << ": " << result << " with " << input;
    }
  }
}

TEST_P(EveryOperation, SetsAsideABadItemAndLeavesItOutOfSums) {
  for (const auto& [name, operation] : every_operation()) {
    SCOPED_TRACE(name);
    Example example(operation, {.items = 10, .shared = ~3U}, 2);
    example.inputs["cov"][9 * 9 + 4] = -1;
    const Numbers got = example.run(runtime, example.wrt());
    const std::vector<double>& status = got.at(got.contains("status") ? "status" : "member_status");
    EXPECT_EQ(status.back(), static_cast<double>(Status::negative_variance));
    EXPECT_EQ(status.front(), 0);

    example.shapes["mean"][0] = example.shapes["cov"][0] = 9;
    for (auto& [input, values] : example.inputs) {
      std::vector<std::size_t>& shape = example.shapes[input];
      if (!shape.empty() && shape.front() == 10) shape.front() = 9;
      values.resize(std::reduce(shape.begin(), shape.end(), std::size_t{1}, std::multiplies()));
    }
    for (const auto& [result, values] : example.run(runtime, example.wrt())) {
      std::vector<double> kept = got.at(result);
      const std::vector<double> rest(kept.begin() + std::ssize(values), kept.end());
      kept.resize(values.size());
      EXPECT_TRUE(agree<double>(kept, values, kCondition)) << result;
      if (result.ends_with("status") || result == "segment") continue;
      const bool is_sum = operation.name == "pairwise" && result.starts_with("grad_");
      EXPECT_TRUE(is_sum ? std::ranges::count(rest, 0) == std::ssize(rest) : all_nan(rest)) << result;
    }
  }
}

TEST_P(EveryOperation, TakesAnEmptyBatch) {
  for (const auto& [name, operation] : every_operation()) {
    const Example example(operation, {.items = 0, .others = 0, .shared = ~3U}, 3);
    for (const auto& [result, values] : example.run(runtime, example.wrt()))
      EXPECT_EQ(std::ranges::count(values, 0), std::ssize(values)) << name << ": " << result;
  }
}

TEST_P(EveryOperation, RunsOnVariables) {
  for (const auto& [name, operation] : every_operation()) {
    const Example example(operation, {.shared = 4}, 4);
    Bindings bindings;
    for (const auto& [input, values] : example.typed(Precision::f64).by_name) {
      const std::string& variable = bindings[input] = "my_" + input;
      const auto& shape = example.shapes.at(input);
      std::visit([&]<class T>(const std::vector<T>& own) { runtime.set_var<T>(variable, own, shape); },
                 values);
    }
    runtime.apply_to_vars(example.operation, bindings, with_optional_outputs(operation, example.wrt()));
    for (const auto& [result, values] : example.run(runtime, example.wrt())) {
      if (runtime.get_var_meta(result).precision != VarType::f64) continue;
      EXPECT_TRUE(same_bits(runtime.get_var<double>(result), values)) << name << ": " << result;
    }
  }
}

FUSEGRAD_RUN_ON(EveryOperation, FUSEGRAD_ALL_BACKENDS);

using EveryKernel = EachBackend;

TEST_P(EveryKernel, AgreesWithTheReferenceAtEachSize) {
  for (const auto& [name, operation] : every_operation()) {
    for (const auto& [d, k] : {std::pair{1, 1}, {2, 3}, {6, 2}, {9, 13}, {33, 5}}) {
      if (!Example::suits(operation, d)) continue;
      if (operation.fusion && operation.fusion->rule == Rule::sample && operation.cost && d > 2)
        continue;  // Too few members
      const Example example(
          operation, {.d = d, .k = k, .items = d > 32 ? 4 : 35, .others = 2, .shared = d % 2 * 12U}, d);
      in_both_precisions([&]<class Real>(Real) {
        const Precision precision = std::is_same_v<Real, float> ? Precision::f32 : Precision::f64;
        const Numbers got = example.run(runtime, example.wrt(), precision);
        for (const auto& [result, want] : example.run(reference, example.wrt(), precision))
          EXPECT_TRUE(agree<Real>(got.at(result), want, kCondition))
              << name << " at d = " << d << ": " << result;
      });
    }
  }
}

TEST_P(EveryKernel, HasTheSameBitsForAnyThreadsAndChunks) {
  RuntimeOptions cut = options;
  cut.threads = 1;
  cut.chunk_bytes = 20'000;
  for (const auto& [name, operation] : every_operation()) {
    if (operation.cost && !name.ends_with("student-t") && !name.ends_with("parts")) continue;
    const Example example(
        operation,
        {.items = operation.fusion ? 2000 : 700, .others = operation.fusion ? 150 : 5, .shared = 20}, 5);
    const Numbers want = example.run(Runtime(cut), example.wrt());
    for (const auto& [result, values] : example.run(runtime, example.wrt()))
      EXPECT_TRUE(same_bits(values, want.at(result))) << name << ": " << result;
  }
}

FUSEGRAD_RUN_ON(EveryKernel, FUSEGRAD_FAST_BACKENDS);

}  // namespace
}  // namespace fusegrad::test
