/// The accuracy promise of docs/maths.md, against the reference back end, whose `long double` has 11 more
/// bits than float64. Every d is tried, with ill-conditioned covariances in mixed units far from 0.
#include <algorithm>
#include <cmath>
#include <numeric>
#include <string>

#include "tests/support/each_backend.hpp"
#include "tests/support/gaussians.hpp"

namespace fusegrad::test {
namespace {

using Values = std::vector<double>;

/// Calls `check(sampler, condition)` for each d, with condition numbers from 1 up to the precision's limit.
template <class Real, class Check>
void for_hard_inputs(const Check& check) {
  constexpr bool kSingle = std::is_same_v<Real, float>;
  for (int dim = 1; dim <= kMaxDim; ++dim) {
    for (const double hardness : {0.0, 0.5, 1.0}) {
      if (dim > 12 && static_cast<int>(2 * hardness) != dim % 3) continue;
      const double condition = std::pow(kSingle ? 1e4 : 1e12, hardness);
      SCOPED_TRACE(testing::Message() << "d = " << dim << ", condition " << condition);
      Sampler sampler(dim, dim, kSingle ? 1e6 : 1e10, 1e6);
      check(sampler, condition);
    }
  }
}

Values sigmas(const Values& cov, int dim) {
  Values result(dim);
  for (int i = 0; i < dim; ++i) result[i] = std::sqrt(cov[i * dim + i]);
  return result;
}

/// That entry (i, j) is within `bound` × scale[i] × scale[j].
template <class Real>
void expect_matrix_near(const std::vector<Real>& got, const std::vector<Real>& want, double bound,
                        const Values& scale) {
  double worst = 0;
  for (std::size_t k = 0; k < got.size(); ++k) {
    const double error = std::abs(got[k] - want[k]) / scale[k / scale.size()] / scale[k % scale.size()];
    worst = error <= worst ? worst : error;
    if (std::isnan(error)) break;
  }
  EXPECT_LE(worst, bound);
}

/// The natural scales of a cost's results.
struct Scales {
  double value;
  Values sigma;  ///< Mean gradients are compared after multiplying by this.
  Values grad_cov;
};

Scales scales_of(std::string_view cost, double value, const Values& s, const Values& t, int dim,
                 double u_kappa, const Values& grad_mean) {
  if (cost == "nll") {
    Values c(s.size());
    std::ranges::transform(s, t, c.begin(), std::plus{});
    Scales scales{.value = std::abs(value) + dim, .sigma = sigmas(c, dim), .grad_cov = inverse_sigmas(c)};
    double pull = 0;
    for (int i = 0; i < dim; ++i) pull = std::max(pull, std::abs(grad_mean[i]) * scales.sigma[i]);
    for (int i = 0; i < dim; ++i) scales.grad_cov[i] = std::hypot(scales.grad_cov[i], pull / scales.sigma[i]);
    return scales;
  }
  Values y = inverse_sigmas(s);
  std::ranges::transform(y, inverse_sigmas(t), y.begin(),
                         [](double a, double b) { return std::hypot(a, b); });
  const double size = std::abs(value);
  return {.value = cost == "kl" ? size + std::sqrt(size) + u_kappa : size,
          .sigma = sigmas(t, dim),
          .grad_cov = y};
}

class Accuracy : public EachBackend {
 protected:
  template <class Real>
  void check_cost(std::string_view name, const Gaussians<Real>& estimates, const Gaussians<Real>& targets) {
    SCOPED_TRACE(name);
    const int dim = estimates.dim;
    const auto got = runtime.gradients(Cost(name), estimates.estimates(), targets.targets());
    const auto want = reference.gradients(Cost(name), estimates.estimates(), targets.targets());
    for (int n = 0; n < estimates.size(); ++n) {
      ASSERT_EQ(got.status[n], Status::ok);
      const Values s = estimates.cov_of(n);
      const Values t = targets.cov_of(n);
      const double bound = kPromise<Real> * std::max(condition_of(s), condition_of(t));
      const auto exact = row(want.grad_mean, n, dim);
      const Scales scales =
          scales_of(name, want.cost[n], s, t, dim, bound / 32, {exact.begin(), exact.end()});

      EXPECT_NEAR(got.cost[n], want.cost[n], bound * scales.value);
      EXPECT_TRUE(name != "kl" || got.cost[n] >= 0);
      double largest = 0;
      for (int i = 0; i < dim; ++i) largest = std::max(largest, std::abs(exact[i]) * scales.sigma[i]);
      for (int i = 0; i < dim; ++i)
        EXPECT_NEAR(got.grad_mean[n * dim + i], exact[i], bound * largest / scales.sigma[i]);
      expect_matrix_near(row(got.grad_cov, n, dim * dim), row(want.grad_cov, n, dim * dim), bound,
                         scales.grad_cov);
    }
  }

  template <class Real>
  void check_rule(const RuleInfo& info, const Gaussians<Real>& members, const std::vector<Index>& group,
                  const Values& conditions) {
    SCOPED_TRACE(info.name);
    const int dim = members.dim;
    const auto got = runtime.fuse(info.rule, members.estimates(), group);
    const auto want = reference.fuse(info.rule, members.estimates(), group);
    ASSERT_EQ(got.count, want.count);
    ASSERT_EQ(got.member_status, std::vector(group.size(), Status::ok));
    Values kappa(want.count.size(), 1);
    Values squared_residuals(want.count.size());
    const Gaussians<> exact{dim, members.mean, {members.cov.begin(), members.cov.end()}};
    Values fused_means;
    for (const Index id : group) std::ranges::copy(row(want.mean, id, dim), std::back_inserter(fused_means));
    const auto halves =
        reference.gradients<double>(Cost("quadratic"), {dim, fused_means, exact.cov}, exact.targets());
    for (int n = 0; n < members.size(); ++n) {
      if (info.rule == Rule::information) kappa[group[n]] = std::max(kappa[group[n]], conditions[n]);
      squared_residuals[group[n]] += 2 * halves.cost[n];
    }
    for (std::size_t id = 0; id < kappa.size(); ++id) {
      const auto cov = row(want.cov, id, dim * dim);
      const Values sigma = sigmas({cov.begin(), cov.end()}, dim);
      const double bound = kPromise<Real> * kappa[id];
      expect_matrix_near(row(got.cov, id, dim * dim), cov, bound, sigma);
      for (int i = 0; i < dim; ++i) {
        const double mean = want.mean[id * dim + i];
        const double storing = std::abs(mean) * std::numeric_limits<double>::epsilon();
        EXPECT_NEAR(got.mean[id * dim + i], mean,
                    bound * sigma[i] * (1 + std::sqrt(squared_residuals[id])) + storing);
      }
    }
  }
};

TEST_P(Accuracy, OfCostsKeepsThePromise) {
  in_both_precisions([&]<class Real>(Real) {
    for_hard_inputs<Real>([&](Sampler& sampler, double condition) {
      const auto estimates = sampler.draw<Real>(5, condition);
      const auto targets = sampler.draw<Real>(5, condition);
      for (const CostInfo& info : costs()) check_cost(info.name, estimates, targets);
    });
  });
}

TEST_P(Accuracy, OfKlKeepsThePromiseForNearlyEqualPairs) {
  in_both_precisions([&]<class Real>(Real) {
    for_hard_inputs<Real>([&](Sampler& sampler, double condition) {
      const auto targets = sampler.draw<Real>(6, condition);
      Gaussians<Real> estimates{targets.dim};
      for (int n = 0; n < targets.size(); ++n) {
        const double nudge = std::pow(std::numeric_limits<Real>::epsilon(), (n + 1.0) / targets.size());
        Values cov = sampler.cov(condition);
        std::ranges::transform(targets.cov_of(n), cov, cov.begin(),
                               [&](double a, double b) { return a + nudge * b; });
        estimates.add(targets.mean_of(n), cov);
      }
      check_cost("kl", estimates, targets);
    });
  });
}

TEST_P(Accuracy, OfRulesKeepsThePromise) {
  in_both_precisions([&]<class Real>(Real) {
    for_hard_inputs<Real>([&](Sampler& sampler, double condition) {
      const int dim = static_cast<int>(sampler.mean().size());
      const std::vector<Index> group = sampler.groups({2, 5, 3, 17, dim <= 6 ? 300 : 4});
      const auto members = sampler.draw<Real>(static_cast<int>(group.size()), condition);
      Values conditions(group.size());
      for (int n = 0; n < members.size(); ++n) conditions[n] = condition_of(members.cov_of(n));
      for (const RuleInfo& info : rules()) check_rule(info, members, group, conditions);
    });
  });
}

FUSEGRAD_RUN_ON(Accuracy, FUSEGRAD_FAST_BACKENDS);

}  // namespace
}  // namespace fusegrad::test
