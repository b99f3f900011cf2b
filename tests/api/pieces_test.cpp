/// A kept plan takes a large batch in pieces if its group numbers lie in structs.
#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <span>
#include <vector>

#include "fusegrad/kept_plan.hpp"
#include "tests/api/workloads.hpp"
#include "tests/support/each_backend.hpp"

namespace fusegrad::test {
namespace {

/// With so much else in it, a piece has the least length, which is 1,024.
struct Record {
  Index object;
  std::array<Index, 64> others;
};

constexpr std::size_t kRecords = 17'000;

class Pieces : public testing::TestWithParam<int> {
 protected:
  /// Runs a kept plan twice, since its first run is never in pieces.
  template <class Real>
  void check(const Plan& plan, const Inputs<Real>& packed, const Wanted& wanted) const {
    const std::span numbers(static_cast<const Index*>(packed.group.data()), packed.group.size);
    std::vector<Record> records(numbers.size());
    for (std::size_t at = 0; at < numbers.size(); ++at) records[at].object = numbers[at];
    Inputs<Real> spaced = packed;
    spaced.group = members(records, &Record::object);

    KeptPlan<Real> kept(plan, runtime, 0, wanted);
    Inputs<Real> other = spaced;
    const std::vector<double> other_means(packed.mean.size, 0.5);
    other.mean = {other_means, packed.mean.height};
    kept.run(other);
    const Outputs<Real>& found = kept.run(spaced);
    const Outputs<Real> whole = plan.run(runtime, packed, wanted);
    expect_same_bits(found, whole);
    EXPECT_EQ(found.count, whole.count);
  }

  void check_groups(const std::vector<Index>& group) const {
    for (const char* name : {"through", "information"}) {
      const bench::Workload work(bench::job_named(name), {.dim = 2, .items = kRecords});
      Inputs<> inputs = work.inputs();
      inputs.group = group;
      check(Plan(work.operation()), inputs, work.wanted());
    }
  }

  static std::vector<Index> groups_of_five() {
    std::vector<Index> group(kRecords);
    for (std::size_t at = 0; at < kRecords; ++at) group[at] = static_cast<Index>(at / 5);
    return group;
  }

  const Runtime runtime{{.backend = "cpu", .threads = GetParam()}};
};

TEST_P(Pieces, ChangeNoBitOfAnyFusion) {
  for (const bench::Job& job : bench::jobs()) {
    if (!job.operation.fusion) continue;
    SCOPED_TRACE(job.name);
    const int dim = std::max(job.least_dim, 2);
    const bench::Workload work(job, {dim, kRecords, 12, Precision::f64, bench::Order::ragged, 2});
    check(Plan(work.operation()), work.inputs(), work.wanted());
  }
  const bench::Workload narrow(bench::job_named("through"), {3, kRecords, 8, Precision::f32});
  check(Plan(narrow.operation()), narrow.inputs<float>(), narrow.wanted());
}

TEST_P(Pieces, KeepEachGroupWithItsTargetAndItsLoss) {
  const bench::Workload work(bench::job_named("through"), {2, kRecords, 5});
  const std::vector<double> targets = bench::random_batch(2, kRecords / 5, 3).mean;
  const std::vector<double> losses = bench::random_batch(1, kRecords / 5, 4).mean;
  Inputs<> inputs = work.inputs();
  inputs.target_mean = targets;
  inputs.grad_cost = losses;
  const Plan plan(work.operation());
  check(plan, inputs, {.grad_mean = true, .grad_target_mean = true});

  std::vector<Index> backwards(kRecords / 5);
  std::iota(backwards.rbegin(), backwards.rend(), 0);
  inputs.target_index = backwards;
  check(plan, inputs, {.grad_mean = true});
  check(plan, inputs, {.grad_target_mean = true});
}

TEST_P(Pieces, TakeEmptyGroupsAndLongOnes) {
  std::vector<Index> group = groups_of_five();
  for (Index& number : group) number = 3 * number + 2;
  check_groups(group);
  std::fill_n(group.begin() + 1000, 900, group[1000]);
  check_groups(group);
  std::fill_n(group.begin() + 5000, 4000, group[5000]);
  check_groups(group);
}

TEST_P(Pieces, GiveWayToNumbersThatFallAnywhere) {
  for (const std::size_t at :
       {std::size_t{0}, std::size_t{1024}, std::size_t{1025}, kRecords - 9, kRecords - 1}) {
    for (const Index number : {7, Index{kRecords}}) {
      std::vector<Index> group = groups_of_five();
      group[at] = number;
      check_groups(group);
    }
  }
}

TEST_P(Pieces, RefuseANegativeNumberAndGoOn) {
  const bench::Workload work(bench::job_named("through"), {2, kRecords, kRecords});
  std::vector<Record> records(kRecords);
  for (Index at = 0; Record & record : records) record.object = at++ / 5;
  Inputs<> inputs = work.inputs();
  inputs.group = members(records, &Record::object);
  KeptPlan<> kept(Plan(work.operation()), runtime, 0, work.wanted());
  const double total = kept.run(inputs).total_cost;
  records[0].object = -1;
  expect_refusal([&] { kept.run(inputs); }, "group holds -1");
  records[0].object = 0;
  EXPECT_EQ(kept.run(inputs).total_cost, total);
}

INSTANTIATE_TEST_SUITE_P(OnThreads, Pieces, testing::Values(1, 2));

}  // namespace
}  // namespace fusegrad::test
