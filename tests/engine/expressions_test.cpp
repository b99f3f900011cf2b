/// What expressions and wrappers compute.
#include "tests/support/expressions.hpp"

#include <cmath>
#include <numbers>

#include "fusegrad/gradient_checker.hpp"
#include "tests/support/each_backend.hpp"
#include "tests/support/matchers.hpp"

namespace fusegrad::test {
namespace {

class Expressions : public EachBackend {
 protected:
  [[nodiscard]] Gradients<> at(const std::string& source, const std::vector<double>& mean) const {
    return at(compile(source), mean);
  }

  [[nodiscard]] Gradients<> at(const Cost& cost, const std::vector<double>& mean) const {
    return runtime.gradients<double>(cost, {2, mean, cov});
  }

  const std::vector<double> cov{2, 1, 1, 3};
};

TEST_P(Expressions, HaveTheGradientsOfTheirValues) {
  for (const int dim : {2, 5}) {
    Sampler sampler(dim, dim);
    const auto target = sampler.draw<double>(1, 3);
    const Estimate estimate{sampler.mean(), sampler.cov(3)};
    for (const char* source : kSources) {
      const auto function = [&, cost = compile(source)](const Estimate& x) {
        const auto result = runtime.gradients<double>(cost, {dim, x.mean, x.cov}, target.targets());
        return Gradient(result.cost[0], result.grad_mean, result.grad_cov);
      };
      const GradientCheck check = check_gradient(function, estimate);
      EXPECT_TRUE(check.ok) << source << '\n' << check.report;
    }
  }
}

TEST_P(Expressions, AgreeWithTheReferenceAtEverySize) {
  constexpr double kMildCondition = 3;
  in_both_precisions([&]<class Real>(Real) {
    for (const int dim : {2, 3, 6, 7, 32}) {
      Sampler sampler(dim, dim);
      const auto estimates = sampler.draw<Real>(dim < 32 ? 37 : 3, kMildCondition);
      const auto targets = sampler.draw<Real>(1, kMildCondition);
      for (const char* source : kSources) {
        const Cost cost = compile(source);
        EXPECT_TRUE(agree(runtime.gradients(cost, estimates.estimates(), targets.targets()),
                          reference.gradients(cost, estimates.estimates(), targets.targets()),
                          kMildCondition * kMildCondition))
            << source << " at d = " << dim;
      }
    }
  });
}

TEST_P(Expressions, FollowTheOrderOfOperations) {
  for (const auto& [source, value] :
       std::vector<std::pair<std::string, double>>{{"-2^2", -4},
                                                   {"2^3^2", 512},
                                                   {"2^-1", 0.5},
                                                   {"8/4/2", 1},
                                                   {"8-4-2", 2},
                                                   {"1+2*3", 7},
                                                   {"- -m[1]^2", 16},
                                                   {"m'*S*m", 90},
                                                   {"(m*m')[0,1]", 12},
                                                   {"S'[0,1]+.5e1", 6},
                                                   {"trace", 5},
                                                   {"trace(T)", 0},
                                                   {"cos(pi)", -1},
                                                   {"logdet(S*S)", std::log(25)},
                                                   {"softplus(1000)", 1000},
                                                   {"0^0", 1},
                                                   {"atan2(0, 0)", 0}}) {
    EXPECT_TRUE(matches<double>(at(source, {3, 4}).cost, {value})) << source;
  }
}

TEST_P(Expressions, GiveEachBuiltInCostItsOwnDefaultsAndParameter) {
  EXPECT_TRUE(agree(at("kl + trace(T)", {3, 4}), at(Cost("kl"), {3, 4}), 1));
  EXPECT_TRUE(
      agree(at(compile("student_t", {{{"nu", 9}}}), {3, 4}), at(Cost("student-t", {{"nu", 9}}), {3, 4}), 1));
}

TEST_P(Expressions, PassNoGradientThroughABranchNotTaken) {
  const auto result = at("sqrt(max(0, m[0])) + m[1]", {-1, 5});
  EXPECT_EQ(result.cost[0], 5);
  EXPECT_EQ(result.grad_mean, (std::vector<double>{0, 1}));
}

TEST_P(Expressions, SetAsideWhatTheyCannotCompute) {
  for (const char* source : {"log(m[0])", "max(sqrt(m[0]), 1)", "min(1, sqrt(m[0]))", "exp(m[1]^9)"}) {
    EXPECT_EQ(at(source, {-1, 5}).status[0], Status::not_finite) << source;
  }
  for (const char* source : {"logdet(T)", "trace(inv(-S))", "trace(inv(m*(S*m)'))"}) {
    EXPECT_EQ(at(source, {-0.1, 0.7}).status[0], Status::not_positive_definite) << source;
  }
  const std::vector<double> zeros(4);
  EXPECT_EQ(runtime.gradients<double>(compile("1 + kl"), {2, {zeros.data(), 2}, zeros}).status[0],
            Status::not_positive_definite);
  expect_refusal([&] { return at("m[2]", {0, 0}); }, "uses axis 2, but these estimates have axes 0 to 1");
  expect_refusal([&] { return runtime.gradients<double>(compile("1"), {.dim = 33}); }, "stop at d = 32");
}

TEST_P(Expressions, GoThroughARule) {
  Sampler sampler(9, 3);
  const std::vector<Index> group = sampler.groups({3, 20, 1});
  const auto members = sampler.draw<double>(24);
  const auto through = [&](const Cost& cost) {
    return runtime.gradients_through(cost, Rule::information, members.estimates(), group);
  };
  EXPECT_TRUE(
      agree(through(compile("0.5*(e'*inv(S)*e + logdet(S) + 3*log(2*pi))")), through(Cost("nll")), 10));
}

TEST_P(Expressions, TakeWrappersInOrder) {
  const Cost cost = compile("3*m[0] + 4*S[0,0]");
  const auto check = [&](const Cost& wrapped, double value, double length) {
    const auto result = at(wrapped, {1, 0});
    EXPECT_TRUE(matches<double>(result.cost, {value}));
    EXPECT_TRUE(matches<double>(result.grad_mean, {0.6 * length, 0}));
    EXPECT_TRUE(matches<double>(result.grad_cov, {0.8 * length, 0, 0, 0}));
  };
  check(scaled(cost, -2), -22, -10);
  check(clipped(cost, 6), 11, 5);
  check(clipped(scaled(cost, -2), 1), -22, -1);
  check(scaled(clipped(cost, 1), -2), -22, -2);
  check(scaled(cost, 0), 0, 0);
  EXPECT_EQ(at(scaled(cost, 1e308), {1, 0}).status[0], Status::not_finite);
}

FUSEGRAD_RUN_ON(Expressions, FUSEGRAD_ALL_BACKENDS);

}  // namespace
}  // namespace fusegrad::test
