#include <functional>

#include "tests/support/each_backend.hpp"
#include "tests/support/matchers.hpp"

namespace fusegrad::test {
namespace {

struct Damage {
  Status reason;
  /// Changes m = 0 and S = I, at two different axes.
  std::function<void(double& mean, double& variance, double& lower, double& upper)> apply;
};

std::vector<Damage> damages() {
  using D = double&;
  return {{Status::not_finite, [](D mean, D, D, D) { mean = kNan; }},
          {Status::not_finite, [](D mean, D, D, D) { mean = -kInf; }},
          {Status::not_finite, [](D, D variance, D, D) { variance = kNan; }},
          {Status::not_finite, [](D, D variance, D, D) { variance = -kInf; }},
          {Status::not_finite, [](D, D, D, D upper) { upper = kNan; }},
          {Status::not_finite, [](D, D, D lower, D upper) { lower = upper = kInf; }},
          {Status::not_finite, [](D mean, D variance, D, D) { mean = kNan, variance = -1; }},
          {Status::negative_variance, [](D, D variance, D, D) { variance = -1; }},
          {Status::negative_variance, [](D, D variance, D lower, D) { variance = -1e-30, lower = 1; }},
          {Status::asymmetric, [](D, D, D lower, D) { lower = 1.01e-4; }},
          {Status::asymmetric, [](D, D variance, D, D upper) { variance = 1e-30, upper = 1e-18; }},
          {Status::not_positive_definite, [](D mean, D variance, D, D) { mean = 1e30, variance = 0; }},
          {Status::not_positive_definite, [](D, D, D lower, D upper) { lower = upper = 1; }},
          {Status::not_positive_definite, [](D, D, D lower, D upper) { lower = upper = -2; }}};
}

/// `good` with a damaged estimate put in at `position`.
template <class Real>
Gaussians<Real> with_damaged(const Gaussians<Real>& good, int position, const Damage& damage) {
  const int dim = good.dim;
  const int last = dim - 1;
  std::vector<double> mean(dim);
  std::vector<double> cov(dim * dim);
  for (int i = 0; i < dim; ++i) cov[i * dim + i] = 1;
  damage.apply(mean[last], cov[last * dim + last], cov[last * dim], cov[last]);
  Gaussians<Real> all{dim};
  for (int i = 0; i < good.size(); ++i) {
    if (i == position) all.add(mean, cov);
    all.add_from(good, i);
  }
  return all;
}

using Screening = EachBackend;

TEST_P(Screening, GivesABadEstimateItsReasonAndLeavesItsNeighboursAlone) {
  in_both_precisions([&]<class Real>(Real) {
    for (const int dim : {2, 3, 6, 7, 33}) {
      const auto good = Sampler(dim, dim).draw<Real>(18);
      const auto clean = runtime.gradients(Cost("kl"), good.estimates());
      for (int position = 0; const Damage& damage : damages()) {
        const auto got = runtime.gradients(Cost("kl"), with_damaged(good, position, damage).estimates());
        EXPECT_EQ(got.status[position], damage.reason) << "d = " << dim << ", damage " << position;
        EXPECT_TRUE(all_nan(row(got.cost, position, 1)) && all_nan(row(got.grad_mean, position, dim)) &&
                    all_nan(row(got.grad_cov, position, dim * dim)));
        for (int i = 0; i < good.size(); ++i)
          EXPECT_TRUE(same_item(clean, i, got, i + (i >= position ? 1 : 0), dim));
        ++position;
      }
    }
  });
}

TEST_P(Screening, FusesAGroupAsIfItsBadMemberHadNeverCome) {
  in_both_precisions([&]<class Real>(Real) {
    for (const int dim : {2, 6, 7}) {
      const auto good = Sampler(dim, dim).draw<Real>(15);
      const std::vector<Index> group{0, 1, 2, 0, 1, 2, 0, 1, 2, 0, 1, 2, 0, 1, 2};
      for (const RuleInfo& info : rules()) {
        const auto clean = runtime.fuse(info.rule, good.estimates(), group);
        for (int next = 0; const Damage& damage : damages()) {
          const int position = next++;
          if (damage.reason == Status::not_positive_definite && info.rule < Rule::information) continue;
          std::vector<Index> all_groups = group;
          all_groups.insert(all_groups.begin() + position, group[position]);
          const auto got =
              runtime.fuse(info.rule, with_damaged(good, position, damage).estimates(), all_groups);
          EXPECT_EQ(got.member_status[position], damage.reason) << info.name << ", damage " << position;
          for (const int id : {0, 1, 2}) EXPECT_TRUE(same_item(clean, id, got, id, dim)) << info.name;
        }
      }
    }
  });
}

TEST_P(Screening, GivesAnEstimateTheFaultOfItsTarget) {
  const auto good = Sampler(1, 3).draw<double>(2);
  const auto estimates = Sampler(2, 3).draw<double>(3);
  for (const Damage& damage : damages()) {
    EXPECT_EQ(
        runtime.gradients(Cost("kl"), estimates.estimates(), with_damaged(good, 1, damage).targets()).status,
        (std::vector{Status::ok, damage.reason, Status::ok}));
  }
}

TEST_P(Screening, AveragesAwayASmallAsymmetry) {
  const Gaussians<> skewed{2, {1, 2}, {0x1p20, 0.25 + 0x1p-16, 0.25 - 0x1p-16, 0x1p-20}};
  const Gaussians<> even{2, {1, 2}, {0x1p20, 0.25, 0.25, 0x1p-20}};
  const auto got = runtime.gradients(Cost("nll"), skewed.estimates());
  EXPECT_EQ(got.status[0], Status::ok);
  EXPECT_TRUE(same_item(got, 0, runtime.gradients(Cost("nll"), even.estimates()), 0, 2));
}

TEST_P(Screening, DrawsTheLineAtAPivotOfAHundredRoundoffs) {
  in_both_precisions([&]<class Real>(Real) {
    const Real u = std::numeric_limits<Real>::epsilon() / 2;
    const Gaussians<Real> estimates{2, {0, 0, 0, 0}, {1, 1, 1, 1 + 96 * u, 1, 1, 1, 1 + 104 * u}};
    EXPECT_EQ(runtime.gradients(Cost("nll"), estimates.estimates()).status,
              (std::vector{Status::not_positive_definite, Status::ok}));
  });
}

TEST_P(Screening, TakesAZeroCovarianceWhereNothingFactorisesIt) {
  const Gaussians<> certain{2, {1, 2}, {0, 0, 0, 0}};
  const Gaussians<> target{2, {0, 0}, {1, 0, 0, 1}};
  EXPECT_EQ(runtime.gradients(Cost("quadratic"), certain.estimates()).status[0], Status::ok);
  EXPECT_EQ(runtime.gradients(Cost("nll"), certain.estimates(), target.targets()).status[0], Status::ok);
  EXPECT_EQ(runtime.gradients(Cost("nll"), certain.estimates()).status[0], Status::not_positive_definite);
  EXPECT_EQ(runtime.fuse(Rule::average, certain.estimates(), std::vector<Index>{0}).status[0], Status::ok);
}

TEST_P(Screening, CallsAnOverflowOrAnUnmeasuredAxisNotFinite) {
  in_both_precisions([&]<class Real>(Real) {
    const double huge = std::is_same_v<Real, float> ? 1e30 : 1e200;
    Gaussians<Real> estimates{1};
    estimates.add({huge}, {1});
    estimates.add({-huge}, {1});
    estimates.add({0}, {1e300});
    const std::vector<Status> all_three(3, Status::not_finite);
    EXPECT_EQ(runtime.gradients(Cost("quadratic"), estimates.estimates()).status, all_three);
    EXPECT_EQ(runtime.fuse(Rule::mixture, estimates.estimates(), std::vector<Index>(3)).member_status,
              all_three);
  });
}

TEST_P(Screening, LeavesOutAMemberWhoseInverseOverflows) {
  const Gaussians<> members{1, {1, 2}, {1e-310, 3}};
  const auto fused = runtime.fuse(Rule::information, members.estimates(), std::vector<Index>(2));
  EXPECT_EQ(fused.member_status, (std::vector{Status::not_finite, Status::ok}));
  EXPECT_TRUE(matches<double>(fused.mean, {2}));
}

FUSEGRAD_RUN_ON(Screening, FUSEGRAD_ALL_BACKENDS);

}  // namespace
}  // namespace fusegrad::test
