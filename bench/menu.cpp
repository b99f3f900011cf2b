/// Times every job on the cpu back end. Those on groups run on equal groups that lie together, and on
/// shuffled ragged ones.
#include <algorithm>
#include <cstdio>
#include <cstring>
#include <numeric>
#include <random>
#include <utility>

#include "bench/common.hpp"

namespace fusegrad::bench {
namespace {

constexpr int kRounds = 7;
constexpr std::array kDims{2, 3, 4, 6, 12};

void print_cell(std::size_t count, double seconds, double shuffled_seconds = 0) {
  std::printf(" %8.0f", 1e9 * seconds / static_cast<double>(count));
  shuffled_seconds > 0 ? std::printf(" (%.1fx)", shuffled_seconds / seconds) : std::printf("       ");
}

void time_job(const Runtime& runtime, const Job& job, int dim) {
  if (!job.suits(dim)) return void(std::printf("%16s", ""));
  const Workload equal(job, {.dim = dim});
  const Size shuffled = size_for(job, {.dim = dim, .order = Order::shuffled});
  if (shuffled.order == Order::equal)
    return print_cell(shuffled.items, best_seconds(kRounds, equal.runner(runtime))[0]);
  const auto [tidy, ragged] =
      best_seconds_within(0.5, kRounds, equal.runner(runtime), Workload(job, shuffled).runner(runtime));
  print_cell(shuffled.items, tidy, ragged);
}

/// The bound on a job that fetches each group's members: copying each estimate, with no arithmetic and no
/// sort.
template <std::size_t D>
void time_copying() {
  constexpr std::size_t kAhead = 16;
  const std::size_t count = size_for(jobs().front(), {.dim = D}).items;
  const Sample from = random_batch(D, count, 1);
  Sample to = from;
  std::vector<std::size_t> in_order(count + kAhead);
  std::iota(in_order.begin(), in_order.end() - kAhead, 0);
  std::vector<std::size_t> at_random = in_order;
  std::shuffle(at_random.begin(), at_random.end() - kAhead, std::mt19937(count));
  const auto copy = [&](const std::vector<std::size_t>& rows) {
    for (std::size_t at = 0; at < count; ++at) {
      for (const Sample* sample : {&from, &std::as_const(to)}) {
        __builtin_prefetch(&sample->mean[rows[at + kAhead] * D]);
        for (std::size_t k = 0; k < D * D; k += 8)
          __builtin_prefetch(&sample->cov[rows[at + kAhead] * D * D + k]);
      }
      std::memcpy(&to.mean[rows[at] * D], &from.mean[rows[at] * D], sizeof(double) * D);
      std::memcpy(&to.cov[rows[at] * D * D], &from.cov[rows[at] * D * D], sizeof(double) * D * D);
    }
  };
  const auto [tidy, scattered] =
      best_seconds_within(0.5, kRounds, [&] { copy(in_order); }, [&] { copy(at_random); });
  print_cell(count, tidy, scattered);
}

/// The main job by the sizes of its groups and its batch, which decide the kernels that it takes.
void time_group_sizes(const Runtime& runtime) {
  const Job& job = job_named("through");
  std::printf("\nThrough, in equal groups. In brackets: ragged ones, sorted and shuffled.\n");
  for (Size size : {Size{.group_size = 8},
                    {.group_size = 100},
                    {.group_size = 1000},
                    {.items = 1'000'000, .group_size = 8}}) {
    std::printf("groups of %-5d%-10s", size.group_size, size.items == 0 ? "" : "a million");
    for (const int dim : {2, 3, 4, 6}) {
      size.dim = dim;
      const Workload equal(job, size);
      const auto race = [&](Order order) {
        Size mixed = size;
        mixed.order = order;
        const Workload other(job, mixed);
        return best_seconds_within(1, kRounds, equal.runner(runtime), other.runner(runtime));
      };
      const auto [beside_ragged, ragged] = race(Order::ragged);
      const auto [beside_shuffled, shuffled] = race(Order::shuffled);
      std::printf("   d = %d: %5.1f (%.1fx, %.1fx)", dim,
                  1e9 * std::min(beside_ragged, beside_shuffled) / static_cast<double>(equal.size().items),
                  ragged / beside_ragged, shuffled / beside_shuffled);
    }
    std::puts("");
  }
}

void run() {
  const Runtime runtime({.backend = "cpu", .threads = 1});
  std::printf("Nanoseconds per estimate. In brackets: shuffled ragged groups over equal ones.\n%-22s", "d");
  for (const int dim : kDims) std::printf(" %8d       ", dim);
  std::printf("\n%-22s", "only copying");
  time_copying<kDims[0]>();
  time_copying<kDims[1]>();
  time_copying<kDims[2]>();
  time_copying<kDims[3]>();
  time_copying<kDims[4]>();
  for (const Job& job : jobs()) {
    std::printf("\n%-22s", job.name.c_str());
    for (const int dim : kDims) time_job(runtime, job, dim);
  }
  std::puts("");
  time_group_sizes(runtime);
}

}  // namespace
}  // namespace fusegrad::bench

int main() { return fusegrad::bench::exit_code_of(fusegrad::bench::run); }
