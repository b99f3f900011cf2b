/// Times the cuda back end beside the cpu back end and the GPU's own copies. Given a CSV file, it times the
/// headline jobs and leaves their times there for torch_peer.py. `--once` is for report.py.
#include <cmath>
#include <cstdio>
#include <fstream>
#include <optional>
#include <stdexcept>

#include "bench/common.hpp"
#include "bench/gpu/call.hpp"
#include "engine/backends/backend.hpp"

namespace fusegrad::bench {
namespace {

constexpr int kRounds = 3;
constexpr std::array kSizes{3, 6, 12, 32};

struct Rates {
  double device;  ///< Bytes read and written in a second
  double link;    ///< Bytes uploaded in a second
};

Rates copy_rates(const engine::Gpu& gpu, std::size_t bytes) {
  const auto queue = gpu.queue();
  void* from = queue->allocate(bytes);
  void* to = queue->allocate(bytes);
  const void* pinned = queue->allocate_pinned(bytes);
  const auto [upload, copy] = best_seconds(
      kRounds,
      [&] {
        queue->upload(from, pinned, bytes);
        queue->wait();
      },
      [&] {
        queue->copy(to, from, bytes);
        queue->wait();
      });
  return {.device = 2 * static_cast<double>(bytes) / copy, .link = static_cast<double>(bytes) / upload};
}

class Timings {
 public:
  explicit Timings(std::size_t bytes) : bytes_(bytes), rates_(copy_rates(gpu_, 2 * bytes)) {
    std::printf("Device copy: %.0f GB/s, read and written. Pinned upload: %.1f GB/s. cpu: %s.\n\n",
                rates_.device / 1e9, rates_.link / 1e9, Runtime::backends().front().detail.c_str());
    std::printf("%-40s %11s %11s %8s", "ns per estimate", "cpu", "resident", "of copy");
  }

  /// The small sizes of every job come first, in case the time runs out.
  void headlines(std::ofstream times, int largest_dim) {
    std::printf(" %11s %8s %11s\n", "pinned", "of PCIe", "pageable");
    for (const int dim : {3, 6, 2, 12, 32, 64, 256}) {
      for (const Variant& job : headline_jobs()) {
        if (dim > largest_dim || (job.name == "wasserstein" && dim > kSizes.back())) continue;
        row(job, dim, [&](const NamedWorkload& inputs, const Measurement& resident) {
          times << job.name << ',' << dim << ',' << inputs.count() << ',' << resident.each
                << std::endl;  // NOLINT(performance-avoid-endl): a later crash must not lose it.
          const Measurement pinned = measure(inputs, cuda_, Memory::pinned);
          std::printf(" %11.2f %7.0f%% %11.2f", pinned.each, 100 * pinned.rate_in / rates_.link,
                      measure(inputs, cuda_, Memory::pageable).each);
        });
      }
    }
  }

  void resident(const std::vector<Variant>& jobs, int largest_dim) {
    std::puts("");
    for (const int dim : kSizes) {
      for (const Variant& job : jobs) {
        if (dim <= largest_dim && job.job->suits(dim)) row(job, dim, [](const auto&...) {});
      }
    }
  }

  [[nodiscard]] int failures() const { return failures_; }

 private:
  struct Measurement {
    double each;  ///< In nanoseconds
    double rate_in;
    double rate;
  };

  /// Prints the times of the cpu back end and of resident data, and then what `more` does. A failure ends
  /// only this row.
  void row(const Variant& job, int dim, const auto& more) {
    std::printf("%-34s d=%-3d", job.name.c_str(), dim);
    std::fflush(stdout);
    try {
      gpu_.trim();
      expected_.reset();
      // Above d = 32 the work grows as d³, and the time is better spent on more jobs.
      const NamedWorkload inputs(job, dim, dim > kSizes.back() ? bytes_ / 4 : bytes_);
      tolerance_ = job.size.precision == Precision::f64 ? 1e-9 : 1e-4;
      std::printf(" %11.2f", measure(inputs, cpu_, Memory::pageable).each);
      const Measurement resident = measure(inputs, cuda_, Memory::device);
      std::printf(" %11.3f %7.0f%%", resident.each, 100 * resident.rate / rates_.device);
      more(inputs, resident);
    } catch (const std::exception& failure) {
      std::printf("  FAILED: %s", failure.what());
      ++failures_;
    }
    std::puts("");
  }

  Measurement measure(const NamedWorkload& inputs, const Runtime& runtime, Memory place) {
    const Call call(inputs, gpu_, place);
    const double seconds = best_seconds(kRounds, [&] { call.run(runtime); })[0];
    const double checksum = call.checksum();
    if (!expected_) expected_ = checksum;
    if (!(std::abs(checksum / *expected_ - 1) < tolerance_)) {
      std::printf("  MISMATCH: %.12g, for the cpu's %.12g", checksum, *expected_);
      ++failures_;
    }
    return {1e9 * seconds / static_cast<double>(inputs.count()), call.bytes_in / seconds,
            (call.bytes_in + call.bytes_out) / seconds};
  }

  std::unique_ptr<engine::Backend> backend_ = engine::load_cuda_backend(0);
  const engine::Gpu& gpu_ = *backend_->gpu();
  Runtime cuda_{{.backend = "cuda"}};
  Runtime cpu_{{.backend = "cpu"}};
  std::size_t bytes_;
  Rates rates_;
  std::optional<double> expected_;
  double tolerance_ = 0;
  int failures_ = 0;
};

/// Runs each job twice, since a first call also places its constants. After whatever the plug-in prints of
/// each run come "warm", and then the job's name and the bytes of its arrays.
void run_once() {
  constexpr std::size_t kCount = 256;  // A warp's worth of groups
  const auto backend = engine::load_cuda_backend(0);
  const Runtime cuda({.backend = "cuda"});
  for (const auto& jobs : {headline_jobs(), variant_jobs(), other_jobs()}) {
    for (Variant job : jobs) {
      if (job.job->name == "pairwise") job.size.group_size = std::min(job.size.group_size, 16);
      for (const int dim : kSizes) {
        if (!job.job->suits(dim)) continue;
        const std::size_t count = dim <= 6 ? kCount : kCount / 4;
        const NamedWorkload inputs(job, dim, (count - 1) * sizeof(double) * dim * (dim + 1));
        const Call call(inputs, *backend->gpu(), Memory::device);
        call.run(cuda);
        std::puts("warm");
        call.run(cuda);
        std::printf("job\t%s\t%d\t%.0f\n", job.name.c_str(), dim, call.bytes_in + call.bytes_out);
      }
    }
  }
}

/// Names the GPU, or says why there is none. Returns whether there is one.
bool describe_gpu() {
  for (const BackendInfo& backend : Runtime::backends()) {
    if (backend.name != "cuda") continue;
    std::puts(backend.detail.c_str());
    return backend.available;
  }
  return false;
}

}  // namespace
}  // namespace fusegrad::bench

int main(int argc, char** argv) {
  using namespace fusegrad::bench;
  const std::vector<std::string> arguments(argv, argv + argc);
  std::setvbuf(stdout, nullptr, _IOLBF, 0);
  try {
    if (argc == 2 && arguments[1] == "--info") return describe_gpu() ? 0 : 1;
    if (argc == 2 && arguments[1] == "--once") return run_once(), 0;
    if (argc != 4)
      throw std::invalid_argument(
          "usage: fusegrad_bench_gpu (MEGABYTES LARGEST_D (CSV | --variants | --others) | --once | --info)");
    Timings timings(static_cast<std::size_t>(std::stod(arguments[1]) * 1e6));
    const int largest_dim = std::stoi(arguments[2]);
    if (arguments[3].starts_with("--")) {
      timings.resident(arguments[3] == "--variants" ? variant_jobs() : other_jobs(), largest_dim);
    } else {
      timings.headlines(std::ofstream(arguments[3]), largest_dim);
    }
    return timings.failures() == 0 ? 0 : 1;
  } catch (const std::exception& failure) {
    std::fprintf(stderr, "%s\n", failure.what());
    return 1;
  }
}
