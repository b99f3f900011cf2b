#include "engine/backends/cpu/backend.hpp"

#include <algorithm>
#include <cstdint>

#include <oneapi/tbb/info.h>
#include <oneapi/tbb/parallel_for.h>
#include <oneapi/tbb/task_arena.h>

#include "engine/backends/cpu/instruction_sets.hpp"
#include "engine/backends/cpu/keys.hpp"
#include "engine/backends/dense/drivers.hpp"
#include "engine/backends/staged.hpp"
#include "kernels/linalg/lane.hpp"

namespace fusegrad::engine {
namespace {

/// A task reads about this many covariance entries: some tens of microseconds, well above its overhead.
constexpr std::size_t kEntriesPerTask = 1 << 14;

class CpuBackend final : public StagedBackend {
 public:
  CpuBackend(InstructionSet set, int threads, const Dense& dense)
      : set_(set), dense_(dense), threads_(threads), arena_(threads) {}

  std::string describe() const override {
    return std::string(set_.name) + ", " + std::to_string(threads_) +
           (threads_ == 1 ? " thread" : " threads");
  }

  Index newest(const NewestJob& job, Workspace& /*workspace*/) const override { return select_newest(job); }

  void group(const Groups& groups, Workspace& /*workspace*/) const override { sort_by_group(groups); }

  void evaluate(const InEitherPrecision<CostJob>& job, Workspace& /*workspace*/) const override {
    std::visit([this](const auto& typed) { run(typed); }, job);
  }

  void interpret(const InEitherPrecision<TapeJob>& job, Workspace& /*workspace*/) const override {
    std::visit([this](const auto& typed) { run(typed); }, job);
  }

 private:
  void launch(const InEitherPrecision<StepCall>& call, Workspace& /*workspace*/) const override {
    std::visit([this](const auto& typed) { run(typed); }, call);
  }

  int float64_lanes() const override { return set_.table()->float64_lanes; }

  template <class Real>
  void run(const CostJob<Real>& job) const {
    const kernels::CpuKernels<Real>& kernels = *set_.table();
    share_out(job.dim, job.count, job.dim * job.dim, [&](Index begin, Index end) {
      job.dim > kernels::kMaxLaneDim ? evaluate_large(dense_, job, begin, end)
                                     : kernels.evaluate(job, begin, end);
    });
  }

  template <class Real>
  void run(const TapeJob<Real>& job) const {
    const kernels::CpuKernels<Real>& kernels = *set_.table();
    const std::size_t bytes =
        kernels::tape_room(job.tape.counts, kernels::kMaxLaneDim) * float64_lanes() * sizeof(double);
    share_out(job.dim, job.count, job.dim * job.dim, [&](Index begin, Index end) {
      kernels.interpret(job, allocate_on_host(bytes).get(), begin, end);
    });
  }

  template <class Real>
  void run(const StepCall<Real>& call) const {
    const kernels::CpuKernels<Real>& kernels = *set_.table();
    share_out(call.work.dim, call.count, call.effort, [&](Index begin, Index end) {
      call.work.dim > kernels::kMaxLaneDim ? step_large(dense_, call.step, call.work, begin, end)
                                           : kernels.step(call.step, call.work, begin, end);
    });
  }

  /// Calls `work(begin, end)` on ranges that cover `count` items of so many entries each.
  template <class Work>
  void share_out(int dim, Index count, std::size_t entries_each, const Work& work) const {
    const Index lanes = dim > kernels::kMaxLaneDim ? 1 : kernels::kMostLanes;
    const auto task_size = static_cast<Index>(kEntriesPerTask / entries_each / lanes + 1) * lanes;
    if (threads_ == 1 || count <= task_size) return work(0, count);
    const tbb::blocked_range<std::int64_t> tasks(0, (count - 1) / task_size + 1);
    arena_.execute([&] {
      tbb::parallel_for(tasks, [&](const tbb::blocked_range<std::int64_t>& some) {
        work(static_cast<Index>(some.begin() * task_size),
             static_cast<Index>(std::min<std::int64_t>(some.end() * task_size, count)));
      });
    });
  }

  InstructionSet set_;
  const Dense& dense_;
  int threads_;
  mutable tbb::task_arena arena_;
};

}  // namespace

int usable_threads(int asked) {
  static const int kCores = tbb::info::default_concurrency();  // oneTBB prints a warning if asked for more.
  return asked == 0 ? kCores : std::min(asked, kCores);
}

std::unique_ptr<Backend> make_cpu_backend(std::string_view instruction_set, int threads, const Dense& dense) {
  return std::make_unique<CpuBackend>(instruction_set_named(instruction_set), usable_threads(threads), dense);
}

}  // namespace fusegrad::engine
