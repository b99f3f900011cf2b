#include <cmath>
#include <limits>
#include <vector>

#include "tests/api/workloads.hpp"
#include "tests/support/each_backend.hpp"

namespace fusegrad::test {
namespace {

/// Copies the items so that NaN lies between them.
template <class T>
View<T> with_gaps(const View<T>& packed, std::vector<T>& memory) {
  const int size = packed.height * std::max(packed.width, 1);
  const auto* from = static_cast<const T*>(packed.data());
  for (std::size_t at = 0; at < packed.size; at += size) {
    memory.insert(memory.end(), from + at, from + at + size);
    memory.insert(memory.end(), 3, std::numeric_limits<T>::quiet_NaN());
  }
  View<T> spread = packed;
  spread.first = memory.data();
  spread.steps = {.item = size + 3, .row = std::max(packed.width, 1), .column = 1};
  return spread;
}

class Strides : public EachBackend {
 protected:
  template <class Real>
  void check(const bench::Job& job, int dim, int group_size) const {
    SCOPED_TRACE(job.name + " at d = " + std::to_string(dim));
    const bench::Workload work(job, {.dim = dim,
                                     .items = dim > 6 ? 6U : 40U,
                                     .group_size = group_size,
                                     .precision = sizeof(Real) == 8 ? Precision::f64 : Precision::f32,
                                     .order = bench::Order::shuffled,
                                     .error = 2});
    const Inputs<Real> packed = work.inputs<Real>();
    std::vector<double> means;
    std::vector<Real> covs;
    Inputs<Real> spread = packed;
    spread.mean = with_gaps(packed.mean, means);
    spread.cov = with_gaps(packed.cov, covs);
    const Plan plan(work.operation());
    expect_same_bits(plan.run(runtime, spread, work.wanted()), plan.run(runtime, packed, work.wanted()));
  }
};

TEST_P(Strides, ChangeNoBitOfAnyJob) {
  for (const bench::Job& job : bench::jobs()) {
    check<double>(job, 3, 5);
    if (job.group_size > 0) check<float>(job, 3, 20);
  }
}

TEST_P(Strides, ChangeNoBitAtLargerSizes) {
  for (const char* name : {"kl", "through"}) {
    for (const int dim : {9, 33}) check<double>(bench::job_named(name), dim, 3);
  }
  if (options.backend == "cpu") check<double>(bench::job_named("through"), 129, 3);
}

FUSEGRAD_RUN_ON(Strides, FUSEGRAD_ALL_BACKENDS);

}  // namespace
}  // namespace fusegrad::test
