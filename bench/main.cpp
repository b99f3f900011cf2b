/// Times the cpu back end beside the Eigen loops. docs/performance.md has the method and the figures.
#include <cstdio>
#include <span>
#include <string_view>

#include "bench/eigen_loops.hpp"
#include "bench/race.hpp"

namespace fusegrad::bench {
namespace {

constexpr std::size_t kMessages = 100'000;

void compare(const Runtime& runtime, const char* name, int dim) {
  const Workload work(job_named(name), {.dim = dim});
  const Estimates<> estimates = view_of(work.estimates());
  const Targets<> targets{work.others().mean, work.others().cov};
  KeptPlan<> plan(Plan(work.operation()), runtime, work.size().items, work.wanted());
  const Outputs<>& ours = plan.run(work.inputs());
  const auto against = [&](const std::function<void()>& loop) {
    race(name, dim, work.size().items, loop, [&] { plan.run(work.inputs()); });
  };
  if (name == std::string_view("information")) {
    Fused<> theirs{std::vector<double>(ours.fused_mean.size()),
                   std::vector<double>(ours.fused_cov.size()),
                   ours.count,
                   {},
                   {}};
    against([&] { eigen_information(estimates, theirs); });
    check_agreement(ours.fused_mean, theirs.mean);
    return check_agreement(ours.fused_cov, theirs.cov);
  }
  Gradients<> theirs = room_for_gradients(work.estimates());
  if (name == std::string_view("through")) {
    against([&] { eigen_through(estimates, theirs); });
  } else {
    against([&, loop = name == std::string_view("kl") ? eigen_kl : eigen_wasserstein] {
      loop(estimates, targets, theirs);
    });
  }
  check_agreement(ours, theirs);
}

/// The loop starts from a variance, softens nothing, and keeps no states. So the tracks are given that
/// variance and no outliers, and only the costs and their gradients are asked for.
void compare_tracks(const Runtime& runtime, const char* name, int dim, std::size_t messages,
                    std::size_t length) {
  constexpr double kInitialVariance = 100;
  const Workload work(job_named("innovation"),
                      {.dim = dim, .items = messages, .group_size = static_cast<int>(length), .error = 0.3});
  const Inputs<> inputs = work.inputs();
  const EigenTracks tracks{view_of(work.estimates()),
                           {static_cast<const double*>(inputs.time.data()), messages},
                           length,
                           inputs.process_noise.own,
                           kInitialVariance};
  Gradients<> theirs = room_for_gradients(work.estimates());
  std::vector their_grad_noise{0.0};

  Operation options = work.operation();
  options.motion.initial_variance = kInitialVariance;
  const Plan plan(options);
  Outputs<> ours{
      {.grad_mean = {theirs.grad_mean}, .grad_cov = {theirs.grad_cov}, .grad_process_noise = {{0.0}}}};
  ours.cost.resize(messages);
  const NamedInputs named(inputs);
  ArrayViews arrays = named.arrays();
  arrays.insert({{"cost", std::span(ours.cost)},
                 {"grad_mean", std::span(ours.grad_mean)},
                 {"grad_cov", std::span(ours.grad_cov)},
                 {"grad_process_noise", std::span(ours.grad_process_noise)}});
  race(
      name, dim, messages, [&] { their_grad_noise[0] = eigen_innovation(tracks, theirs); },
      [&] { plan.run_into(runtime, arrays); });
  check_agreement(ours, theirs);
  check_agreement(ours.grad_process_noise, their_grad_noise);
}

/// What the default costs on tracks that have only the outliers of chance.
void compare_softening(const Runtime& runtime, int dim) {
  Job job = job_named("innovation");
  const auto softening = Workload(job, {dim, kMessages}).runner(runtime);
  job.operation.motion.outliers = Outliers::keep;
  race("innovation", dim, kMessages, softening, Workload(job, {dim, kMessages}).runner(runtime));
}

void run() {
  const Runtime runtime({.backend = "cpu", .threads = 1});
  std::printf("Nanoseconds per estimate: one thread, float64, %s\n",
              Runtime::instruction_sets().front().c_str());
  compare_calls(runtime);
  print_header("Eigen", "fusegrad");
  for (const int dim : {2, 3, 4}) {
    compare_tracks(runtime, "innovation", dim, kMessages, 100);
    compare_tracks(runtime, "one track", dim, kMessages, kMessages);
    compare_tracks(runtime, "a million", dim, 10 * kMessages, 10 * kMessages);
  }
  for (const Job& job : std::span(jobs()).first(kHeadlineJobs)) {
    for (const int dim : kEigenDims) compare(runtime, job.name.c_str(), dim);
  }
  print_header("soften", "keep");
  for (const int dim : {2, 3, 4}) compare_softening(runtime, dim);
}

}  // namespace
}  // namespace fusegrad::bench

int main() { return fusegrad::bench::exit_code_of(fusegrad::bench::run); }
