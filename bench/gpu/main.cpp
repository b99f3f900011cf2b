/// Times the cuda back end beside the cpu back end and the GPU's own copies: fusegrad_bench_gpu MEGABYTES CSV
///
/// It prints a table, and writes the times with resident data to CSV for torch_peer.py.
#include <cstdio>
#include <fstream>
#include <numeric>
#include <stdexcept>

#include "bench/common.hpp"
#include "engine/backends/cuda/loader.hpp"
#include "fusegrad/runtime.hpp"

namespace fusegrad::bench {
namespace {

constexpr int kRounds = 7;
constexpr Index kGroupSize = 8;

enum class Memory : std::uint8_t { pageable, pinned, device };

/// The arrays of one measurement, all in one place.
class Arrays {
 public:
  Arrays(const engine::Gpu& gpu, Memory place) : queue_(gpu.queue()), place_(place) {}

  template <class T>
  std::span<T> input(const std::vector<T>& values) {
    const std::span<T> copy = room<T>(values.size());
    bytes_in += copy.size_bytes();
    if (place_ == Memory::device) {
      queue_->upload(copy.data(), values.data(), copy.size_bytes());
      queue_->wait();  // `values` may be a temporary.
    } else {
      std::ranges::copy(values, copy.begin());
    }
    return copy;
  }

  template <class T>
  std::span<T> output(std::size_t count) {
    bytes_out += count * sizeof(T);
    return room<T>(count);
  }

  /// The best time of `call(runtime)`, its wait included.
  template <class Call>
  double time(const Runtime& runtime, const Call& call) {
    const Runtime there = place_ == Memory::device ? runtime.on({queue_->stream()}) : runtime;
    return best_seconds(kRounds, [&] {
      call(there);
      queue_->wait();
    })[0];
  }

  double sum(std::span<const double> values) {
    std::vector<double> copy(values.size());
    if (place_ == Memory::device) queue_->download(copy.data(), values.data(), values.size_bytes());
    queue_->wait();
    if (place_ == Memory::device) values = copy;
    return std::reduce(values.begin(), values.end());
  }

  double bytes_in = 0;
  double bytes_out = 0;

 private:
  template <class T>
  std::span<T> room(std::size_t count) {
    const std::size_t bytes = count * sizeof(T);
    if (place_ == Memory::pageable)
      return {static_cast<T*>(owned_.emplace_back(engine::allocate_on_host(bytes)).get()), count};
    return {
        static_cast<T*>(place_ == Memory::device ? queue_->allocate(bytes) : queue_->allocate_pinned(bytes)),
        count};
  }

  std::unique_ptr<engine::Queue> queue_;
  Memory place_;
  std::vector<engine::Buffer> owned_;
};

struct Measurement {
  double seconds;
  double bytes_in;
  double bytes_out;
  double checksum;
};

Measurement measure(const std::string& name, const Sample& batch, const Runtime& runtime, Arrays arrays) {
  const std::size_t dim = batch.dim;
  const std::size_t count = batch.mean.size() / dim;
  const Estimates<> estimates{batch.dim, arrays.input(batch.mean), arrays.input(batch.cov)};
  if (name == "information") {
    const std::size_t groups = count / kGroupSize;
    const Grouping grouping{arrays.input(consecutive_groups(count, kGroupSize)), static_cast<Index>(groups),
                            true};
    const FusedSpans<> out{arrays.output<double>(groups * dim), arrays.output<double>(groups * dim * dim),
                           arrays.output<Index>(groups), arrays.output<Status>(groups),
                           arrays.output<Status>(count)};
    const double seconds = arrays.time(
        runtime, [&](const Runtime& on) { on.fuse_into(Rule::information, estimates, grouping, out); });
    return {seconds, arrays.bytes_in, arrays.bytes_out, arrays.sum(out.cov)};
  }
  const Sample targets = random_batch(batch.dim, count, 2);
  const CostCall<> call{Cost(name),
                        {arrays.input(targets.mean), arrays.input(targets.cov)},
                        {arrays.output<double>(count), arrays.output<double>(count * dim),
                         arrays.output<double>(count * dim * dim), arrays.output<Status>(count)}};
  const double seconds =
      arrays.time(runtime, [&](const Runtime& on) { on.gradients_into(estimates, {call}); });
  return {seconds, arrays.bytes_in, arrays.bytes_out, arrays.sum(call.out.cost)};
}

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

void run(std::size_t bytes, std::ofstream times) {
  const auto backend = engine::load_cuda_backend(0);
  const engine::Gpu& gpu = *backend->gpu();
  const Runtime cuda({.backend = "cuda"});
  const Runtime cpu({.backend = "cpu"});
  const Rates rates = copy_rates(gpu, 2 * bytes);
  std::printf("Device copy: %.0f GB/s, read and written. Pinned upload: %.1f GB/s. cpu: %s.\n\n",
              rates.device / 1e9, rates.link / 1e9, Runtime::backends().front().detail.c_str());
  std::puts("ns per estimate     resident  of copy    pinned  of PCIe  pageable       cpu");
  for (const std::string name : {"kl", "information", "wasserstein"}) {
    for (const int dim : {3, 6, 12, 32}) {
      const std::size_t count =
          (bytes / (dim > 6 ? 8 : 1) / (sizeof(double) * dim * (dim + 1)) / kGroupSize + 1) * kGroupSize;
      const Sample batch = random_batch(dim, count, 1);
      const Measurement on_cpu = measure(name, batch, cpu, {gpu, Memory::pageable});
      const auto on_gpu = [&](Memory place) {
        const Measurement result = measure(name, batch, cuda, {gpu, place});
        if (!(std::abs(result.checksum / on_cpu.checksum - 1) < 1e-9))
          throw std::runtime_error(name + " differs from the cpu's");
        return result.seconds;
      };
      const double resident = on_gpu(Memory::device);
      const double pinned = on_gpu(Memory::pinned);
      const double each = 1e9 / static_cast<double>(count);
      std::printf("%-12s d=%-3d %9.3f %7.0f%% %9.2f %7.0f%% %9.2f %9.2f\n", name.c_str(), dim,
                  resident * each, 100 * (on_cpu.bytes_in + on_cpu.bytes_out) / resident / rates.device,
                  pinned * each, 100 * on_cpu.bytes_in / pinned / rates.link, on_gpu(Memory::pageable) * each,
                  on_cpu.seconds * each);
      std::fflush(stdout);
      times << name << ',' << dim << ',' << count << ',' << resident * each
            << std::endl;  // NOLINT(performance-avoid-endl): a later crash must not lose it.
      gpu.trim();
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
  try {
    if (argc == 2 && std::string(argv[1]) == "--info") return fusegrad::bench::describe_gpu() ? 0 : 1;
    if (argc != 3) throw std::invalid_argument("usage: fusegrad_bench_gpu (MEGABYTES CSV | --info)");
    fusegrad::bench::run(static_cast<std::size_t>(std::stod(argv[1]) * 1e6), std::ofstream(argv[2]));
  } catch (const std::exception& failure) {
    std::fprintf(stderr, "%s\n", failure.what());
    return 1;
  }
}
