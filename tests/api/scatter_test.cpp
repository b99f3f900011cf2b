/// A CPU folds a large batch of shuffled members in input order, and any other batch group by group.
#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <random>
#include <span>
#include <vector>

#include "engine/patterns/patterns.hpp"
#include "fusegrad/kept_plan.hpp"
#include "tests/api/workloads.hpp"
#include "tests/support/each_backend.hpp"

namespace fusegrad::test {
namespace {

/// Enough members for a fusion on two threads, and for gradients at d = 4. Neither fills its last tile.
constexpr Index kManyMembers = 20'511;
constexpr Index kMoreMembers = 100'111;

constexpr Index groups_among(Index members) { return members / 5; }

/// Among the groups are an empty one, long ones, and members of one group that follow each other.
std::vector<Index> shuffled_groups(Index members) {
  const Index groups = groups_among(members);
  std::mt19937 random(1);
  std::vector<Index> group(members);
  for (Index& number : group) number = 6 + static_cast<Index>(random() % (groups - 6));
  for (Index k = 0; k <= kernels::kMostInShortGroup; ++k) {
    if (k > 0) group[100 * k + 1] = 1;
    group[100 * k + 2] = 2;
    group[100 * k + 3] = 3;
  }
  for (std::size_t k = 0; k < 300; ++k) group[50 * k + 20] = 4;
  std::fill_n(group.begin() + 4090, 11, 5);
  std::fill_n(group.end() - 2, 2, groups - 1);
  return group;
}

/// Row k of the result is row `order[k]`. An array with no row for each member stays as it is.
template <class T>
std::vector<T> in_order(std::span<const T> rows, const std::vector<Index>& order) {
  if (rows.size() < order.size()) return {rows.begin(), rows.end()};
  const std::size_t size = rows.size() / order.size();
  std::vector<T> moved(rows.size());
  for (std::size_t k = 0; k < order.size(); ++k) std::copy_n(&rows[order[k] * size], size, &moved[k * size]);
  return moved;
}

template <class T>
std::span<const T> span_of(const View<T>& view) {
  return {static_cast<const T*>(view.data()), view.size};
}

/// A job's inputs with those groups, and with bad members and odd ones of every kind.
template <class Real>
struct ShuffledBatch {
  bench::Workload work;
  Inputs<Real> inputs = work.inputs<Real>();
  std::vector<Index> group = shuffled_groups(static_cast<Index>(work.size().items));
  std::vector<double> mean{span_of(inputs.mean).begin(), span_of(inputs.mean).end()};
  std::vector<Real> cov{span_of(inputs.cov).begin(), span_of(inputs.cov).end()};

  ShuffledBatch(const bench::Job& job, int dim, std::size_t members = kManyMembers)
      : work(job, {dim, members, 5, kernels::kPrecision<Real>, bench::Order::shuffled, 1.5}) {
    const std::size_t d = dim;
    const auto scale = [&](std::size_t member, Real factor) {
      for (Real& entry : std::span(cov).subspan(member * d * d, d * d)) entry *= factor;
    };
    for (std::size_t member = 10; member < group.size(); member += 7)
      scale(member, member % 2 == 1 ? 1e-3F : 50);
    for (std::size_t member = 100; member + 5 < group.size(); member += 211) {
      mean[member * d] = NAN;
      scale(member + 1, -1);
      cov[(member + 2) * d * d] = std::numeric_limits<Real>::infinity();
      mean[(member + 2) * d] = NAN;
      scale(member + 3, 8 * std::numeric_limits<Real>::min());
      mean[(member + 4) * d] = std::sqrt(std::numeric_limits<Real>::max()) / 2;
    }
    mean[1003 * d] = mean[2003 * d] = NAN;  // Group 3 is long, though its good members would be one run.
    mean[4093 * d] = mean.back() = NAN;
    inputs.mean = {mean, dim};
    inputs.cov = cov;
    inputs.group = group;
  }
};

class ShuffledMembers : public EachBackend {
 protected:
  /// Compares the results with those of the same members sorted by group.
  template <class Real>
  void check(const Operation& operation, const Inputs<Real>& shuffled, const Wanted& wanted,
             int threads) const {
    const std::span group = span_of(shuffled.group);
    std::vector<Index> order(group.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, {}, [numbers = group.data()](Index member) { return numbers[member]; });
    const auto sorted_copy = [&](const auto& view) { return in_order(span_of(view), order); };
    const std::vector mean = sorted_copy(shuffled.mean);
    const std::vector cov = sorted_copy(shuffled.cov);
    const std::vector numbers = sorted_copy(shuffled.group);
    const std::vector sender = sorted_copy(shuffled.sender);
    const std::vector weight = sorted_copy(shuffled.member_weight);
    Inputs<Real> sorted = shuffled;
    sorted.mean = {mean, shuffled.mean.height};
    sorted.cov = cov;
    sorted.group = numbers;
    if (!sender.empty()) sorted.sender = sender;
    if (!weight.empty()) sorted.member_weight = weight;

    const Plan plan(operation);
    RuntimeOptions own = options;
    own.threads = threads;
    const Outputs<Real> want = plan.run(runtime, sorted, wanted);
    Outputs<Real> got = plan.run(Runtime(own), shuffled, wanted);
    const auto sort = [&](auto& rows) { rows = {in_order(std::span(std::as_const(rows)), order)}; };
    for (auto* rows : {&got.cost, &got.grad_mean, &got.grad_cov, &got.member_nis}) sort(*rows);
    for (auto* rows : {&got.status, &got.member_status}) sort(*rows);
    expect_same_bits(got, want);
    EXPECT_EQ(got.count, want.count);
    EXPECT_EQ(got.freedom, want.freedom);
    EXPECT_TRUE(same_bits(got.agreement, want.agreement));
    EXPECT_TRUE(same_bits(got.member_nis, want.member_nis));
    const auto& statuses = want.status.empty() ? want.member_status : want.status;
    EXPECT_GT(std::ranges::count(statuses, Status::ok), std::ssize(group) / 2);
  }

  template <class Real>
  void check_every_fusion(int dim, int threads) const {
    for (const bench::Job& job : bench::jobs()) {
      if (!job.operation.fusion || !job.suits(dim) || job.name == "drift") continue;
      SCOPED_TRACE(job.name + " at d = " + std::to_string(dim));
      const ShuffledBatch<Real> batch(job, dim);
      check(batch.work.operation(), batch.inputs, batch.work.wanted(), threads);
    }
  }

  template <class Real>
  void check_losses(int dim, Index members) const {
    const ShuffledBatch<Real> batch(bench::job_named("through"), dim, members);
    const bench::Sample of_groups = bench::random_batch(dim, groups_among(members), 3);
    const std::vector<Real> vectors(of_groups.mean.begin(), of_groups.mean.end());
    const std::vector<Real> matrices(of_groups.cov.begin(), of_groups.cov.end());
    const Wanted both{.grad_mean = true, .grad_cov = true};
    Inputs<Real> inputs = batch.inputs;
    inputs.target_mean = of_groups.mean;
    check(batch.work.operation(), inputs, both, 2);
    check(batch.work.operation(), inputs, {.grad_mean = true, .grad_target_mean = true}, 1);
    inputs.target_cov = matrices;
    check({"through", Cost("kl"), Rule::information}, inputs, both, 1);

    inputs = batch.inputs;
    inputs.grad_fused_mean = vectors;
    inputs.grad_fused_cov = matrices;
    for (const Fusion& fusion : {Fusion(Rule::intersection, Weights::equal), Fusion(Rule::mixture)})
      check({"fuse", {}, fusion}, inputs, both, 1);
  }
};

TEST(ShuffledGroups, AreScatteredUnlessNeighboursAreOfNearGroups) {
  const auto cpu = engine::make_cpu_backend("", 1);
  std::vector<Index> group = shuffled_groups(kManyMembers);
  EXPECT_TRUE(engine::is_scattered(*cpu, group, groups_among(kManyMembers)));
  for (Index member = 0; Index & number : group) number = member++ % groups_among(kManyMembers);
  EXPECT_FALSE(engine::is_scattered(*cpu, group, groups_among(kManyMembers)));
}

TEST_P(ShuffledMembers, GetTheBitsOfSortedOnesOnOneThread) {
  check_every_fusion<double>(2, 1);
  check_every_fusion<double>(4, 1);
  check_every_fusion<float>(1, 1);
  check_every_fusion<float>(3, 1);
}

TEST_P(ShuffledMembers, GetTheBitsOfSortedOnesOnTwoThreads) {
  check_every_fusion<double>(3, 2);
  check_every_fusion<float>(2, 2);
  check_every_fusion<double>(1, 2);
}

TEST_P(ShuffledMembers, KeepEachGroupWithItsTargetAndItsLoss) {
  check_losses<double>(2, kManyMembers);
  check_losses<float>(2, kManyMembers);
  check_losses<double>(3, kManyMembers);
  check_losses<float>(3, kManyMembers);
  check_losses<double>(4, kMoreMembers);
}

TEST_P(ShuffledMembers, GetTheResultsThatAreOnlyGivenOnRequest) {
  ShuffledBatch<double> batch(bench::job_named("information"), 3);
  check(batch.work.operation(), batch.inputs, {.agreement = true}, 1);
  check(batch.work.operation(), batch.inputs, {.freedom = true, .member_nis = true}, 1);
  std::vector<double> weights(kManyMembers);
  std::iota(weights.begin(), weights.end(), 0.0);
  batch.inputs.member_weight = weights;
  check({"fuse", {}, Rule::intersection}, batch.inputs, {.agreement = true}, 2);
}

TEST_P(ShuffledMembers, NeedNoSortIfNoGroupIsLong) {
  // With so few groups, many tiles have two members of one.
  for (const char* name : {"through", "information"}) {
    const bench::Workload work(bench::job_named(name),
                               {2, kManyMembers, 38, Precision::f64, bench::Order::shuffled});
    const std::span group = span_of(work.inputs<double>().group);
    EXPECT_TRUE(engine::is_scattered(*engine::make_cpu_backend("", 1), group, std::ranges::max(group) + 1));
    check(work.operation(), work.inputs<double>(), work.wanted(), 2);
  }
}

TEST_P(ShuffledMembers, MayHaveTheirGradientsWrittenOverThem) {
  ShuffledBatch<double> batch(bench::job_named("through"), 2);
  const Plan plan(batch.work.operation());
  const Outputs<> want = plan.run(runtime, batch.inputs, batch.work.wanted());
  const NamedInputs named(batch.inputs);
  ArrayViews arrays = named.arrays();
  arrays.insert({{"grad_mean", std::span(batch.mean)}, {"grad_cov", std::span(batch.cov)}});
  plan.run_into(runtime, arrays);
  EXPECT_TRUE(same_bits(batch.mean, want.grad_mean));
  EXPECT_TRUE(same_bits(batch.cov, want.grad_cov));
}

FUSEGRAD_RUN_ON(ShuffledMembers, "baseline", "avx2", "avx512");

}  // namespace
}  // namespace fusegrad::test
