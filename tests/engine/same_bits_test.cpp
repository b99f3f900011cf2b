#include <thread>

#include "tests/support/each_backend.hpp"
#include "tests/support/matchers.hpp"

namespace fusegrad::test {
namespace {

class SameBits : public EachBackend {
 protected:
  [[nodiscard]] Runtime on_one_thread() const {
    RuntimeOptions single = options;
    single.threads = 1;
    return Runtime(single);
  }
};

TEST_P(SameBits, ForACostAloneOrInABatchOnAnyThreads) {
  in_both_precisions([&]<class Real>(Real) {
    for (const int dim : {3, 6, 9, 33}) {
      // Some determinants overflow and others do not, so lanes differ in the paths that they need.
      Sampler sampler(dim, dim);
      auto estimates = sampler.draw<Real>(dim > 32 ? 18 : 403);
      const auto targets = sampler.draw<Real>(1);
      const Real huge = std::sqrt(std::numeric_limits<Real>::max());
      for (int k = 0; k < dim * dim; ++k) estimates.cov[k] *= huge;
      for (const CostInfo& info : costs()) {
        if (info.of_group) continue;
        const Cost cost(info.name);
        const auto together = runtime.gradients(cost, estimates.estimates(), targets.targets());
        EXPECT_TRUE(
            same_bits(together.grad_cov,
                      on_one_thread().gradients(cost, estimates.estimates(), targets.targets()).grad_cov));
        for (const int i : {0, 1, 2, 17, estimates.size() - 1}) {
          Gaussians<Real> one{dim};
          one.add_from(estimates, i);
          EXPECT_TRUE(
              same_item(together, i, runtime.gradients(cost, one.estimates(), targets.targets()), 0, dim))
              << info.name;
        }
      }
    }
  });
}

TEST_P(SameBits, ForAGroupAloneOrAmongOthersOnAnyThreads) {
  // Long groups are reduced in several levels. The reference has no levels, and its gate takes time n².
  const bool in_levels = GetParam() != "reference";
  const std::vector<int> sizes{
      3, 1, 16, 17, 0, in_levels ? 700 : 33, 2, 40, in_levels ? 257 : 25, 8, in_levels ? 128 : 4};
  in_both_precisions([&]<class Real>(Real) {
    for (const int dim : {3, 6, 9}) {
      Sampler sampler(dim, dim);
      const std::vector<Index> group = sampler.groups(sizes);
      const auto members = sampler.draw<Real>(static_cast<int>(group.size()));
      for (const RuleInfo& info : rules()) {
        const auto together = runtime.fuse(info.rule, members.estimates(), group);
        for (const Index id : {0, 1, 2, 3, 5, 7, 8, 10}) {
          Gaussians<Real> own{dim};
          for (int i = 0; i < members.size(); ++i) {
            if (group[i] == id) own.add_from(members, i);
          }
          const auto alone = on_one_thread().fuse(info.rule, own.estimates(), std::vector<Index>(own.size()));
          EXPECT_TRUE(same_item(together, id, alone, 0, dim)) << info.name << ", group " << id;
        }
      }
    }
  });
}

TEST_P(SameBits, ForGradientsThroughAGroupAloneOrAmongOthers) {
  const std::vector<int> sizes{3, 1, 16, 8, 8, 5, 2, 9, 4, 8, 7, 32, 33, 128, 129};
  for (const int dim : {2, 3, 4, 6}) {
    Sampler sampler(dim, dim);
    const std::vector<Index> group = sampler.groups(sizes);
    const auto members = sampler.draw<double>(static_cast<int>(group.size()));
    const auto through = [&](const Gaussians<double>& some, const std::vector<Index>& groups) {
      return runtime.gradients_through(Cost("nll"), Rule::information, some.estimates(), groups);
    };
    const auto together = through(members, group);
    for (Index id = 0; id < std::ssize(sizes); ++id) {
      Gaussians<double> own{dim};
      std::vector<int> rows;
      for (int i = 0; i < members.size(); ++i) {
        if (group[i] != id) continue;
        own.add_from(members, i);
        rows.push_back(i);
      }
      const auto alone = through(own, std::vector<Index>(own.size()));
      for (int i = 0; i < own.size(); ++i)
        EXPECT_TRUE(same_item(together, rows[i], alone, i, dim)) << "d = " << dim << ", group " << id;
    }
  }
}

TEST_P(SameBits, ForThreadsThatShareARuntime) {
  Sampler sampler(1, 6);
  const std::vector<Index> group = sampler.groups(std::vector<int>(50, 20));
  const auto members = sampler.draw<double>(1000);
  const auto fuse = [&] { return runtime.fuse(Rule::information, members.estimates(), group).mean; };
  std::vector<std::vector<double>> results(4);
  {
    std::vector<std::jthread> threads;
    threads.reserve(results.size());
    for (auto& result : results) threads.emplace_back([&] { result = fuse(); });
  }
  for (const auto& result : results) EXPECT_TRUE(same_bits(result, fuse()));
}

TEST_P(SameBits, WhenAnEarlierResultIsReused) {
  auto first = Sampler(1, 4).draw<double>(9);
  first.mean[0] = kNan;
  const auto second = Sampler(2, 4).draw<double>(9);
  auto reused = runtime.gradients(Cost("kl"), first.estimates());
  runtime.gradients_into(second.estimates(), {{Cost("kl"), {}, reused.spans()}});
  const auto fresh = runtime.gradients(Cost("kl"), second.estimates());
  EXPECT_EQ(reused.status, fresh.status);
  EXPECT_TRUE(same_bits(reused.grad_cov, fresh.grad_cov));
}

FUSEGRAD_RUN_ON(SameBits, FUSEGRAD_ALL_BACKENDS);

}  // namespace
}  // namespace fusegrad::test
