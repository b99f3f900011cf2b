#include "engine/backends/backend.hpp"

#include <algorithm>
#include <cstdint>

#include <oneapi/tbb/info.h>
#include <oneapi/tbb/parallel_for.h>
#include <oneapi/tbb/task_arena.h>

#include "engine/backends/cpu/instruction_sets.hpp"
#include "engine/backends/dense/drivers.hpp"
#include "engine/memory/process.hpp"
#include "kernels/linalg/lane.hpp"

namespace fusegrad::engine {
namespace {

/// A task reads about this many covariance entries: some tens of microseconds, well above its overhead.
constexpr std::size_t kEntriesPerTask = 1 << 14;
constexpr std::int64_t kTasksBetweenChecks = 16;

class CpuBackend final : public Backend {
 public:
  CpuBackend(InstructionSet set, int threads)
      : set_(set), threads_(threads), arena_(new tbb::task_arena(threads), [](tbb::task_arena* arena) {
          if (!arena->is_active() || may_use_threads()) delete arena;
        }) {}

  [[nodiscard]] std::string describe() const override {
    return std::string(set_.name) + ", " + std::to_string(threads_) +
           (threads_ == 1 ? " thread" : " threads");
  }

  Index newest(const NewestJob& job, Workspace& /*workspace*/) const override { return select_newest(job); }

  Groups group(const Grouping& grouping, Workspace& workspace) const override {
    return sort_by_group(grouping, workspace);
  }

  [[nodiscard]] int float64_lanes() const override { return set_.table()->float64_lanes; }

  void launch(const kernels::Launch& launch, Workspace& /*workspace*/) const override {
    const std::size_t scratch_bytes =
        kernels::scratch_size(launch.scratch, kernels::kMaxLaneDim) * float64_lanes() * sizeof(double);
    const bool is_large =
        launch.dim > (is_simd(launch.lanes) ? set_.table()->most_dim : kernels::kMaxLaneDim);
    share_out(is_large ? 1 : kernels::kMostLanes, launch, [&](Index begin, Index end) {
      if (is_large) return run_large(set_.table()->dense(), launch, begin, end);
      if (scratch_bytes == 0) return set_.table()->run({launch, begin, end, nullptr});
      const Arena::Scope scope;
      Workspace own(scope);
      set_.table()->run({launch, begin, end, own.scratch<std::byte>(scratch_bytes)});
    });
  }

  [[nodiscard]] int threads() const override { return may_use_threads() ? threads_ : 1; }

  void share_tasks(std::size_t count, const std::function<void(std::size_t)>& task) const override {
    if (threads() == 1) return Backend::share_tasks(count, task);
    arena_->execute([&] { tbb::parallel_for(std::size_t{0}, count, task); });
  }

 private:
  /// Calls `work(begin, end)` on ranges that cover the launch's items.
  template <class Work>
  void share_out(Index lanes, const kernels::Launch& launch, const Work& work) const {
    const Index count = launch.items.count;
    const auto task_size = static_cast<Index>(kEntriesPerTask / launch.effort / lanes + 1) * lanes;
    if (count <= task_size) {
      check_for_interrupt();
      return work(0, count);
    }
    const auto run = [&](const tbb::blocked_range<std::int64_t>& some) {
      for (std::int64_t first = some.begin(); first < some.end(); first += kTasksBetweenChecks) {
        check_for_interrupt();
        const std::int64_t last = std::min(first + kTasksBetweenChecks, some.end());
        work(static_cast<Index>(first * task_size),
             static_cast<Index>(std::min<std::int64_t>(last * task_size, count)));
      }
    };
    const tbb::blocked_range<std::int64_t> tasks(0, (count - 1) / task_size + 1);
    if (launch.in_order || threads() == 1) return run(tasks);
    arena_->execute([&] { tbb::parallel_for(tasks, run); });
  }

  InstructionSet set_;
  int threads_;
  std::unique_ptr<tbb::task_arena, void (*)(tbb::task_arena*)> arena_;
};

}  // namespace

int usable_threads(int asked) {
  static const int kCores = tbb::info::default_concurrency();  // oneTBB prints a warning if asked for more.
  return asked == 0 ? kCores : std::min(asked, kCores);
}

std::unique_ptr<Backend> make_cpu_backend(std::string_view instruction_set, int threads) {
  return std::make_unique<CpuBackend>(instruction_set_named(instruction_set), usable_threads(threads));
}

}  // namespace fusegrad::engine
