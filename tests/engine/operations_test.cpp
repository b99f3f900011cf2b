/// `transform`, `update`, `pairwise`, and the gradients at targets.
#include <cmath>
#include <numbers>
#include <numeric>

#include "tests/support/each_backend.hpp"
#include "tests/support/examples.hpp"
#include "tests/support/hard_inputs.hpp"
#include "tests/support/matchers.hpp"

namespace fusegrad::test {
namespace {

using testing::ElementsAre;

using Operations = EachBackend;

TEST_P(Operations, TransformByARectangularMatrix) {
  in_both_precisions([&]<class Real>(Real) {
    Gaussians<Real> given{2};
    given.add({1, 2}, {2, 1, 1, 3});
    const std::vector<Real> matrix{1, 0, 0, 1, 1, 1};
    const std::vector<Real> noise{1, 0, 0, 0, 1, 0, 0, 0, 1};
    const Values offset{10, 20, 30};
    const auto moved = runtime.transform<Real>(given.estimates(), {3, matrix, offset, noise});
    EXPECT_TRUE(matches<Real>(moved.mean, {11, 22, 33}));
    EXPECT_TRUE(matches<Real>(moved.cov, {3, 1, 3, 1, 4, 4, 3, 4, 8}));
    EXPECT_EQ(runtime.transform<Real>(given.estimates(), {}).cov, given.cov);
  });
}

TEST_P(Operations, UpdateByAMeasurementOfOneAxis) {
  in_both_precisions([&]<class Real>(Real) {
    Gaussians<Real> prior{2};
    prior.add({6.4e6, 2}, {3, 1, 1, 2});
    Gaussians<Real> seen{1};
    seen.add({6.4e6 + 2}, {1});
    auto updated = runtime.update(prior.estimates(), seen.estimates(), std::vector<Real>{1, 0});
    updated.mean[0] -= 6.4e6;
    EXPECT_TRUE(matches<Real>(updated.mean, {1.5, 2.5}));
    EXPECT_TRUE(matches<Real>(updated.cov, {0.75, 0.25, 0.25, 1.75}));
    EXPECT_TRUE(matches<Real>(updated.cost, {(1 + std::log(8 * std::numbers::pi)) / 2}));

    Gaussians<Real> partly{2};
    partly.add({6.4e6 + 2, kNan}, {1, kNan, kNan, kInf});
    const auto same = runtime.update(prior.estimates(), partly.estimates());
    EXPECT_TRUE(matches<Real>(same.cov, {0.75, 0.25, 0.25, 1.75}));
    EXPECT_TRUE(matches<Real>(same.cost, {updated.cost[0]}));
  });
}

TEST_P(Operations, UpdateAVagueEstimateWithoutCancelling) {
  const Values zero{0};
  const auto updated = runtime.update<double>({1, zero, Values{3e18}}, {1, zero, Values{0.7}});
  EXPECT_NEAR(updated.cov[0], 0.7, 1e-12);
}

TEST_P(Operations, GiveEachKindOfBadInputItsReason) {
  Gaussians<> given{2};
  for (int i = 0; i < 4; ++i) given.add({0, 0}, {1, 0, 0, 1});
  given.add({0, 0}, {1, 3, 3, 1});
  given.add({0, 0}, {1, 1, 1, 1});
  const Values matrix{1, -1, kNan, 1, 1e200, 0, 1, 0, 1, -1, 1, -1};
  const Values noise{1, 1, 1, -1, 0, 0};
  const auto moved = runtime.transform<double>(given.estimates(), {1, matrix, {}, noise});
  EXPECT_THAT(moved.status,
              ElementsAre(Status::ok, Status::not_finite, Status::not_finite, Status::negative_variance,
                          Status::not_positive_definite, Status::ok));
  EXPECT_TRUE(all_nan(Values(moved.mean.begin() + 1, moved.mean.end() - 1)));
  EXPECT_EQ(moved.cov.back(), 0);
  EXPECT_EQ(runtime.update<double>(given.estimates(), {1, Values{0}, noise}, matrix).status.back(),
            Status::not_positive_definite);
}

TEST_P(Operations, PairEveryEstimateWithEveryTarget) {
  Sampler sampler(1, 3);
  const auto estimates = sampler.draw<double>(5);
  const auto targets = sampler.draw<double>(19);
  const Sensors sensors{.angles = {2}, .gate = 0.5};
  for (const Cost& cost : {Cost("wasserstein"), Cost("kl"), compile("nll + m[0]")}) {
    const auto pairs = runtime.pairwise(cost, estimates.estimates(), targets.estimates(), sensors);
    EXPECT_THAT(pairs.status, testing::IsSupersetOf({Status::ok, Status::gated}));
    for (int j = 0; j < targets.size(); ++j) {
      const auto column =
          runtime.gradients(cost, estimates.estimates(), {targets.mean_of(j), targets.cov_of(j)}, sensors);
      for (int i = 0; i < estimates.size(); ++i) {
        EXPECT_EQ(pairs.status[i * targets.size() + j], column.status[i]);
        EXPECT_TRUE(same_bits(row(pairs.cost, i * targets.size() + j, 1), row(column.cost, i, 1)));
      }
    }
  }
}

TEST_P(Operations, SumTheGradientsOfATargetThatAnIndexPicks) {
  const Values mean{1, 2, 4, kNan};
  const Values target{0, 10, 1};
  const std::vector<Index> index{2, 0, 2, 0};
  const Results results = runtime.apply(
      {"cost", Cost("quadratic")},
      {{"mean", {mean, {4, 1}}}, {"cov", Values(4, 1)}, {"target_mean", target}, {"target_index", index}},
      {"target_mean"});
  EXPECT_THAT(results.get<double>("grad_target_mean"), ElementsAre(-2, 0, -3));
}

TEST_P(Operations, SetAsideAGroupWhoseTargetHasNoGradient) {
  const Values ones{1, 1};
  const std::vector<Index> group{0, 1};
  const Values target_cov{0, 4};
  const ArrayViews arrays{
      {"mean", {ones, {2, 1}}}, {"cov", ones}, {"group", group}, {"target_cov", target_cov}};
  const Results results =
      runtime.apply({"through", Cost("wasserstein"), Rule::average}, arrays, {"mean", "target_cov"});
  EXPECT_THAT(results.get<Status>("status"), ElementsAre(Status::not_positive_definite, Status::ok));
  EXPECT_THAT(results.get<double>("grad_target_cov"),
              ElementsAre(testing::IsNan(), testing::DoubleNear(0.5, kPromise<double>)));
}

TEST_P(Operations, PullBackThroughLongAndShortGroupsTogether) {
  Sampler sampler(2, 3);
  const std::vector<Index> group = sampler.groups({3, 40, 0, 16, 17, 1, 9, 2, 2, 300, 5});
  auto members = sampler.draw<double>(static_cast<int>(group.size()));
  for (std::size_t bad = 0; bad < members.mean.size(); bad += 70) members.mean[bad] = kNan;
  for (const char* cost : {"nll", "disagreement"}) {
    const auto through = [&](const Runtime& on) {
      return on.gradients_through(Cost(cost), Rule::information, members.estimates(), group);
    };
    EXPECT_TRUE(agree(through(runtime), through(reference), 10));
  }
}

TEST_P(Operations, MeasureEachMemberAgainstTheOthers) {
  const Values mean{0, 3, 1, 7};
  const Values cov{1e-18, 1, 2, -1};
  const Results results =
      runtime.apply({.name = "fuse", .fusion = Rule::information},
                    {{"mean", {mean, {4, 1}}}, {"cov", cov}, {"group", std::vector<Index>(4)}},
                    {"member_nis", "member_freedom"});
  const auto near = [](double value) { return testing::DoubleNear(value, kPromise<double> * value); };
  EXPECT_THAT(results.get<double>("member_nis"),
              ElementsAre(near(49.0 / 6), near(9), near(0.5), testing::IsNan()));
  EXPECT_THAT(results.get<Index>("member_freedom"), ElementsAre(1, 1, 1, 0));
}

FUSEGRAD_RUN_ON(Operations, FUSEGRAD_ALL_BACKENDS);

using FastOperations = EachBackend;

/// Entries of about 1 in the axes' own units.
template <class Real>
std::vector<Real> matrix_between(const Values& to_sigma, const Values& from_sigma) {
  std::mt19937 random(to_sigma.size());
  std::vector<Real> matrix;
  for (const double to : to_sigma) {
    for (const double from : from_sigma)
      matrix.push_back(static_cast<Real>(std::normal_distribution()(random) * to / from));
  }
  return matrix;
}

TEST_P(FastOperations, KeepTheAccuracyPromise) {
  in_both_precisions([&]<class Real>(Real) {
    for_hard_inputs<Real>([&](Sampler& sampler, double condition) {
      const auto prior = sampler.draw<Real>(1, condition);
      const int d = prior.dim;
      const int k = d % 3 == 0 ? d + 1 : (d + 1) / 2;
      auto seen = Sampler(d, k, 1e4).draw<Real>(1, condition);
      const Values sigma = sigmas(prior.cov_of(0), d);
      const auto matrix = matrix_between<Real>(sigmas(seen.cov_of(0), k), sigma);

      const LinearMap<Real> map{k, matrix, seen.mean, seen.cov};
      const auto moved = runtime.transform(prior.estimates(), map);
      const auto exact = reference.transform(prior.estimates(), map);
      Values reach = sigmas(seen.cov_of(0), k);
      Values summands(k);
      for (int i = 0; i < k * d; ++i) {
        reach[i / d] += std::abs(matrix[i]) * sigma[i % d];
        summands[i / d] += std::abs(matrix[i] * prior.mean[i % d]);
      }
      EXPECT_LE(distance(summands, false, moved.mean, exact.mean), kPromise<double>);
      EXPECT_LE(distance(reach, true, values_of(moved.cov, 0, k * k), values_of(exact.cov, 0, k * k)),
                kPromise<Real>);

      // `exact` is the measurement's distribution, moved by about a σ, so its covariance is C.
      seen.mean = exact.mean;
      const double bound =
          kPromise<Real> * std::max({condition_of(prior.cov_of(0)), condition_of(seen.cov_of(0)),
                                     condition_of(values_of(exact.cov, 0, k * k))});
      if (bound > 32 * 0.01) return;
      const auto got = runtime.update(prior.estimates(), seen.estimates(), matrix);
      const auto want = reference.update(prior.estimates(), seen.estimates(), matrix);
      ASSERT_EQ(got.status[0], Status::ok);
      const Values cov = values_of(want.cov, 0, d * d);
      EXPECT_LE(distance(sigmas(cov, d), true, values_of(got.cov, 0, d * d), cov), bound);

      // How far e is from 0, and the float64 rounding of H m, in units of C.
      Gaussians<Real> error{k};
      error.add(Values(k), values_of(exact.cov, 0, k * k));
      const Values y = inverse_sigmas(error.cov_of(0));
      const double rounding =
          kPromise<double> * std::inner_product(summands.begin(), summands.end(), y.begin(), 0.0);
      const double cost_at_0 = reference.gradients(Cost("nll"), error.estimates()).cost[0];
      const double length = 1 + std::sqrt(2 * std::abs(want.cost[0] - cost_at_0));
      EXPECT_LE(distance(sigma, false, got.mean, want.mean), bound * length + rounding);
      EXPECT_NEAR(got.cost[0], want.cost[0], bound * (std::abs(want.cost[0]) + k) + rounding * length);
    });
  });
}

TEST_P(FastOperations, SumOverMorePairsThanOneReductionBlockHolds) {
  constexpr int kDim = 16;  // A reduction block then has 3,855 pairs.
  for (const auto& [items, others] : {std::pair{70, 60}, {2, 4000}}) {
    const Example example({"pairwise", Cost("linear")}, {.d = kDim, .items = items, .others = others}, 1);
    const Numbers got = example.run(runtime, {"mean", "target_mean"});
    Numbers want{{"cost", Values(items * others)},
                 {"grad_mean", Values(items * kDim)},
                 {"grad_target_mean", Values(others * kDim)}};
    for (int at = 0; at < items * others * kDim; ++at) {
      const int own = at / kDim / others * kDim + at % kDim;
      const int other = at % (others * kDim);
      const double weight = example.inputs.at("grad_cost")[at / kDim];
      want["cost"][at / kDim] += example.inputs.at("mean")[own] * example.inputs.at("target_mean")[other];
      want["grad_mean"][own] += weight * example.inputs.at("target_mean")[other];
      want["grad_target_mean"][other] += weight * example.inputs.at("mean")[own];
    }
    for (const auto& [name, values] : want) EXPECT_TRUE(agree<double>(got.at(name), values, 2)) << name;
  }
}

FUSEGRAD_RUN_ON(FastOperations, FUSEGRAD_FAST_BACKENDS);

TEST(Misuse, OfAnOperationNamesThePortAndTheCause) {
  const Runtime runtime;
  const Values six(6, 1);
  const Values twelve(12, 1);
  const auto refuses = [&](const Operation& operation, ArrayViews more, const std::vector<std::string>& wrt,
                           const char* words) {
    more.insert({{"mean", {six, {3, 2}}}, {"cov", twelve}});
    expect_refusal([&] { return runtime.apply(operation, more, wrt); }, words);
  };
  refuses({"forecast"}, {}, {}, "no operation named 'forecast'; choose from cost, transform");
  refuses({"update"}, {}, {}, "update needs measured_mean");
  refuses({"pairwise"}, {}, {}, "pairwise needs a cost");
  refuses({"transform", Cost("kl")}, {}, {}, "transform takes no cost");
  refuses({"transform"}, {{"matrx", six}}, {}, "no port named 'matrx'; it has mean, cov, matrix");
  refuses({"transform"}, {{"matrix", {six, {2, 3}}}}, {},
          "matrix has shape (2, 3), but mean has shape (3, 2), so it must be (2, 2) or (3, 2, 2)");
  refuses({"transform"}, {{"offset", {six, {6}}}}, {}, "so matrix cannot be left out");
  refuses({"transform"}, {{"offset", std::vector<float>(2)}}, {}, "offset holds float32, not float64");
  refuses({"transform"}, {}, {"noise"}, "noise was not given");
  refuses({"transform"}, {}, {"time"}, "no gradient with respect to 'time'; choose from mean, cov, matrix");
  refuses({"transform"}, {}, {"mean"}, "need those of a loss at its outputs");
}

}  // namespace
}  // namespace fusegrad::test
