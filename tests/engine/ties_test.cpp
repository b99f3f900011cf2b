/// Gradients through optimal weights, where members are alike. Finite differences are the judge, since the
/// reference treats ties in the same way.
#include <cmath>
#include <functional>
#include <numeric>

#include "tests/support/each_backend.hpp"
#include "tests/support/matchers.hpp"

namespace fusegrad::test {
namespace {

constexpr int kDistinct = 3;

/// As a file with so many significant digits gives it back.
double printed(double value, int digits) {
  const double unit = std::pow(10.0, std::floor(std::log10(std::abs(value))) + 1 - digits);
  return std::round(value / unit) * unit;
}

double largest_of(const std::vector<double>& values) {
  return std::abs(std::ranges::max(values, {}, [](double value) { return std::abs(value); }));
}

class Ties : public EachBackend {
 protected:
  [[nodiscard]] Gradients<> through(const Fusion& fusion, const Gaussians<>& members,
                                    const char* cost = "nll") const {
    return runtime.gradients_through(Cost(cost), fusion, members.estimates(),
                                     std::vector<Index>(members.size()));
  }

  /// Moves the covariances of the chosen members, all in one direction.
  void expect_derivative(const Fusion& fusion, const Gaussians<>& members,
                         const std::function<bool(int)>& is_chosen) {
    constexpr double kStep = 1e-6;
    const std::vector<double> way = Sampler(5, members.dim).cov(3);
    std::vector<double> direction(members.cov.size());
    for (std::size_t k = 0; k < direction.size(); ++k)
      direction[k] = is_chosen(static_cast<int>(k / way.size())) ? way[k % way.size()] : 0;
    const auto cost_at = [&](double step) {
      Gaussians<> moved = members;
      for (std::size_t k = 0; k < direction.size(); ++k) moved.cov[k] += step * direction[k];
      return through(fusion, moved).cost[0];
    };
    const std::vector<double> gradient = through(fusion, members).grad_cov;
    const double derivative = std::inner_product(direction.begin(), direction.end(), gradient.begin(), 0.0);
    EXPECT_NEAR((cost_at(kStep) - cost_at(-kStep)) / (2 * kStep), derivative,
                1e-5 * (1 + std::abs(derivative)));
  }

  /// The copies are of member 0, and follow the distinct members.
  void expect_both_derivatives(const Gaussians<>& members) {
    for (const Weights weights : {Weights::det, Weights::trace}) {
      expect_derivative({Rule::intersection, weights}, members, [](int member) { return member == 1; });
      expect_derivative({Rule::intersection, weights}, members,
                        [](int member) { return member == 0 || member >= kDistinct; });
    }
  }
};

TEST_P(Ties, ATwinChangesNothingForAnotherMember) {
  const Gaussians<> members{2, {0, 0, 0, 0, 1, 1}, {1, 0, 0, 4, 1, 0, 0, 4, 4, 0, 0, 1}};
  const Gaussians<> without{2, {0, 0, 1, 1}, {1, 0, 0, 4, 4, 0, 0, 1}};
  const auto got = through(Rule::intersection, members, "quadratic");
  const auto want = through(Rule::intersection, without, "quadratic");
  EXPECT_NEAR(got.grad_cov[8], -0.0435555556, 1e-9);
  for (int k = 0; k < 4; ++k) EXPECT_NEAR(got.grad_cov[k] + got.grad_cov[4 + k], want.grad_cov[k], 1e-9);
}

TEST_P(Ties, TheTotalWeightOfTwinsResponds) {
  for (unsigned seed = 0; seed < 12; ++seed) {
    SCOPED_TRACE(seed);
    Sampler sampler(seed, 2 + static_cast<int>(seed % 3));
    auto members = sampler.draw<double>(kDistinct);
    for (int copy = 0; copy < (seed % 4 == 0 ? 20 : 1); ++copy)
      members.add(sampler.mean(), members.cov_of(0));
    expect_both_derivatives(members);
  }
}

TEST_P(Ties, ARoundedCopyActsAsATwin) {
  for (int digits = 5; digits <= 15; ++digits) {
    SCOPED_TRACE(digits);
    auto members = Sampler(digits, 2 + digits % 2).draw<double>(kDistinct);
    std::vector<double> copy = members.cov_of(0);
    for (double& entry : copy) entry = printed(entry, digits);
    members.add(members.mean_of(0), copy);
    expect_both_derivatives(members);
  }
}

TEST_P(Ties, ANearTieHasNoLargerGradientsThanFixedWeightsGive) {
  for (int power = 3; power <= 16; ++power) {
    const Gaussians<> pair{1, {1, 2}, {1, 1 + std::pow(10.0, -power)}};
    // At the weights w and 1 − w, the gradient is ±w (1 − w) times the fused mean.
    EXPECT_LE(largest_of(through(Rule::intersection, pair, "quadratic").grad_cov), 0.39) << power;
  }
}

TEST_P(Ties, ASentinelVarianceLeavesTheGradientsRight) {
  for (const double sentinel : {1e6, 1e12, 1e100, kInf}) {
    SCOPED_TRACE(sentinel);
    auto members = Sampler(2, 2).draw<double>(kDistinct);
    members.add(members.mean_of(0), members.cov_of(0));
    members.add({1, 0}, {0.2, 0, 0, sentinel});
    members.add({1, 0}, {0.2, 0, 0, sentinel});
    for (const Weights weights : {Weights::det, Weights::trace})
      expect_derivative({Rule::intersection, weights}, members, [](int member) { return member == 1; });
  }
}

TEST_P(Ties, GradientsThroughSmoothedWeightsKeepTheirBound) {
  constexpr double kTieCondition = 100;
  in_both_precisions([&]<class Real>(Real) {
    for (const double smoothing : {0.1, 1e-3}) {
      const auto members = Sampler(1, 3).draw<Real>(12, kTieCondition);
      const auto run = [&](const Runtime& on) {
        return on.gradients_through(Cost("nll"), {Rule::intersection, Weights::det, smoothing},
                                    members.estimates(), std::vector<Index>(12));
      };
      // The curvature c is at least the smoothing.
      EXPECT_TRUE(agree(run(runtime), run(reference), (1e-12 / kPromise<Real> + kTieCondition) / smoothing));
    }
  });
}

FUSEGRAD_RUN_ON(Ties, FUSEGRAD_ALL_BACKENDS);

}  // namespace
}  // namespace fusegrad::test
