/// The time of `robust` over that of `information`, on groups that are as their covariances say.
#include <cstdio>

#include "bench/common.hpp"

namespace fusegrad::bench {
namespace {

void compare(const Runtime& runtime, int dim, int members) {
  const Size size{.dim = dim, .items = dim < 6 ? 240'000U : 48'000U, .group_size = members};
  const auto runner = [&](const char* job) { return Workload(job_named(job), size).runner(runtime); };
  const auto [plain, robust, with_senders, within] =
      best_seconds(9, runner("information"), runner("robust"), runner("robust-senders"), runner("within"));
  std::printf("%3d %8d %12.1f %8.2f %8.2f %8.2f\n", dim, members,
              1e9 * plain / static_cast<double>(size.items), robust / plain, with_senders / plain,
              with_senders / within);
}

void run() {
  const Runtime runtime({.backend = "cpu", .threads = 1});
  std::puts(
      "The time of robust over information's: one thread, float64. With senders, each group has two,\n"
      "and the last column is over information with --within intersection.\n\n"
      "  d  members  information   robust  senders   within");
  for (const int dim : {2, 3, 6, 12}) {
    for (const int members : {3, 5, 16, 1000}) compare(runtime, dim, members);
  }
}

}  // namespace
}  // namespace fusegrad::bench

int main() { return fusegrad::bench::exit_code_of(fusegrad::bench::run); }
