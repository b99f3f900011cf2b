#include "fusegrad/gradient_checker.hpp"

#include <cmath>
#include <stdexcept>

#include <gmock/gmock.h>

namespace fusegrad::test {
namespace {

/// In mixed units, and far from 0.
Estimate star() { return {.mean = {6.4e6, 2e-5}, .cov = {4e-2, 1e-7, 1e-7, 1e-12}}; }

Gradient nll(const Estimate& x) {
  const std::vector<double> target{6.4e6 + 0.3, 2.1e-5};
  const auto result = Runtime().gradients<double>(Cost("nll"), {2, x.mean, x.cov}, {.mean = target});
  return {result.cost[0], result.grad_mean, result.grad_cov};
}

TEST(TheGradientChecker, PassesARightGradient) {
  const GradientCheck check = check_gradient(nll, star());
  EXPECT_TRUE(check.ok) << check.report;
  EXPECT_EQ(check.report, "");
}

TEST(TheGradientChecker, NamesADoubledOffDiagonal) {
  const auto doubled = [](const Estimate& x) {
    Gradient gradient = nll(x);
    gradient.grad_cov[1] = gradient.grad_cov[2] *= 2;
    return gradient;
  };
  const GradientCheck check = check_gradient(doubled, star());
  EXPECT_FALSE(check.ok);
  EXPECT_THAT(check.report, testing::MatchesRegex("grad_cov_1_0 is [^\n]*\n"));
}

TEST(TheGradientChecker, NeedsTheCostOfAFunctionThatGivesNone) {
  const auto gradient = [](const Estimate& x) { return std::vector{std::cos(x.mean[0])}; };
  const Estimate at{{1}, {1}};
  EXPECT_THROW(check_gradient(gradient, at), std::invalid_argument);
  EXPECT_TRUE(
      check_gradient(gradient, at, {.value = [](const Estimate& x) { return std::sin(x.mean[0]); }}).ok);
  EXPECT_FALSE(
      check_gradient(gradient, at, {.value = [](const Estimate& x) { return std::cos(x.mean[0]); }}).ok);
  EXPECT_FALSE(check_gradient(gradient, at, {.value = [](const Estimate&) { return NAN; }}).ok);
}

}  // namespace
}  // namespace fusegrad::test
