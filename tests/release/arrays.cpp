/// A user's program on the array interface of release 0.1.0. It is frozen: see README.md.
#include <algorithm>
#include <chrono>
#include <memory>
#include <numbers>
#include <stdexcept>
#include <string>
#include <vector>

#include <fusegrad/fusegrad.hpp>
#include <fusegrad/shares.hpp>

#include "check.hpp"

namespace {

namespace fg = fusegrad;
using fg::Cost;
using fg::Rule;
using fg::Status;
using Indices = std::vector<fg::Index>;
using Reals = std::vector<double>;

// NOLINTBEGIN(bugprone-throwing-static-initialization): a throw here fails the test, as it should.
const Reals kMean{1, 2, 6, 7, 5, 5};
const Reals kCov{1, 0, 0, 1, 4, 0, 0, 4, 1, 0, 0, 1};
const Indices kGroup{0, 0, 1};
const Reals kTarget{1, 2};
const fg::Estimates<> kSeen{.dim = 2, .mean = kMean, .cov = kCov};

// The gradients of `quadratic` against the target: at the fused estimates, and through them at the members.
const Reals kFusedGradMean{1, 1, 4, 3};
const Reals kFusedGradCov(8);
const Reals kGradMean{0.8, 0.8, 0.2, 0.2, 4, 3};
const Reals kGradCov{0.8, 0.8, 0.8, 0.8, -0.2, -0.2, -0.2, -0.2, 0, 0, 0, 0};
// NOLINTEND(bugprone-throwing-static-initialization)

// Users store these numbers.
static_assert(static_cast<int>(Status::negative_variance) == 3 && static_cast<int>(Status::superseded) == 12);
static_assert(fg::kMaxDim >= 512 && fg::Io::kMostParties >= 256 && fg::Context::kCacheSize > 0);
static_assert(fg::FloatingPoint<float>);

void newest_compares_epochs_then_counters() {
  const fg::Runtime runtime;
  const Indices sender{0, 0, 1};
  const std::vector<std::uint64_t> counter{1, 2, 1};
  const std::vector<std::uint64_t> epoch{1, 0, 0};
  check(runtime.newest({sender, kGroup, counter}) == Indices{1, 2});
  check(runtime.newest({.sender = sender, .object = kGroup, .counter = counter, .epoch = epoch}) ==
        Indices{0, 2});
}

void each_rule_fuses() {
  const fg::Runtime runtime;
  const auto [mean, cov, count, status, member_status, weight] =
      runtime.fuse(Rule::information, kSeen, kGroup);
  check(near(mean, {2, 3, 5, 5}) && near(cov, {0.8, 0, 0, 0.8, 1, 0, 0, 1}) && count == Indices{2, 1});
  check(status == std::vector(2, Status::ok) && member_status == std::vector(3, Status::ok) &&
        weight.empty());
  check(near(runtime.fuse(Rule::average, kSeen, kGroup).cov, {2.5, 0, 0, 2.5, 1, 0, 0, 1}));
  check(
      near(runtime.fuse(fg::rule_named("mixture"), kSeen, kGroup).cov, {8.75, 6.25, 6.25, 8.75, 1, 0, 0, 1}));
  check(fg::to_string(runtime.fuse(Rule::sample, kSeen, kGroup).status[1]) == "too-few");
  check(near(runtime.fuse(Rule::intersection, kSeen, kGroup).weight, {1, 0, 1}));
  check(near(runtime.fuse({Rule::intersection, fg::Weights::equal}, kSeen, kGroup).weight, {0.5, 0.5, 1}));

  const fg::Fusion smooth(Rule::intersection, fg::Weights::trace, 0.1);
  smooth.check();
  check(smooth.rule == Rule::intersection && smooth.weights != fg::Weights::det && smooth.smoothing == 0.1);
  check(smooth.max_dim() >= 32 && smooth != Rule::intersection);
  const auto& [rule, name, summary] = fg::rules().front();
  check(fg::rule_named(name) == rule && !summary.empty());

  const std::vector<float> narrow(kCov.begin(), kCov.end());
  const fg::Fused<float> single = runtime.fuse<float>(Rule::information, {2, kMean, narrow}, kGroup, {});
  check(near(single.cov, {0.8, 0, 0, 0.8, 1, 0, 0, 1}));
}

void costs_give_gradients() {
  const fg::Runtime runtime;
  const Cost quadratic("quadratic");
  const auto [cost, grad_mean, grad_cov, status] = runtime.gradients(quadratic, kSeen, {.mean = kTarget});
  check(near(cost, {0, 25, 12.5}) && near(grad_mean, {0, 0, 5, 5, 4, 3}) && near(grad_cov, Reals(12)));
  check(status == std::vector(3, Status::ok));
  check(near(runtime.gradients(quadratic, kSeen, {}).cost, {2.5, 42.5, 25}));
  const Indices index{2, 1, 0};
  check(near(runtime.gradients(quadratic, kSeen, {kMean, kCov, index}).cost, {12.5, 0, 12.5}));

  const auto through = runtime.gradients_through(quadratic, Rule::information, kSeen, kGroup, {kTarget});
  check(near(through.cost, {1, 1, 12.5}) && near(through.grad_mean, kGradMean) &&
        near(through.grad_cov, kGradCov));
  const auto back = runtime.pull_back(Rule::information, kSeen, kGroup, {kFusedGradMean, kFusedGradCov});
  check(back.cost.empty() && near(back.grad_mean, kGradMean) && near(back.grad_cov, kGradCov));
}

void sensor_settings_apply() {
  const fg::Runtime runtime;
  const fg::Sensors raised{.axes = {1}, .angles = {}, .gate = 0, .min_variance = 4};
  raised.check();
  check(raised == fg::Sensors{{1}, {}, 0, 4} && raised.kept_dim(2) == 1 && !raised.fits(1));
  check(near(runtime.fuse(Rule::information, kSeen, kGroup, raised).mean, {4.5, 5}));
  const auto wrapped = runtime.gradients(Cost("quadratic"), kSeen, {}, {.axes = {0}, .angles = {0}});
  check(near(wrapped.grad_mean, {1, 6 - 2 * std::numbers::pi, 5 - 2 * std::numbers::pi}));
  const auto gated = runtime.gradients(Cost("nll"), kSeen, {.mean = kTarget}, {.gate = 0.99});
  check(gated.status == std::vector{Status::ok, Status::gated, Status::gated} && std::isnan(gated.cost[1]));
}

void results_go_into_the_callers_memory() {
  const fg::Runtime runtime;
  fg::Fused<> fused{Reals(4), Reals(8), Indices(2), std::vector<Status>(2), std::vector<Status>(3)};
  runtime.fuse_into(Rule::average, kSeen, {kGroup, 2, true}, fused.spans());
  check(near(fused.mean, {3.5, 4.5, 5, 5}));
  runtime.fuse_into(Rule::information, kSeen, {.group = kGroup, .count = 2, .sorted = false},
                    {fused.mean, fused.cov, fused.count, fused.status, fused.member_status, fused.weight},
                    {});
  check(near(fused.mean, {2, 3, 5, 5}));

  fg::Gradients<> one{Reals(3), Reals(6), Reals(12), std::vector<Status>(3)};
  auto two = one;
  const fg::GradientSpans<> spans{two.cost, two.grad_mean, two.grad_cov, two.status};
  const fg::CostCall<> call{
      .cost = Cost("quadratic"), .targets = {.mean = kTarget}, .out = one.spans(), .sensors = {}};
  runtime.gradients_into(kSeen, {call, {Cost("trace"), {}, spans, {}}});
  check(near(one.cost, {0, 25, 12.5}) && near(two.cost, {2, 8, 2}));
  runtime.gradients_through_into(Rule::information, kSeen, {kGroup}, call);
  check(near(one.grad_mean, kGradMean));
  runtime.pull_back_into(Rule::information, kSeen, {kGroup},
                         {.grad_mean = kFusedGradMean, .grad_cov = kFusedGradCov},
                         {.grad_mean = two.grad_mean, .grad_cov = two.grad_cov, .status = two.status});
  check(near(two.grad_cov, kGradCov));
}

void variables_stay_between_runs() {
  const fg::Runtime runtime({.backend = "cpu", .threads = 1});
  runtime.set_var<double>("mean", kMean, {3, 2});
  runtime.set_var("cov", std::span(kCov), {3, 2, 2});
  runtime.set_var<fg::Index>("group", kGroup, {3});
  runtime.run({.fusion = Rule::information});
  check(near(runtime.get_var<double>("fused_mean"), {2, 3, 5, 5}));
  runtime.run({.cost = Cost("trace")}, {{"mean", "fused_mean"}, {"cov", "fused_cov"}});
  check(near(runtime.get_var<double>("cost"), {1.6, 2}));
  runtime.run(Cost("trace"), fg::Bindings{{"cost", "spread"}});
  check(near(runtime.get_var<double>("spread"), {2, 8, 2}));
  runtime.run({Cost("trace"), Rule::information, false, {.axes = {0}}});
  check(near(runtime.get_var<double>("cost"), {0.8, 0.8, 1}));
  runtime.set_var<double>("fused_grad_mean", kFusedGradMean, {2, 2});
  runtime.set_var<double>("fused_grad_cov", kFusedGradCov, {2, 2, 2});
  runtime.run(fg::Executable{.fusion = Rule::information, .pull_back = true, .sensors = {}});
  check(near(runtime.get_var<double>("grad_mean"), kGradMean));
  check(runtime.get_var<Status>("status") == std::vector(3, Status::ok));

  const auto [shape, precision, place] = runtime.get_var_meta("cov");
  check(shape == std::vector<std::size_t>{3, 2, 2} && precision == fg::VarType::f64 && place == "host");
  check(runtime.get_var_meta("count") ==
        fg::VarMeta{.shape = {2}, .precision = fg::VarType::index, .place = "host"});
  runtime.del_var("mean");
  check(throws<std::invalid_argument>([&] { return runtime.get_var<double>("mean"); }));
  runtime.clear();
  check(throws<std::invalid_argument>([&] { return runtime.get_var<float>("cov"); }));
}

void costs_take_parameters_expressions_and_wrappers() {
  const fg::Runtime runtime;
  for (const char* name :
       {"linear", "quadratic", "expected-quadratic", "nll", "student-t", "huber", "kl", "reverse-kl",
        "bhattacharyya", "hellinger", "wasserstein", "chance", "logdet", "trace", "disagreement"})
    check(std::ranges::count(fg::costs(), Cost(name).info().name, &fg::CostInfo::name) == 1);
  const Cost huber("huber", {{"delta", 3}});
  const fg::CostInfo& info = huber.info();
  check(info.parameter == "delta" && info.default_parameter == 2 && info.default_target_variance == 0);
  check(!info.of_group && !info.summary.empty() && huber == Cost("huber").with(fg::Parameters{{"delta", 3}}));
  check(near(runtime.gradients(huber, kSeen, {kTarget}).cost, {0, 3 * std::sqrt(12.5) - 4.5, 10.5}));

  const Cost own = fg::compile("a*m[1]^2 + trace", {{{"a", 2}}});
  check(own.is_expression() && own.fits(2) && !own.fits(1));
  check(near(runtime.gradients(own, kSeen).cost, {10, 106, 52}));
  check(near(runtime.gradients(own.with({{"a", 1}}), kSeen).grad_mean, {0, 4, 0, 14, 0, 10}));
  std::size_t column = 0;
  try {
    fg::compile("1 + unheard_of");
  } catch (const fg::CompileError& error) {
    column = error.column();
  }
  check(column == 5);

  const auto timer = std::make_shared<fg::CostTimer>();
  const Cost doubled = fg::scaled(Cost("quadratic"), 2);
  const Cost wrapped = fg::timed(fg::clipped(doubled, 5), timer);
  const auto result = runtime.gradients(wrapped, kSeen, {kTarget});
  check(near(result.cost, {0, 50, 25}) &&
        near(result.grad_mean, {0, 0, std::sqrt(12.5), std::sqrt(12.5), 4, 3}));
  check(timer->calls == 1 && timer->estimates == 3 && timer->nanoseconds >= 0);
  check(wrapped.is_wrapped() && wrapped.unwrap().unwrap() == doubled &&
        wrapped.unwrap_all() == Cost("quadratic"));
}

void contexts_hold_routes_a_clock_and_a_log() {
  const fg::Context context({.backend = "cpu",
                             .threads = 2,
                             .instruction_set = fg::Runtime::instruction_sets().back(),
                             .device = 0,
                             .chunk_bytes = 0,
                             .routes = {.select = "reference"}});
  check(context.routes() == fg::Routes{"reference", "cpu", "cpu", 2});
  context.add_alias("careful", {.fuse = "reference", .cost = "reference"});
  {
    const fg::RouteScope checked(context, "careful");
    const fg::RouteScope mixed(context, {.fuse = "cpu", .threads = 1});
    const auto [select, fuse, cost, threads] = context.routes();
    check(select == "reference" && fuse == "cpu" && cost == "reference" && threads == 1);
  }
  const fg::Runtime runtime(context);
  const Cost cost = runtime.context().compile("a*m[0]", {.parameters = {{"a", 2}}});
  check(near(runtime.gradients(cost, kSeen).cost, {2, 12, 10}));
  check(fg::Runtime(fg::RuntimeOptions{"debug", 1, "", 0, 0, {}}).context().routes().cost == "reference");
  check(std::ranges::any_of(fg::Runtime::backends(), [](const fg::BackendInfo& backend) {
    const auto& [name, available, detail] = backend;
    return name == "cpu" && available && !detail.empty();
  }));

  std::string logged;
  context.set_clock([] { return std::chrono::steady_clock::time_point(std::chrono::seconds(7)); });
  context.set_log_sink(
      [&](fg::LogLevel level, std::string_view text) { logged = level == fg::LogLevel::error ? text : ""; });
  context.log(fg::LogLevel::error, "hello");
  check(logged == "hello" && context.now().time_since_epoch() == std::chrono::seconds(7));
  bool stopped = false;
  context.run_node("loss", {}, [&](const std::stop_token& stop) {
    check(context.running_nodes() == std::vector<std::string>{"loss"});
    context.shutdown();
    stopped = stop.stop_requested();
  });
  check(stopped);

  fg::init({.backend = "reference"});
  check(fg::is_initialized() && fg::default_context().routes().fuse == "reference");
  check(throws<std::logic_error>([] { fg::init(); }));
  fg::shutdown();
  fg::reset_for_testing();
  check(!fg::is_initialized());
}

void shares_sum_to_the_total() {
  const fg::Io io(3);
  auto sums = io.make_shares(std::vector{1.5, 2.0});
  const auto offsets = io.make_shares(std::vector{10.0, 20.0}, fg::Visibility::open);
  for (int party = 0; party < 3; ++party) sums[party] += offsets[party];
  const auto [party, world_size, visibility, origin, terms, values] = sums[1];
  check(party == 1 && world_size == 3 && visibility == fg::Visibility::secret && terms == 2);
  sums[1] = fg::Share{party, world_size, visibility, fg::RingElement(origin), terms, values};
  check(io.reconstruct(sums) == Reals{11.5, 22});
}

}  // namespace

/// This needs a GPU, so it is only compiled and linked.
fg::Runtime on_stream(const fg::Runtime& runtime, void* stream) {
  return runtime.on({.handle = stream, .device = 0});
}

int main() {
  return run_all({newest_compares_epochs_then_counters, each_rule_fuses, costs_give_gradients,
                  sensor_settings_apply, results_go_into_the_callers_memory, variables_stay_between_runs,
                  costs_take_parameters_expressions_and_wrappers, contexts_hold_routes_a_clock_and_a_log,
                  shares_sum_to_the_total});
}
