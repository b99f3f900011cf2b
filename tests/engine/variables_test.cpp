#include "tests/support/emulated.hpp"
#include "tests/support/matchers.hpp"

namespace fusegrad::test {
namespace {

using Shape = std::vector<std::size_t>;

template <class Real>
struct Example {
  explicit Example(const Runtime& runtime, std::size_t dim = 3) : sampler(5, static_cast<int>(dim)) {
    runtime.set_var<double>("mean", members.mean, {9, dim});
    runtime.set_var<Real>("cov", members.cov, {9, dim, dim});
    runtime.set_var<Index>("group", group, {9});
  }

  Sampler sampler;
  Gaussians<Real> members = sampler.draw<Real>(9);
  std::vector<Index> group = sampler.groups({4, 3, 2});
};

void fuse_evaluate_and_pull_back(const Runtime& runtime, const Cost& cost) {
  runtime.run({.fusion = Rule::information});
  runtime.run(cost, {{"mean", "fused_mean"},
                     {"cov", "fused_cov"},
                     {"grad_mean", "fused_grad_mean"},
                     {"grad_cov", "fused_grad_cov"}});
  runtime.run({.fusion = Rule::information, .pull_back = true});
}

using Variables = EachBackend;

TEST_P(Variables, ComeBackAsTheyWereSet) {
  const Example<float> x(runtime);
  EXPECT_EQ(runtime.get_var<float>("cov"), x.members.cov);
  EXPECT_EQ(runtime.get_var_meta("cov"),
            (VarMeta{{9, 3, 3}, VarType::f32, options.backend == "cuda" ? "cuda:0" : "host"}));
  expect_refusal([&] { return runtime.get_var<double>("cov"); }, "holds float32, not float64");
  expect_refusal([&] { runtime.set_var<Index>("group", x.group, {3, 2}); }, "do not fill its shape");
  runtime.del_var("cov");
  expect_refusal([&] { runtime.del_var("cov"); }, "no variable named 'cov'; there are group, mean");
  runtime.clear();
  expect_refusal([&] { return runtime.get_var_meta("mean"); }, "no variable named 'mean'");
}

TEST_P(Variables, ChainIntoTheTotalDerivative) {
  in_both_precisions([&]<class Real>(Real) {
    for (const int dim : {3, 33}) {
      const Example<Real> x(runtime, dim);
      const auto want =
          reference.gradients_through(Cost("nll"), Rule::information, x.members.estimates(), x.group);
      fuse_evaluate_and_pull_back(runtime, Cost("nll"));
      EXPECT_TRUE(agree<Real>(runtime.get_var<Real>("grad_cov"), want.grad_cov, 10));
      runtime.run({.cost = Cost("nll"), .fusion = Rule::information});
      EXPECT_TRUE(agree<Real>(runtime.get_var<Real>("cost"), want.cost, 10));
    }
  });
}

TEST_P(Variables, TakeTargetsOnlyWhenBoundAndMayReplaceAnInput) {
  const Example<double> x(runtime);
  const Cost cost = compile("0.5*dot(e, e)");
  runtime.set_var<double>("target_mean", x.members.mean, {9, 3});
  runtime.run(cost);
  EXPECT_EQ(runtime.get_var<double>("grad_mean"), x.members.mean);
  runtime.run(cost, {{"target_mean", "mean"}, {"grad_mean", "mean"}});
  EXPECT_THAT(runtime.get_var<double>("mean"), testing::Each(0));
}

TEST_P(Variables, AreLeftAsTheyWereByARunThatIsRefused) {
  const Example<double> x(runtime);
  runtime.set_var<double>("one", x.members.mean_of(0), {3});
  expect_refusal([&] { runtime.run(Cost("kl"), {{"target", "one"}}); }, "no port named 'target'");
  expect_refusal([&] { runtime.run(Cost("kl"), {{"target_mean", "one"}, {"target_index", "group"}}); },
                 "at least 3 targets");
  expect_refusal([&] { runtime.run(Cost("kl"), {{"cost", "x"}, {"status", "x"}}); }, "two outputs");
  expect_refusal([&] { runtime.run(Cost("kl"), {{"mean", "cov"}}); }, "[N, d]");
  expect_refusal([&] { runtime.run(Executable{}); }, "needs a cost");
  expect_refusal([&] { return runtime.get_var_meta("cost"); }, "no variable");
}

FUSEGRAD_RUN_ON(Variables, FUSEGRAD_ALL_BACKENDS);

using VariablesOnAGpu = Emulated;

TEST_P(VariablesOnAGpu, ChainWithNoTripToTheHost) {
  const Example<double> x(runtime);
  const emulator::Controls before = *gpu;
  fuse_evaluate_and_pull_back(runtime, compile("kl + m[0]"));
  const std::size_t allocations = gpu->allocations;
  fuse_evaluate_and_pull_back(runtime, compile("kl + m[0]"));
  EXPECT_EQ(runtime.get_var_meta("grad_cov").shape, (Shape{9, 3, 3}));
  EXPECT_EQ(gpu->allocations, allocations);
  EXPECT_EQ(gpu->synchronisations, before.synchronisations);
  EXPECT_EQ(gpu->bytes_uploaded + gpu->bytes_downloaded, before.bytes_uploaded);
}

TEST_P(VariablesOnAGpu, FollowTheRoutesAndUnderAutoStayPut) {
  const Runtime automatic{Context()};
  const Example<double> x(automatic);
  const auto place_after_run = [&](const Executable& executable, const char* output) {
    automatic.run(executable);
    return automatic.get_var_meta(output).place;
  };
  EXPECT_EQ(place_after_run({.cost = Cost("kl")}, "cost"), "host");
  {
    const RouteScope scope(automatic.context(), {.fuse = "gpu"});
    EXPECT_EQ(place_after_run({.fusion = Rule::average}, "fused_cov"), "cuda:0");
  }
  EXPECT_EQ(place_after_run({.cost = Cost("kl")}, "cost"), "cuda:0");
  const RouteScope scope(automatic.context(), "cpu");
  EXPECT_EQ(place_after_run({.cost = Cost("kl")}, "cost"), "host");
  EXPECT_EQ(automatic.get_var<double>("cov"), x.members.cov);
}

FUSEGRAD_RUN_ON(VariablesOnAGpu, "emulated_gpu");

}  // namespace
}  // namespace fusegrad::test
