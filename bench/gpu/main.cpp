/// Times the cuda back end beside the cpu back end and the GPU's own copies. Given a CSV file, it times the
/// headline jobs and leaves their times there for torch_peer.py. Otherwise it times the other jobs. `--once`
/// is for report.py.
#include <cstdio>
#include <fstream>
#include <optional>
#include <stdexcept>

#include "bench/common.hpp"
#include "bench/gpu/job.hpp"
#include "engine/backends/backend.hpp"
#include "tests/support/examples.hpp"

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

  void headlines(std::ofstream times, int largest_dim) {
    std::printf(" %11s %8s %11s\n", "pinned", "of PCIe", "pageable");
    for (const Job& job : headline_jobs()) {
      for (const int dim : {3, 6, 12, 32, 64, 256}) {
        if (dim > (job.name == "wasserstein" ? kSizes.back() : largest_dim)) continue;
        const Measurement resident = start_row(job, dim);
        const Measurement pinned = measure(job, dim, cuda_, Memory::pinned);
        std::printf(" %11.2f %7.0f%% %11.2f\n", pinned.each, 100 * pinned.rate_in / rates_.link,
                    measure(job, dim, cuda_, Memory::pageable).each);
        times << job.name << ',' << dim << ',' << resident.count << ',' << resident.each
              << std::endl;  // NOLINT(performance-avoid-endl): a later crash must not lose it.
      }
    }
  }

  void others(int largest_dim) {
    std::puts("");
    for (const Job& job : other_jobs()) {
      for (const int dim : kSizes) {
        if (dim > largest_dim || !test::Example::suits(job.operation, dim)) continue;
        start_row(job, dim);
        std::puts("");
      }
    }
  }

 private:
  struct Measurement {
    std::size_t count;
    double each;  ///< In nanoseconds
    double rate_in;
    double rate;
  };

  Measurement start_row(const Job& job, int dim) {
    gpu_.trim();
    expected_.reset();
    const Measurement on_cpu = measure(job, dim, cpu_, Memory::pageable);
    const Measurement resident = measure(job, dim, cuda_, Memory::device);
    std::printf("%-34s d=%-3d %11.2f %11.3f %7.0f%%", job.name.c_str(), dim, on_cpu.each, resident.each,
                100 * resident.rate / rates_.device);
    return resident;
  }

  Measurement measure(const Job& job, int dim, const Runtime& runtime, Memory place) {
    const Call call(job, dim, bytes_, gpu_, place);
    const double seconds = best_seconds(kRounds, [&] { call.run(runtime); })[0];
    const double checksum = call.checksum();
    if (!expected_) expected_ = checksum;
    if (!(std::abs(checksum / *expected_ - 1) < 1e-9))
      throw std::runtime_error(job.name + " differs from the cpu's at d = " + std::to_string(dim));
    return {call.count, 1e9 * seconds / static_cast<double>(call.count), call.bytes_in / seconds,
            (call.bytes_in + call.bytes_out) / seconds};
  }

  std::unique_ptr<engine::Backend> backend_ = engine::load_cuda_backend(0);
  const engine::Gpu& gpu_ = *backend_->gpu();
  Runtime cuda_{{.backend = "cuda"}};
  Runtime cpu_{{.backend = "cpu"}};
  std::size_t bytes_;
  Rates rates_;
  std::optional<double> expected_;
};

/// Each job's name comes after whatever the plug-in prints of it.
void run_once() {
  constexpr std::size_t kCount = 256;  // A warp's worth of groups
  const auto backend = engine::load_cuda_backend(0);
  const Runtime cuda({.backend = "cuda"});
  for (const auto& jobs : {headline_jobs(), other_jobs()}) {
    for (const Job& job : jobs) {
      for (const int dim : kSizes) {
        if (!test::Example::suits(job.operation, dim)) continue;
        const std::size_t count = dim <= 6 ? kCount : kCount / 4;
        Call(job, dim, (count - 1) * sizeof(double) * dim * (dim + 1), *backend->gpu(), Memory::device)
            .run(cuda);
        std::printf("job\t%s\t%d\n", job.name.c_str(), dim);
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
    if (argc != 3 && argc != 4)
      throw std::invalid_argument("usage: fusegrad_bench_gpu (MEGABYTES LARGEST_D [CSV] | --once | --info)");
    Timings timings(static_cast<std::size_t>(std::stod(arguments[1]) * 1e6));
    const int largest_dim = std::stoi(arguments[2]);
    argc == 4 ? timings.headlines(std::ofstream(arguments[3]), largest_dim) : timings.others(largest_dim);
  } catch (const std::exception& failure) {
    std::fprintf(stderr, "%s\n", failure.what());
    return 1;
  }
}
