/// Host arrays on their way through a GPU.
#include "engine/backends/backend.hpp"
#include "fusegrad/loss_node.hpp"
#include "tests/support/emulated.hpp"
#include "tests/support/matchers.hpp"

namespace fusegrad::test {
namespace {

constexpr int kDim = 3;
constexpr std::size_t kBytesEach = sizeof(double) * kDim * (kDim + 1);
constexpr double kCondition = 10;

class Chunks : public EachBackend {
 protected:
  /// With room for a warp and a part of one, in float64.
  [[nodiscard]] static Runtime chunked() {
    return Runtime({.backend = "cuda", .chunk_bytes = 40 * kBytesEach});
  }

  Sampler sampler{1, kDim};
};

TEST_P(Chunks, ChangeNoBitOfAnyCost) {
  const Runtime cut = chunked();
  std::vector<Cost> all{clipped(compile("logdet(S*T) + sin(e'*inv(S)*T*m) + 0.5*kl"), 1)};
  for (const CostInfo& info : costs()) {
    if (!info.of_group) all.emplace_back(info.name);
  }
  in_both_precisions([&]<class Real>(Real) {
    auto estimates = sampler.draw<Real>(70, kCondition);
    estimates.cov[4] = -1;
    const auto targets = sampler.draw<Real>(70, kCondition);
    for (const Cost& cost : all) {
      SCOPED_TRACE(cost.info().name);
      const auto whole = runtime.gradients(cost, estimates.estimates(), targets.targets());
      EXPECT_TRUE(
          agree(whole, reference.gradients(cost, estimates.estimates(), targets.targets()), kCondition));
      EXPECT_TRUE(same_bits(cut.gradients(cost, estimates.estimates(), targets.targets()), whole));
    }
  });
}

TEST_P(Chunks, FindIndexedTargetsInASmallOrLargeTable) {
  const auto estimates = sampler.draw<double>(100);
  for (const int count : {1, 4, 100}) {
    const auto targets = sampler.draw<double>(count);
    const std::vector<Index> index = sampler.groups(std::vector(count, 100 / count));
    const Targets<> indexed{targets.mean, targets.cov, index};
    const Sensors sensors{.angles = {1}, .gate = 0.9, .min_variance = 0.9};
    EXPECT_TRUE(agree(chunked().gradients(Cost("kl"), estimates.estimates(), indexed, sensors),
                      reference.gradients(Cost("kl"), estimates.estimates(), indexed, sensors), kCondition));
  }
}

TEST_P(Chunks, KeepGroupsWhole) {
  const Runtime cut = chunked();
  std::vector<int> sizes{0, 70, 0, 0, 3, 17, 1};
  sizes.resize(45, 2);
  const std::vector<Index> group = sampler.groups(sizes);
  const Sensors sensors{.angles = {2}, .gate = 0.999};
  in_both_precisions([&]<class Real>(Real) {
    const auto members = sampler.draw<Real>(static_cast<int>(group.size()), kCondition);
    const auto targets = sampler.draw<Real>(static_cast<int>(sizes.size()), kCondition);
    for (const RuleInfo& info : rules()) {
      SCOPED_TRACE(info.name);
      const Fusion fusion(info.rule, Weights::det, info.rule == Rule::intersection ? 0.1 : 0);
      const Cost cost(info.rule == Rule::information ? "disagreement" : "nll");
      const auto through = [&](const Runtime& on) {
        return on.gradients_through(cost, fusion, members.estimates(), group, targets.targets(), sensors);
      };
      EXPECT_TRUE(same_bits(through(cut), through(runtime)));
      const auto fused = cut.fuse(fusion, members.estimates(), group, sensors);
      const auto want = reference.fuse(fusion, members.estimates(), group, sensors);
      EXPECT_EQ(fused.count, want.count);
      EXPECT_EQ(fused.member_status, want.member_status);
      EXPECT_TRUE(agree<Real>(fused.cov, want.cov, kCondition));
    }
  });
}

TEST_P(Chunks, FoldEachLevelOfLongGroups) {
  const std::vector<Index> group = sampler.groups({17, 257, 16, 1, 33, 256, 300});
  const auto members = sampler.draw<double>(static_cast<int>(group.size()), kCondition);
  EXPECT_TRUE(
      agree(runtime.gradients_through(Cost("disagreement"), Rule::information, members.estimates(), group),
            reference.gradients_through(Cost("disagreement"), Rule::information, members.estimates(), group),
            kCondition));
}

TEST_P(Chunks, CopyStraightFromAndToPinnedMemory) {
  const auto estimates = sampler.draw<double>(100);
  const auto backend = engine::load_cuda_backend(0);
  const auto queue = backend->gpu()->queue();
  const auto pinned = [&] {
    return std::span(static_cast<double*>(queue->allocate_pinned(estimates.cov.size() * sizeof(double))),
                     estimates.cov.size());
  };
  const std::span cov = pinned();
  std::ranges::copy(estimates.cov, cov.begin());
  auto want = runtime.gradients(Cost("kl"), estimates.estimates());
  GradientSpans<> out = want.spans();
  out.grad_cov = pinned();
  chunked().gradients_into<double>({kDim, estimates.mean, cov}, {{Cost("kl"), {}, out}});
  EXPECT_THAT(want.grad_cov, testing::ElementsAreArray(out.grad_cov));
}

FUSEGRAD_RUN_ON(Chunks, FUSEGRAD_GPUS);

class Streaming : public Emulated {
 protected:
  [[nodiscard]] Gradients<> kl_on(const Runtime& on) const {
    return on.gradients(Cost("kl"), estimates.estimates());
  }

  Gaussians<> estimates = Sampler(2, kDim).draw<double>(2000);
};

TEST_P(Streaming, HasThreeChunksUnderWay) {
  static_cast<void>(kl_on(Runtime({.backend = "cuda", .chunk_bytes = 100 * kBytesEach})));
  EXPECT_EQ(gpu->most_busy_streams, 3);
}

TEST_P(Streaming, TakesABatchLargerThanTheGpu) {
  const Gradients<> want = kl_on(Runtime(options));
  gpu->capacity = gpu->bytes_in_use + estimates.size() * kBytesEach / 10;
  EXPECT_TRUE(same_bits(kl_on(runtime), want));
}

TEST_P(Streaming, OutlivesTheFailureOfAnyOneAllocation) {
  const std::vector<Index> group = Sampler(3, kDim).groups(std::vector(250, 8));
  const auto through = [&] {
    return Runtime({.backend = "cuda", .chunk_bytes = 900 * kBytesEach})
        .gradients_through(Cost("nll"), Rule::information, estimates.estimates(), group);
  };
  const Gradients<> want = through();
  for (std::size_t nth = gpu->allocations; nth > 0; --nth) {
    gpu->failing_allocation = gpu->allocations + nth;
    ASSERT_TRUE(same_bits(through(), want)) << nth;
  }
}

TEST_P(Streaming, SaysWhenOneGroupIsTooMuchAndGoesOn) {
  gpu->capacity = gpu->bytes_in_use + estimates.size() * kBytesEach / 2;
  const std::vector<Index> group(estimates.size());
  expect_refusal<std::runtime_error>(
      [&] { return runtime.fuse(Rule::average, estimates.estimates(), group); },
      "out of memory, even for a chunk of 2000 estimates");
  EXPECT_TRUE(agree(kl_on(runtime), kl_on(reference), kCondition));
}

TEST_P(Streaming, UploadsANodesEstimatesOnceAndThenAllocatesNothing) {
  const InProcessNetwork network;
  const auto robot = network.connect("robot");
  LossNode node("loss", network.connect("loss"), {}, {.runtime = runtime});
  for (const char* name : {"kl", "nll", "trace"}) node.add_neighbor("robot", {name}, {.cost = Cost(name)});
  const auto step = [&](bool switch_modes) {
    for (int i = 0; i < estimates.size(); ++i) {
      robot->send_message(
          InfoMessage{"robot", "loss", std::to_string(i), {estimates.mean_of(i), estimates.cov_of(i)}});
    }
    node.step(switch_modes);
  };
  step(true);
  const emulator::Controls before = *gpu;
  step(false);
  EXPECT_EQ(node.stats().gradients, 2 * 3 * estimates.size());
  EXPECT_EQ(gpu->allocations, before.allocations);
  EXPECT_EQ(gpu->bytes_uploaded - before.bytes_uploaded, estimates.size() * kBytesEach);
}

FUSEGRAD_RUN_ON(Streaming, "emulated_gpu");

}  // namespace
}  // namespace fusegrad::test
