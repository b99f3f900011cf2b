#include <algorithm>

#include "engine/backends/backend.hpp"
#include "tests/support/emulated.hpp"
#include "tests/support/examples.hpp"
#include "tests/support/matchers.hpp"

namespace fusegrad::test {
namespace {

/// Stands in for a caller's own CUDA code.
class Caller {
 public:
  template <class T>
  std::span<T> upload(const std::vector<T>& values) {
    auto* copy = static_cast<T*>(queue_->allocate(values.size() * sizeof(T)));
    queue_->upload(copy, values.data(), values.size() * sizeof(T));
    queue_->wait();
    return {copy, values.size()};
  }

  GradientSpans<> space_for(const Gradients<>& like) {
    return {upload(std::vector<double>(like.cost.size())), upload(std::vector<double>(like.grad_mean.size())),
            upload(std::vector<double>(like.grad_cov.size())),
            upload(std::vector(like.status.size(), Status::malformed))};
  }

  Gradients<> download(const GradientSpans<>& all) {
    return {download(all.cost), download(all.grad_mean), download(all.grad_cov), download(all.status)};
  }

  [[nodiscard]] Stream stream() const { return {queue_->stream()}; }

  template <class T>
  std::vector<T> download(std::span<T> from) {
    std::vector<T> values(from.size());
    queue_->download(values.data(), from.data(), from.size_bytes());
    queue_->wait();
    return values;
  }

 private:
  std::unique_ptr<engine::Backend> backend_ = engine::load_cuda_backend(0);
  std::unique_ptr<engine::Queue> queue_ = backend_->gpu()->queue();
};

struct CostExample {
  Sampler sampler{4, 4};
  std::vector<Index> group = sampler.groups({5, 40, 0, 2, 30});
  Gaussians<> members = sampler.draw<double>(77);
  Cost cost = compile("kl + m[1]^2");
  Sensors sensors{.axes = {3, 0, 1}, .angles = {1}, .gate = 0.999};

  Caller caller;
  Estimates<> on_gpu{4, caller.upload(members.mean), caller.upload(members.cov)};
};

using DeviceArrays = EachBackend;

TEST_P(DeviceArrays, SuitEveryOperation) {
  for (const auto& [name, operation] : every_operation()) {
    if (operation.cost && !name.ends_with("parts")) continue;
    const Example example(operation, {.items = 40, .shared = 20}, 1);
    const Results inputs = example.typed(Precision::f64);
    ArrayViews arrays = example.views_of(inputs);
    const Results want = runtime.apply(example.operation, arrays, example.wrt());
    Caller caller;
    for (const auto& [input, values] : inputs.by_name)
      arrays[input].data =
          std::visit([&](const auto& own) -> void* { return caller.upload(own).data(); }, values);
    for (const auto& [result, values] : want.by_name)
      arrays[result] = std::visit(
          [&]<class T>(const std::vector<T>& own) {
            return ArrayView(caller.upload(std::vector<T>(own.size())));
          },
          values);
    Operation counted = example.operation;
    counted.groups = arrays.contains("group") ? 3 : 0;
    runtime.on(caller.stream()).apply_into(counted, arrays);
    for (const auto& [result, values] : want.by_name) {
      const ArrayView& array = arrays[result];
      const auto same = [&]<class T>(const std::vector<T>& own) {
        return same_bits(
            caller.download(std::span(static_cast<T*>(const_cast<void*>(array.data)), array.size)), own);
      };
      EXPECT_TRUE(std::visit(same, values)) << name << ": " << result;
    }
  }
}

TEST_P(DeviceArrays, GiveTheBitsOfHostArrays) {
  CostExample x;
  const Runtime there = runtime.on(x.caller.stream());
  const auto single = runtime.gradients(x.cost, x.members.estimates(), {}, x.sensors);
  const GradientSpans<> out = x.caller.space_for(single);
  there.gradients_into(x.on_gpu, {{x.cost, {}, out, x.sensors}});
  EXPECT_TRUE(same_bits(x.caller.download(out), single));

  for (const bool sorted : {false, true}) {
    if (sorted) std::ranges::sort(x.group);
    there.gradients_through_into(Rule::intersection, x.on_gpu, {x.caller.upload(x.group), 5, sorted},
                                 {x.cost, {}, out, x.sensors});
    EXPECT_TRUE(same_bits(x.caller.download(out),
                          runtime.gradients_through(x.cost, Rule::intersection, x.members.estimates(),
                                                    x.group, {}, x.sensors)));
  }
}

TEST_P(DeviceArrays, OnTwoStreamsDoNotShareScratchMemory) {
  CostExample first;
  CostExample second;
  second.cost = Cost("nll");
  std::vector<std::pair<GradientSpans<>, Gradients<>>> results;
  for (CostExample* x : {&first, &second}) {
    const auto want = runtime.gradients_through(x->cost, Rule::information, x->members.estimates(), x->group);
    results.emplace_back(x->caller.space_for(want), want);
  }
  for (int k = 0; CostExample * x : {&first, &second}) {
    runtime.on(x->caller.stream())
        .gradients_through_into(Rule::information, x->on_gpu, {x->caller.upload(x->group), 5},
                                {x->cost, {}, results[k++].first});
  }
  EXPECT_TRUE(same_bits(second.caller.download(results[1].first), results[1].second));
  EXPECT_TRUE(same_bits(first.caller.download(results[0].first), results[0].second));
}

TEST_P(DeviceArrays, AreRefusedWhereTheyCannotWork) {
  CostExample x;
  const Runtime there = runtime.on(x.caller.stream());
  expect_refusal([&] { return there.gradients(x.cost, x.on_gpu); }, "_into");
  expect_refusal([&] { return runtime.gradients(x.cost, x.on_gpu); }, "Runtime::on(stream)");
  expect_refusal([&] { there.fuse_into(Rule::average, x.on_gpu, {x.caller.upload(x.group)}, {}); },
                 "needs its count");
  expect_refusal<std::runtime_error>([] { return Runtime({.backend = "cuda", .device = 99}); }, "no GPU 99");
}

FUSEGRAD_RUN_ON(DeviceArrays, FUSEGRAD_GPUS);

using OnAStream = Emulated;

TEST_P(OnAStream, NothingIsCopiedOrAwaited) {
  CostExample x;
  const Grouping grouping{x.caller.upload(x.group), 5};
  const GradientSpans<> out =
      x.caller.space_for(reference.gradients(x.cost, x.members.estimates(), {}, x.sensors));
  const auto call = [&] {
    runtime.on(x.caller.stream())
        .gradients_through_into(Rule::intersection, x.on_gpu, grouping, {x.cost, {}, out, x.sensors});
  };
  const emulator::Controls before = *gpu;
  call();
  const std::size_t allocations = gpu->allocations;
  call();
  EXPECT_EQ(gpu->allocations, allocations);
  EXPECT_EQ(gpu->synchronisations, before.synchronisations);
  EXPECT_EQ(gpu->bytes_uploaded, before.bytes_uploaded);
  EXPECT_EQ(gpu->bytes_downloaded, before.bytes_downloaded);
  EXPECT_THAT(x.caller.download(out).status, testing::Contains(Status::ok));
}

TEST_P(OnAStream, LargeEstimatesStayOnTheCard) {
  Caller caller;
  const auto estimates = Sampler(1, 40).draw<double>(3);
  const Estimates<> on_gpu{40, caller.upload(estimates.mean), caller.upload(estimates.cov)};
  const auto want = reference.gradients(Cost("kl"), estimates.estimates());
  const GradientSpans<> out = caller.space_for(want);
  const emulator::Controls before = *gpu;
  runtime.on(caller.stream()).gradients_into(on_gpu, {{Cost("kl"), {}, out}});
  EXPECT_EQ(gpu->synchronisations, before.synchronisations);
  EXPECT_EQ(gpu->bytes_downloaded, before.bytes_downloaded);
  EXPECT_TRUE(agree(caller.download(out), want, 10));
}

TEST_P(OnAStream, ACallCanBeCapturedIntoAGraph) {
  CostExample x;
  const auto want =
      runtime.gradients_through(x.cost, Rule::information, x.members.estimates(), x.group, {}, x.sensors);
  const GradientSpans<> out = x.caller.space_for(want);
  const Grouping grouping{x.caller.upload(x.group), 5};
  gpu->capturing = true;
  runtime.on(x.caller.stream())
      .gradients_through_into<double>(Rule::information, x.on_gpu, grouping, {x.cost, {}, out, x.sensors});
  gpu->capturing = false;
  EXPECT_TRUE(agree(x.caller.download(out), want, 1));
}

TEST_P(OnAStream, PairsAndTheirGradientsAreOneLaunch) {
  const Example example({"pairwise", Cost("kl")}, {.items = 20, .others = 50}, 1);
  const Results inputs = example.typed(Precision::f64);
  ArrayViews arrays = example.views_of(inputs);
  Caller caller;
  for (const auto& [input, values] : inputs.by_name)
    arrays[input].data = caller.upload(std::get<std::vector<double>>(values)).data();
  const std::span grad_mean = caller.upload(std::vector<double>(60));
  arrays["grad_mean"] = grad_mean;
  arrays["grad_cov"] = caller.upload(std::vector<double>(180));
  arrays["cost"] = caller.upload(std::vector<double>(1000));
  gpu->launches = 0;
  runtime.on(caller.stream()).apply_into(example.operation, arrays);
  EXPECT_EQ(gpu->launches, 1);
  EXPECT_TRUE(
      agree<double>(caller.download(grad_mean), example.run(reference, {"mean"}).at("grad_mean"), 50));
}

TEST_P(OnAStream, TheMainJobIsOneLaunchIfNoGroupCanBeLong) {
  Sampler sampler(1, 3);
  std::vector<Index> group = sampler.groups({5, 32, 0, 2, 30, 9});
  const Gaussians<> members = sampler.draw<double>(78);
  Caller caller;
  const Estimates<> on_gpu{3, caller.upload(members.mean), caller.upload(members.cov)};
  const auto launches_of = [&](bool sorted, Index largest) {
    const Sensors sensors{.angles = {2}};
    const auto want =
        runtime.gradients_through(Cost("kl"), Rule::information, members.estimates(), group, {}, sensors);
    const GradientSpans<> out = caller.space_for(want);
    const Grouping grouping{caller.upload(group), 6, sorted, largest};
    for (int call = 0; call < 2; ++call) {  // The first also places the constants.
      gpu->launches = 0;
      runtime.on(caller.stream())
          .gradients_through_into<double>(Rule::information, on_gpu, grouping,
                                          {Cost("kl"), {}, out, sensors});
    }
    EXPECT_EQ(caller.download(out).grad_cov, want.grad_cov);
    return gpu->launches;
  };
  EXPECT_EQ(launches_of(false, 32), 2);  // With the sort
  std::ranges::sort(group);
  EXPECT_EQ(launches_of(true, 32), 1);
  EXPECT_GT(launches_of(true, 0), 1);
}

FUSEGRAD_RUN_ON(OnAStream, "emulated_gpu");

}  // namespace
}  // namespace fusegrad::test
