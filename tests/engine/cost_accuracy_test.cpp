#include <functional>
#include <numeric>
#include <set>

#include "tests/support/each_backend.hpp"
#include "tests/support/hard_inputs.hpp"

namespace fusegrad::test {
namespace {

bool is_one_of(std::string_view name, const std::set<std::string_view>& names) {
  return names.contains(name);
}

/// An estimate and its target, with the exact results that set the scales.
struct Item {
  int dim;
  Values s;
  Values t;
  double u_kappa;
  double value;
  Values grad_mean;
  Values grad_cov;
};

double value_scale(std::string_view cost, const Item& x) {
  const double size = std::abs(x.value);
  if (is_one_of(cost, {"kl", "reverse-kl", "bhattacharyya", "hellinger"}))
    return size + std::sqrt(size) + x.u_kappa;
  if (is_one_of(cost, {"nll", "student-t", "logdet"})) return size + x.dim;
  if (cost != "wasserstein") return size;
  double traces = 0;
  for (int i = 0; i < x.dim; ++i) traces += x.s[i * x.dim + i] + x.t[i * x.dim + i];
  return size + std::sqrt(size * traces) + x.dim * x.u_kappa * traces;
}

/// The σ of the matrix that the error is divided by.
Values sigma_of(std::string_view cost, const Item& x) {
  if (is_one_of(cost, {"quadratic", "expected-quadratic", "kl"})) return sigmas(x.t, x.dim);
  if (is_one_of(cost, {"reverse-kl", "chance"})) return sigmas(x.s, x.dim);
  Values sum(x.s.size());
  std::ranges::transform(x.s, x.t, sum.begin(), std::plus{});
  return sigmas(sum, x.dim);
}

Values grad_cov_unit(std::string_view cost, const Item& x) {
  Values y = inverse_sigmas(x.s);
  std::ranges::transform(y, inverse_sigmas(x.t), y.begin(),
                         [](double a, double b) { return std::hypot(a, b); });
  if (cost == "wasserstein") std::ranges::fill(y, 1);
  return y;
}

class CostAccuracy : public EachBackend {
 protected:
  template <class Real>
  void check(std::string_view name, const Gaussians<Real>& estimates, const Gaussians<Real>& targets) {
    SCOPED_TRACE(name);
    const int dim = estimates.dim;
    const auto exact = [&](std::string_view cost) {
      return reference.gradients(Cost(cost), estimates.estimates(), targets.targets());
    };
    const auto got = runtime.gradients(Cost(name), estimates.estimates(), targets.targets());
    const auto want = exact(name);
    const auto scales = name == "hellinger" ? exact("bhattacharyya") : want;
    for (int n = 0; n < estimates.size(); ++n) {
      const Values s = estimates.cov_of(n);
      const Values t = targets.cov_of(n);
      const double bound = kPromise<Real> * std::max(condition_of(s), condition_of(t));
      if (bound > 32 * 0.01) continue;
      ASSERT_EQ(got.status[n], Status::ok);
      const Item item{dim,
                      s,
                      t,
                      bound / 32,
                      scales.cost[n],
                      values_of(scales.grad_mean, n, dim),
                      values_of(scales.grad_cov, n, dim * dim)};

      EXPECT_NEAR(got.cost[n], want.cost[n], bound * value_scale(name, item));
      EXPECT_TRUE(got.cost[n] >= 0 || is_one_of(name, {"linear", "nll", "student-t", "logdet"}));
      const Values per_sigma = reciprocals(sigma_of(name, item));
      EXPECT_LE(
          distance(per_sigma, false, values_of(got.grad_mean, n, dim), values_of(want.grad_mean, n, dim)),
          bound * distance(per_sigma, false, item.grad_mean));
      const Values unit = grad_cov_unit(name, item);
      EXPECT_LE(
          distance(unit, true, values_of(got.grad_cov, n, dim * dim), values_of(want.grad_cov, n, dim * dim)),
          bound * std::max(1.0, distance(unit, true, item.grad_cov)));
    }
  }
};

TEST_P(CostAccuracy, KeepsThePromise) {
  in_both_precisions([&]<class Real>(Real) {
    for_hard_inputs<Real>([&](Sampler& sampler, double condition) {
      const auto estimates = sampler.draw<Real>(3, condition);
      const auto targets = sampler.draw<Real>(3, condition);
      for (const CostInfo& info : costs()) {
        if (!info.of_group) check(info.name, estimates, targets);
      }
    });
  });
}

/// Only axes in like units get the quick polar factor, and these conditions lie on both sides of its limit.
TEST_P(CostAccuracy, KeepsThePromiseForWassersteinInLikeUnits) {
  in_both_precisions([&]<class Real>(Real) {
    for (const int dim : {2, 3, 6, 13, 40}) {
      Sampler sampler(dim, dim);
      for (const double condition : {1, 4, 12, 30, 100, 1000}) {
        SCOPED_TRACE(testing::Message() << "d = " << dim << ", condition " << condition);
        const auto estimates = sampler.draw<Real>(dim < 10 ? 20 : 2, condition);
        check("wasserstein", estimates, sampler.draw<Real>(estimates.size(), condition));
      }
    }
  });
}

TEST_P(CostAccuracy, KeepsThePromiseForNearlyEqualPairs) {
  in_both_precisions([&]<class Real>(Real) {
    for_hard_inputs<Real>([&](Sampler& sampler, double condition) {
      const auto targets = sampler.draw<Real>(4, condition);
      Gaussians<Real> estimates{targets.dim};
      for (int n = 0; n < targets.size(); ++n) {
        const double nudge = std::pow(std::numeric_limits<Real>::epsilon(), (n + 1.0) / targets.size());
        Values cov = sampler.cov(condition);
        std::ranges::transform(targets.cov_of(n), cov, cov.begin(),
                               [&](double a, double b) { return a + nudge * b; });
        estimates.add(targets.mean_of(n), cov);
      }
      for (const char* name : {"kl", "reverse-kl", "bhattacharyya", "hellinger", "wasserstein"})
        check(name, estimates, targets);
    });
  });
}

TEST_P(CostAccuracy, WassersteinKeepsThePromiseWhenEachAxisDwarfsTheNext) {
  in_both_precisions([&]<class Real>(Real) {
    const double step = std::sqrt(std::numeric_limits<Real>::epsilon()) / 4;
    for (const int dim : {3, 4}) {
      Sampler sampler(dim, dim, 1, 0);
      const auto graded = [&] {
        auto drawn = sampler.draw<Real>(8, 10);
        for (std::size_t k = 0; k < drawn.cov.size(); ++k)
          drawn.cov[k] *= static_cast<Real>(std::pow(step, static_cast<int>(k / dim % dim + k % dim) - 3));
        return drawn;
      };
      const auto estimates = graded();
      check("wasserstein", estimates, graded());
    }
  });
}

/// The CPU has its own logarithm, for normal numbers. An ulp is at most 2u of a number.
TEST_P(CostAccuracy, TheLogarithmOfAnyVarianceIsWithinTwoUlps) {
  in_both_precisions([&]<class Real>(Real) {
    using Limits = std::numeric_limits<Real>;
    Gaussians<Real> variances{1};
    for (int thirds = 3 * (Limits::min_exponent - 8); thirds < 3 * (Limits::max_exponent - 30); ++thirds)
      variances.add({0}, {std::exp2(thirds / 3.0 + 0.01)});
    for (int step = 1800; step < 9000; ++step) variances.add({0}, {step / 4099.0});
    for (int bit = 1; bit < Limits::digits; ++bit) {
      for (const double x : {1 + std::exp2(-bit), 1 - std::exp2(-bit), 1.0}) variances.add({0}, {x});
    }
    const auto got =
        runtime.apply({"cost", Cost("logdet")},
                      {{"mean", {variances.mean, {variances.mean.size(), 1}}}, {"cov", variances.cov}});
    for (std::size_t n = 0; const Real own : got.template get<Real>("cost")) {
      const long double exact = std::log(static_cast<long double>(variances.cov[n++]));
      EXPECT_LE(std::abs(own - exact), 2 * Limits::epsilon() * std::abs(exact)) << variances.cov[n - 1];
    }
  });
}

FUSEGRAD_RUN_ON(CostAccuracy, FUSEGRAD_FAST_BACKENDS);

}  // namespace
}  // namespace fusegrad::test
