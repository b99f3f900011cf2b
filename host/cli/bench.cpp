/// The commands that say what this machine can do: info and bench.
#include <algorithm>
#include <chrono>
#include <cmath>
#include <memory>

#include <fmt/ranges.h>

#include "host/cli/batch_flags.hpp"
#include "host/cli/command.hpp"

namespace fusegrad::cli {
namespace {

constexpr std::size_t kGroupSize = 8;

struct BenchOptions {
  host::Options common{host::kForRuntime};
  int entries = 1'000'000;
};

/// Dense, positive definite, and all different.
struct Sample {
  Sample(std::size_t dim, std::size_t count, double phase) {
    for (std::size_t row = 0; row < count * dim; ++row)
      mean.push_back(std::sin(phase * static_cast<double>(row)));
    for (std::size_t row = 0; row < count * dim; ++row) {
      for (std::size_t j = 0; j < dim; ++j)
        cov.push_back(mean[row] * mean[row - row % dim + j] + (row % dim == j ? 2 + mean[row] : 0));
    }
  }

  std::vector<double> mean;
  std::vector<double> cov;
};

/// The best of at least two runs, and of more while there is time.
std::string millions_a_second(std::size_t count, const std::function<void()>& job) {
  using Time = std::chrono::steady_clock;
  std::chrono::duration<double> best = std::chrono::hours(1);
  const auto end = Time::now() + std::chrono::milliseconds(100);
  for (int run = 0; run < 2 || (run < 20 && Time::now() < end); ++run) {
    const auto start = Time::now();
    job();
    best = std::min<std::chrono::duration<double>>(best, Time::now() - start);
  }
  return fmt::format("{:>14.3g}", static_cast<double>(count) / best.count() / 1e6);
}

void print_row(const Runtime& runtime, int dim, std::size_t entries) {
  const std::size_t count = (entries / dim / dim / kGroupSize + 1) * kGroupSize;
  const Sample own(dim, count, 1);
  const Sample other(dim, count, 2);
  const Estimates<> estimates{dim, own.mean, own.cov};
  std::vector<Index> group(count);
  for (std::size_t row = 0; row < count; ++row) group[row] = static_cast<Index>(row / kGroupSize);

  std::string line = fmt::format("{:>3}", dim);
  Gradients<> gradients = runtime.gradients(Cost("trace"), estimates);
  for (const char* name : {"nll", "kl", "wasserstein"}) {
    line += millions_a_second(count, [&] {
      runtime.gradients_into(estimates, {{Cost(name), {other.mean, other.cov}, gradients.spans()}});
    });
  }
  Fused<> fused = runtime.fuse(Rule::average, estimates, group);
  line += millions_a_second(count,
                            [&] { runtime.fuse_into(Rule::information, estimates, {group}, fused.spans()); });
  fmt::print("{}\n", line);
}

ExitCode bench(const BenchOptions& options) {
  if (options.entries < 1) throw std::invalid_argument("--entries must be positive");
  const Runtime runtime(options.common.runtime);
  fmt::print(
      "Millions of estimates a second, in float64, on {} (the CPU has {})\n\n{:>3}{:>14}{:>14}{:>14}{:>14}\n",
      options.common.runtime.backend, Runtime::instruction_sets().front(), "d", "nll", "kl", "wasserstein",
      "information");
  for (const int dim : {2, 3, 6, 12, 32}) print_row(runtime, dim, options.entries);
  fmt::print("\nCosts include their gradients, and information fuses groups of {}.\n", kGroupSize);
  return kDone;
}

ExitCode info() {
  fmt::print("fusegrad {}\n\nBack ends\n", FUSEGRAD_VERSION);
  for (const BackendInfo& backend : Runtime::backends()) {
    fmt::print("  {:<10} {:<12} {}\n", backend.name, backend.available ? "available" : "unavailable",
               backend.detail);
  }
  fmt::print("\nInstruction sets, best first: {}\n", fmt::join(Runtime::instruction_sets(), ", "));
  return kDone;
}

}  // namespace

Command info_command() {
  return {.name = "info",
          .summary = "The back ends, instruction sets and GPUs here",
          .examples = {"fusegrad info"},
          .run = info};
}

Command bench_command() {
  const auto options = std::make_shared<BenchOptions>();
  return {.name = "bench",
          .summary = "How many estimates a second this machine does",
          .examples = {"fusegrad bench --threads 1"},
          .flags = flags_of(options->common,
                            {{"--entries", &options->entries, "The covariance entries in a batch"}}),
          .run = [options] { return bench(*options); }};
}

}  // namespace fusegrad::cli
