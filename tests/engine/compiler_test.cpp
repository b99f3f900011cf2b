/// What the compiler says and keeps, and what a `Cost` knows about itself.
#include <thread>

#include "engine/api/cost_definition.hpp"
#include "tests/support/each_backend.hpp"

namespace fusegrad::test {
namespace {

std::shared_ptr<const engine::Program> program_of(const Cost& cost) {
  return engine::CostDefinition::of(cost).program;
}

TEST(TheCompiler, PointsAtAMistake) {
  EXPECT_THAT([] { return compile("trace(S + m)"); },
              testing::ThrowsMessage<CompileError>(testing::StrEq(
                  "column 9: cannot take a matrix plus a vector\n  trace(S + m)\n          ^")));
}

TEST(TheCompiler, NamesTheColumnAndCauseOfEachKindOfMistake) {
  for (const auto& [source, words] : std::vector<std::pair<std::string, const char*>>{
           {"", "column 1: expected a number, a name or ("},
           {"1 + wasserstien", "column 5: unknown name 'wasserstien'; the nearest is wasserstein"},
           {"trace(s)", "column 7: unknown name 's'; the nearest is S"},
           {"det(S)", "column 1: there is no function named 'det'; the nearest is logdet"},
           {"sqr(2)", "column 1: there is no function named 'sqr'; the nearest is sqrt"},
           {"kl(m)", "column 1: kl is not a function"},
           {"sqrt", "column 1: sqrt is a function"},
           {"2 m[0]", "column 3: expected an operator"},
           {"m[0]**2", "column 5: a power is written with ^"},
           {"(1 + 2", "column 7: expected )"},
           {"1)", "column 2: this ) closes nothing"},
           {"e*e", "column 2: cannot take a vector times a vector; for their inner product write dot"},
           {"e/S", "column 2: cannot take a vector over a matrix; use solve"},
           {"S^2", "column 2: cannot take a matrix to the power of a number"},
           {"S*e", "column 1: a cost must be a number, and this is a vector"},
           {"S[0]", "column 2: a matrix takes two indices"},
           {"m[-1]", "column 3: expected an index from 0 to 31"},
           {"m[32]", "expected an index from 0 to 31"},
           {"exp(m)", "column 1: exp takes a number, not a vector"},
           {"max(1)", "column 1: max takes two numbers, not a number"},
           {"1e999", "column 1: this is not a number, or it is out of range"},
           {"disagreement", "the cost of a group"},
           {"innovation", "the cost of a message in its track"},
           {std::string(65, '(') + "1" + std::string(65, ')'),
            "column 66: an expression nests at most 64 deep"},
           {std::string(4096, ' ') + "1", "at most 4096 characters"}}) {
    expect_refusal<CompileError>([&] { return compile(source); }, words);
  }
  EXPECT_TRUE(compile(std::string(64, '(') + "1" + std::string(64, ')')).is_expression());
}

TEST(TheCompiler, RefusesParametersThatCannotBeMeant) {
  expect_refusal([] { return compile("1", {{{"S", 1}}}); }, "cannot be named 'S'");
  expect_refusal([] { return compile("huber", {{{"detla", 1}}}); }, "is delta meant?");
  expect_refusal([] { return compile("huber", {{{"delta", 0}}}); }, "delta must be positive");
  expect_refusal([] { return compile("a", {{{"a", 1}}}).with({{"b", 1}}); }, "no parameter 'b'; it has a");
}

TEST(TheCompiler, ComputesACommonSubexpressionOnce) {
  const auto program = program_of(compile("dot(e, solve(S + T, e)) + logdet(T + S) + trace(inv(S + T))"));
  for (const kernels::Op op : {kernels::Op::cholesky, kernels::Op::solve, kernels::Op::inverse}) {
    EXPECT_EQ(std::ranges::count(program->schedule({}).code, op, &kernels::Instruction::op), 1);
  }
}

TEST(TheCache, ServesEveryValueOfAParameter) {
  const Context context;
  const Cost first = context.compile("a*m[0]", {{{"a", 1}}});
  const Cost second = context.compile("a*m[0]", {{{"a", 2}}});
  EXPECT_EQ(program_of(first), program_of(second));
  EXPECT_NE(first, second);
  EXPECT_EQ(first.with({{"a", 2}}), second);
  EXPECT_NE(program_of(context.compile("a*m[0]", {{{"a", 1}, {"b", 1}}})), program_of(first));
  const std::vector<double> five{5};
  EXPECT_EQ(Runtime().gradients<double>(first.with({{"a", 3}}), {1, five, five}).cost[0], 15);
}

TEST(TheCache, ForgetsTheLeastRecentlyUsed) {
  const Context context;
  const Cost kept = context.compile("m[0]");
  const Cost lost = context.compile("m[1]");
  for (std::size_t k = 2; k < Context::kCacheSize; ++k) static_cast<void>(context.compile(std::to_string(k)));
  EXPECT_EQ(context.compile("m[0]"), kept);
  static_cast<void>(context.compile("m[2]"));
  EXPECT_EQ(context.compile("m[0]"), kept);
  EXPECT_NE(program_of(context.compile("m[1]")), program_of(lost));
}

TEST(TheCache, GivesEveryThreadTheSameProgram) {
  const Context context;
  std::vector<std::vector<Cost>> seen(4);
  {
    std::vector<std::jthread> threads;
    threads.reserve(seen.size());
    for (std::vector<Cost>& own : seen) {
      threads.emplace_back([&] {
        for (int k = 0; k < 100; ++k) own.push_back(context.compile(std::to_string(k) + "*nll"));
      });
    }
  }
  EXPECT_THAT(seen, testing::Each(seen[0]));
}

TEST(Wrappers, ComeOffOneByOneOrAllAtOnce) {
  const Cost original("nll");
  const Cost inner = scaled(original, 2);
  const Cost outer = clipped(inner, 1);
  EXPECT_FALSE(original.is_wrapped());
  EXPECT_TRUE(outer.is_wrapped());
  EXPECT_EQ(outer.unwrap(), inner);
  EXPECT_EQ(outer.unwrap_all(), Cost("nll"));
  EXPECT_EQ(original.unwrap(), original);
  EXPECT_EQ(outer.info().name, "nll");
  expect_refusal([&] { return clipped(original, 0); }, "positive");
}

TEST(Wrappers, TimeByTheContextsClock) {
  const Context context;
  std::chrono::steady_clock::time_point now;
  context.set_clock([&] { return now += std::chrono::seconds(2); });
  const auto timer = std::make_shared<CostTimer>();
  const std::vector<double> three{1, 2, 3};
  const auto result =
      Runtime(context).gradients<double>(scaled(timed(Cost("trace"), timer), 2), {1, three, three});
  EXPECT_EQ(result.cost, (std::vector<double>{2, 4, 6}));
  EXPECT_EQ(timer->calls, 1);
  EXPECT_EQ(timer->estimates, 3);
  EXPECT_EQ(timer->nanoseconds, 2'000'000'000);
}

}  // namespace
}  // namespace fusegrad::test
