#include <thread>

#include "fusegrad/loss_node.hpp"
#include "tests/support/each_backend.hpp"

namespace fusegrad::test {
namespace {

class TheDefaultContext : public testing::Test {
 protected:
  ~TheDefaultContext() override { reset_for_testing(); }
};

TEST_F(TheDefaultContext, IsSetOnceAndThenUsed) {
  EXPECT_FALSE(is_initialized());
  expect_refusal<std::logic_error>([] { return default_context(); }, "call fusegrad::init first");
  expect_refusal([] { return init({.backend = "tpu"}); }, "tpu");
  init({.backend = "debug"});
  EXPECT_TRUE(is_initialized());
  EXPECT_EQ(Runtime().context().routes().cost, "reference");
  EXPECT_EQ(compile("m[0]"), compile("m[0]"));
  expect_refusal<std::logic_error>([] { return init(); }, "called before");
  reset_for_testing();
  EXPECT_EQ(init().routes().cost, "auto");
}

TEST_F(TheDefaultContext, StopsItsNodesInTheOrderInWhichTheyStarted) {
  const Context context = init();
  const InProcessNetwork network;
  LossNode node("loss", network.connect("loss"));
  std::vector<std::string> still_running;
  const std::jthread first([&] {
    context.run_node("first", {}, [&](const std::stop_token& stop) {
      while (!stop.stop_requested()) std::this_thread::yield();
      std::this_thread::sleep_for(std::chrono::milliseconds(50));
      still_running = context.running_nodes();
    });
  });
  while (context.running_nodes().empty()) std::this_thread::yield();
  const std::jthread second([&] { node.run({}); });
  while (context.running_nodes().size() < 2) std::this_thread::yield();
  shutdown();
  EXPECT_THAT(still_running, testing::ElementsAre("first", "loss"));
  EXPECT_THAT(context.running_nodes(), testing::IsEmpty());
}

TEST(AContext, CanBeShutDownFromInsideANode) {
  const Context context;
  context.run_node("node", {}, [&](const std::stop_token& stop) {
    context.shutdown();
    EXPECT_TRUE(stop.stop_requested());
  });
}

TEST(AContext, TakesEachServiceOnce) {
  const Context context;
  std::string logged;
  const auto sink = [&](LogLevel, std::string_view text) { logged += text; };
  context.log(LogLevel::info, "lost");
  context.set_log_sink(sink);
  context.log(LogLevel::info, "kept");
  EXPECT_EQ(logged, "kept");
  expect_refusal<std::logic_error>([&] { context.set_log_sink(sink); }, "log sink is set already");
  context.set_clock([] { return std::chrono::steady_clock::time_point(std::chrono::seconds(7)); });
  EXPECT_EQ(context.now().time_since_epoch(), std::chrono::seconds(7));
  expect_refusal<std::logic_error>([&] { context.set_clock(std::chrono::steady_clock::now); },
                                   "clock is set already");
}

TEST(Routing, LoadsABackEndWhenItsFamilyIsFirstUsed) {
  use_plugin("no-such-plugin.so");
  const Runtime runtime(Context({.routes = {.fuse = "gpu"}}));
  const std::vector<double> one{1};
  const std::vector<Index> zero{0};
  EXPECT_EQ(runtime.gradients<double>(Cost("trace"), {1, one, one}).cost, one);
  const auto select = [&] { return runtime.newest({zero, zero, std::vector<std::uint64_t>{1}}); };
  EXPECT_EQ(select(), zero);
  expect_refusal<std::runtime_error>([&] { return runtime.fuse<double>(Rule::average, {1, one, one}, zero); },
                                     "no-such-plugin.so");
  const RouteScope scope(runtime.context(), {.select = "cuda"});
  expect_refusal<std::runtime_error>(select, "no-such-plugin.so");
}

TEST(Routing, ScopesNestAndAreUndoneByAnException) {
  const Context context({.backend = "cpu"});
  const RouteScope outer(context, "debug");
  const auto fail_inside = [&] {
    const RouteScope inner(context, {.fuse = "gpu", .threads = 1});
    EXPECT_EQ(context.routes(), (Routes{"reference", "cuda", "reference", 1}));
    const RouteScope wrong(context, "tpu");
  };
  expect_refusal(fail_inside, "no back end named 'tpu'");
  EXPECT_EQ(context.routes(), (Routes{"reference", "reference", "reference"}));
}

TEST(Routing, AScopeHoldsForItsThreadAndContextOnly) {
  const Context context;
  const RouteScope scope(context, "debug");
  std::jthread([&] { EXPECT_EQ(context.routes().cost, "auto"); }).join();
  EXPECT_EQ(Context().routes().cost, "auto");
}

TEST(Routing, TakesAliasesOfYourOwn) {
  const Context context({.backend = "cpu"});
  context.add_alias("check-costs", {.cost = "debug"});
  const RouteScope scope(context, "check-costs");
  EXPECT_EQ(context.routes(), (Routes{"cpu", "cpu", "reference"}));
  expect_refusal([&] { context.add_alias("gpu", {.cost = "cpu"}); }, "taken");
  expect_refusal([&] { context.add_alias("mine", {.cost = "tpu"}); }, "tpu");
}

}  // namespace
}  // namespace fusegrad::test
