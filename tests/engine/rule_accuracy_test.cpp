#include <iterator>

#include "kernels/patterns/fold/pass.hpp"
#include "tests/support/each_backend.hpp"
#include "tests/support/hard_inputs.hpp"

namespace fusegrad::test {
namespace {

/// Optimal weights are judged by what they minimise, in weights_test.cpp.
std::vector<Fusion> fusions() {
  return {
      Rule::average, Rule::mixture, Rule::sample, Rule::information, {Rule::intersection, Weights::equal}};
}

template <class Real>
struct Groups {
  Groups(Sampler& sampler, double condition, const std::vector<int>& sizes)
      : group(sampler.groups(sizes)),
        members(sampler.draw<Real>(static_cast<int>(group.size()), condition)),
        kappa(sizes.size(), 1) {
    for (int n = 0; n < members.size(); ++n)
      kappa[group[n]] = std::max(kappa[group[n]], condition_of(members.cov_of(n)));
  }

  [[nodiscard]] bool promised() const { return kPromise<Real> * std::ranges::max(kappa) < 32 * 0.01; }

  std::vector<Index> group;
  Gaussians<Real> members;
  Values kappa;
};

class RuleAccuracy : public EachBackend {
 protected:
  /// √(Σ rᵀS⁻¹r) for each group.
  template <class Real>
  Values residual_norms(const Groups<Real>& all, const Values& fused_mean) {
    const int dim = all.members.dim;
    const Gaussians<> exact{dim, all.members.mean, {all.members.cov.begin(), all.members.cov.end()}};
    Values centres;
    for (const Index id : all.group) std::ranges::copy(row(fused_mean, id, dim), std::back_inserter(centres));
    const auto halves =
        reference.gradients<double>(Cost("quadratic"), {dim, centres, exact.cov}, exact.targets()).cost;
    Values norms(all.kappa.size());
    for (std::size_t n = 0; n < halves.size(); ++n)
      norms[all.group[n]] = std::hypot(norms[all.group[n]], std::sqrt(2 * halves[n]));
    return norms;
  }

  template <class Real>
  void check_fused(const Fusion& fusion, const Groups<Real>& all) {
    SCOPED_TRACE(rules()[static_cast<int>(fusion.rule)].name);
    const int dim = all.members.dim;
    const auto got = runtime.fuse(fusion, all.members.estimates(), all.group);
    const auto want = reference.fuse(fusion, all.members.estimates(), all.group);
    ASSERT_EQ(got.count, want.count);
    ASSERT_EQ(got.member_status, std::vector(all.group.size(), Status::ok));
    const Values residuals = residual_norms(all, want.mean);
    for (std::size_t id = 0; id < all.kappa.size(); ++id) {
      const Values cov = values_of(want.cov, id, dim * dim);
      const Values sigma = sigmas(cov, dim);
      const double bound = kPromise<Real> * (fusion.rule >= Rule::information ? all.kappa[id] : 1);
      EXPECT_LE(distance(sigma, true, values_of(got.cov, id, dim * dim), cov), bound);
      for (int i = 0; i < dim; ++i) {
        const double mean = want.mean[id * dim + i];
        const double storing = std::abs(mean) * std::numeric_limits<double>::epsilon();
        EXPECT_NEAR(got.mean[id * dim + i], mean, bound * sigma[i] * (1 + residuals[id]) + storing);
      }
    }
  }

  /// Each gradient is judged in its member's σ, against the largest such in its group.
  template <class Real>
  void check_through(const Cost& cost, const Fusion& fusion, const Groups<Real>& all,
                     const Gaussians<Real>& targets) {
    SCOPED_TRACE(testing::Message() << cost.info().name << " through "
                                    << rules()[static_cast<int>(fusion.rule)].name);
    const int dim = all.members.dim;
    const auto got =
        runtime.gradients_through(cost, fusion, all.members.estimates(), all.group, targets.targets());
    const auto want =
        reference.gradients_through(cost, fusion, all.members.estimates(), all.group, targets.targets());
    ASSERT_EQ(got.status, std::vector(all.group.size(), Status::ok));
    Values kappa = all.kappa;
    for (int id = 0; id < targets.size() && !targets.cov.empty(); ++id)
      kappa[id] = std::max(kappa[id], condition_of(targets.cov_of(id)));
    Values scale(all.kappa.size());
    Values error(all.kappa.size());
    for (int n = 0; n < all.members.size(); ++n) {
      const Values unit = reciprocals(sigmas(all.members.cov_of(n), dim));
      const Values mean = values_of(want.grad_mean, n, dim);
      const Values cov = values_of(want.grad_cov, n, dim * dim);
      const Index id = all.group[n];
      scale[id] = std::max({scale[id], distance(unit, false, mean), distance(unit, true, cov)});
      error[id] = std::max({error[id], distance(unit, false, values_of(got.grad_mean, n, dim), mean),
                            distance(unit, true, values_of(got.grad_cov, n, dim * dim), cov)});
      EXPECT_NEAR(got.cost[n], want.cost[n], kPromise<Real> * kappa[id] * (std::abs(want.cost[n]) + dim));
    }
    for (std::size_t id = 0; id < scale.size(); ++id)
      EXPECT_LE(error[id] / scale[id] / kappa[id], kPromise<Real>);
  }
};

TEST_P(RuleAccuracy, KeepsThePromise) {
  in_both_precisions([&]<class Real>(Real) {
    for_hard_inputs<Real>([&](Sampler& sampler, double condition) {
      const bool is_small = sampler.mean().size() <= 6;
      const Groups<Real> all(sampler, condition, {2, 5, 3, 17, is_small ? 128 : 6, is_small ? 300 : 4});
      for (const Fusion& fusion : fusions()) {
        if (all.promised()) check_fused(fusion, all);
      }
    });
  });
}

TEST_P(RuleAccuracy, KeepsThePromiseThroughTheRule) {
  in_both_precisions([&]<class Real>(Real) {
    for_hard_inputs<Real>([&](Sampler& sampler, double condition) {
      const Groups<Real> all(sampler, condition, {2, 3, 6, sampler.mean().size() <= 4 ? 128 : 4});
      const auto targets = sampler.draw<Real>(4, condition);
      if (!all.promised()) return;
      for (const Fusion& fusion : fusions()) {
        if (fusion.rule != Rule::sample) check_through(Cost("nll"), fusion, all, targets);
      }
      check_through(Cost("disagreement"), Rule::information, all, targets);
    });
  });
}

TEST_P(RuleAccuracy, KeepsThePromiseInTheClosedFormOfNll) {
  in_both_precisions([&]<class Real>(Real) {
    for_hard_inputs<Real>([&](Sampler& sampler, double condition) {
      const auto dim = static_cast<int>(sampler.mean().size());
      const int long_size = kernels::most_in_short_group(dim) + 1;
      const Groups<Real> all(sampler, condition, {2, 6, dim <= kernels::kMaxLaneDim ? long_size : 3});
      auto targets = sampler.draw<Real>(3, condition);
      targets.cov.clear();
      if (all.promised()) check_through(Cost("nll"), Rule::information, all, targets);
    });
  });
}

/// Two thin ellipses are the hard case, so it is judged by its closed form: the `nll` of one against the
/// other.
TEST_P(RuleAccuracy, KeepsThePromiseForTheDisagreementOfPairs) {
  constexpr int kPairs = 200;
  for (const int dim : {3, 6, 9}) {
    Sampler sampler(1, dim, 1, 0);
    const Groups<double> all(sampler, 1e12, std::vector(kPairs, 2));
    std::vector<Index> partner(all.group.size());
    for (std::size_t n = 0; n < partner.size(); ++n) {
      const auto first = static_cast<Index>(std::ranges::find(all.group, all.group[n]) - all.group.begin());
      partner[n] = first;
      partner[first] = static_cast<Index>(n);
    }
    const auto got = runtime.gradients_through(Cost("disagreement"), Rule::information,
                                               all.members.estimates(), all.group);
    const auto want = reference.gradients(Cost("nll"), all.members.estimates(),
                                          {all.members.mean, all.members.cov, partner});
    for (int n = 0; n < all.members.size(); ++n) {
      const Values unit = reciprocals(sigmas(all.members.cov_of(n), dim));
      const Values cov = values_of(want.grad_cov, n, dim * dim);
      EXPECT_LE(distance(unit, true, values_of(got.grad_cov, n, dim * dim), cov),
                kPromise<double> * all.kappa[all.group[n]] * distance(unit, true, cov));
    }
  }
}

FUSEGRAD_RUN_ON(RuleAccuracy, FUSEGRAD_FAST_BACKENDS);

}  // namespace
}  // namespace fusegrad::test
