#include <numeric>

#include <Eigen/Cholesky>

#include "tests/support/each_backend.hpp"
#include "tests/support/hard_inputs.hpp"
#include "tests/support/matchers.hpp"

namespace fusegrad::test {
namespace {

using Matrix = Eigen::Matrix<long double, Eigen::Dynamic, Eigen::Dynamic>;

/// tᵢ = −∂f/∂wᵢ for each member of one group, from the weights alone. With Σ w = 1, max tᵢ − 1 bounds how far
/// f is from its least.
template <class Real>
Values shares(const Gaussians<Real>& members, const Values& weights, Weights objective) {
  const int dim = members.dim;
  const auto inverse = [dim](const Matrix& a) -> Matrix { return a.llt().solve(Matrix::Identity(dim, dim)); };
  std::vector<Matrix> informations;
  Matrix total = Matrix::Zero(dim, dim);
  for (int n = 0; n < members.size(); ++n) {
    informations.push_back(
        inverse(Eigen::MatrixXd::Map(members.cov_of(n).data(), dim, dim).template cast<long double>()));
    total += weights[n] * informations.back();
  }
  const Matrix p = inverse(total);
  const Matrix gradient = objective == Weights::det ? Matrix(p / dim) : Matrix(p.lazyProduct(p) / p.trace());
  Values result;
  for (const Matrix& y : informations) result.push_back(static_cast<double>(gradient.cwiseProduct(y).sum()));
  return result;
}

class OptimalWeights : public EachBackend {
 protected:
  template <class Real>
  Values weights_of(const Gaussians<Real>& members, Weights objective, double smoothing = 0) {
    const auto fused = runtime.fuse({Rule::intersection, objective, smoothing}, members.estimates(),
                                    std::vector<Index>(members.size()));
    EXPECT_EQ(fused.status[0], Status::ok);
    EXPECT_GE(std::ranges::min(fused.weight), 0);
    EXPECT_NEAR(std::accumulate(fused.weight.begin(), fused.weight.end(), 0.0), 1, 1e-12);
    return fused.weight;
  }

  template <class Real>
  void expect_optimal(const Gaussians<Real>& members) {
    double kappa = 1;
    for (int n = 0; n < members.size(); ++n) kappa = std::max(kappa, condition_of(members.cov_of(n)));
    if (kPromise<Real> * kappa > 32 * 0.01) return;
    for (const Weights objective : {Weights::det, Weights::trace}) {
      EXPECT_LE(std::ranges::max(shares(members, weights_of(members, objective), objective)) - 1,
                1e-10 + kPromise<Real> / 2 * kappa)
          << members.size() << " members, " << (objective == Weights::det ? "det" : "trace");
    }
  }
};

TEST_P(OptimalWeights, HaveTheirCertificate) {
  in_both_precisions([&]<class Real>(Real) {
    const auto check = [&](Sampler& sampler, double condition) {
      for (const int size : {1, 2, 5, 12}) expect_optimal(sampler.draw<Real>(size, condition));
    };
    for_hard_inputs<Real>(check, 8);
    Sampler sampler(1, 32);
    expect_optimal(sampler.draw<Real>(3));
  });
}

TEST_P(OptimalWeights, HaveTheirCertificateForTenThousandMembers) {
  for (const int dim : {1, 3}) expect_optimal(Sampler(dim, dim, 100).draw<double>(10'000, 100));
}

TEST_P(OptimalWeights, AreExactlyZeroForAMemberThatIsWorseInEveryWay) {
  const Gaussians<> members{2, {9, 9, 1, 2}, {4, 0, 0, 3, 1, 0, 0, 2}};
  EXPECT_EQ(weights_of(members, Weights::det), (Values{0, 1}));
  EXPECT_EQ(weights_of(members, Weights::equal), (Values{0.5, 0.5}));
}

TEST_P(OptimalWeights, AreIdenticalForIdenticalCovariances) {
  for (const int copies : {2, 3, 3000}) {
    Gaussians<> members{3};
    for (int i = 0; i < copies; ++i) {
      members.add({1.0 * i, 0, 0}, {1, 0.1, 0, 0.1, 9, 0, 0, 0, 2});
      members.add({0, 1.0 * i, 0}, {7, 0, 0.3, 0, 1, 0, 0.3, 0, 3});
    }
    expect_optimal(members);
    const Values weights = weights_of(members, Weights::det);
    EXPECT_GT(std::min(weights[0], weights[1]), 0.1 / copies);
    for (std::size_t i = 2; i < weights.size(); ++i) ASSERT_EQ(weights[i], weights[i % 2]);
  }
}

TEST_P(OptimalWeights, WithSmoothingBalanceTheBarrier) {
  for (const double smoothing : {1e-6, 0.001, 5.0}) {
    for (const int size : {1, 4, 300, 2000}) {
      const auto members = Sampler(size, 3, 10).draw<double>(size, 100);
      for (const Weights objective : {Weights::det, Weights::trace}) {
        const Values weights = weights_of(members, objective, smoothing);
        const Values t = shares(members, weights, objective);
        const double level = 1 + size * smoothing;
        for (int i = 0; i < size; ++i) ASSERT_NEAR(t[i] + smoothing / weights[i], level, 1e-10 * level);
      }
    }
  }
}

TEST_P(OptimalWeights, PassOverBadMembersAndUseUnmeasuredOnes) {
  Gaussians<> members{2};
  members.add({1, kNan}, {1, 0, 0, kInf});
  members.add({0, 0}, {0, 0, 0, 0});
  members.add({kNan, 2}, {kInf, 0, 0, 9});
  members.add({1, 1}, {1, 0, 0, kInf});
  const auto fused =
      runtime.fuse({Rule::intersection, Weights::trace}, members.estimates(), std::vector<Index>{0, 0, 0, 1});
  EXPECT_EQ(fused.member_status,
            (std::vector{Status::ok, Status::not_positive_definite, Status::ok, Status::unobserved}));
  EXPECT_NEAR(fused.weight[0], 0.25, 1e-10);
  EXPECT_EQ(fused.weight[1], 0);
  EXPECT_EQ(fused.weight[3], 0);
  EXPECT_TRUE(matches<double>(row(fused.mean, 0, 2), {1, 2}));
}

FUSEGRAD_RUN_ON(OptimalWeights, FUSEGRAD_ALL_BACKENDS);

}  // namespace
}  // namespace fusegrad::test
