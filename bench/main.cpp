/// Times the cpu back end beside the Eigen loops. docs/performance.md has the method and the figures.
#include <cstdio>
#include <span>
#include <string_view>

#include "bench/eigen_loops.hpp"
#include "bench/race.hpp"

namespace fusegrad::bench {
namespace {

constexpr std::size_t kMessages = 102'400;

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

/// The loop starts from a variance and softens nothing. So the tracks are given that variance, and no
/// outliers.
void compare_tracks(const Runtime& runtime, const char* name, int dim, int length) {
  constexpr double kInitialVariance = 100;
  const Workload work(job_named("innovation"),
                      {.dim = dim, .items = kMessages, .group_size = length, .error = 0.3});
  const Inputs<> inputs = work.inputs();
  const EigenTracks tracks{view_of(work.estimates()),
                           {static_cast<const double*>(inputs.time.data()), kMessages},
                           static_cast<std::size_t>(length),
                           inputs.process_noise.own,
                           kInitialVariance};
  Operation options = work.operation();
  options.motion.initial_variance = kInitialVariance;
  KeptPlan<> plan(Plan(options), runtime, kMessages, work.wanted());
  Gradients<> theirs = room_for_gradients(work.estimates());
  std::vector grad_noise{0.0};
  race(
      name, dim, kMessages, [&] { grad_noise[0] = eigen_innovation(tracks, theirs); },
      [&] { plan.run(inputs); });
  check_agreement(plan.run(inputs), theirs);
  check_agreement(plan.run(inputs).grad_process_noise, grad_noise);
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
    compare_tracks(runtime, "innovation", dim, 100);
    compare_tracks(runtime, "one track", dim, kMessages);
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
