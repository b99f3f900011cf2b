#include "engine/backends/cpu/backend.hpp"

#include <algorithm>
#include <cstdint>
#include <span>

#include <oneapi/tbb/info.h>
#include <oneapi/tbb/parallel_for.h>
#include <oneapi/tbb/task_arena.h>

#include "engine/backends/cpu/instruction_sets.hpp"
#include "engine/backends/cpu/keys.hpp"
#include "engine/backends/fold_plan.hpp"
#include "engine/workspace.hpp"
#include "kernels/steps/inherit.hpp"

namespace fusegrad::engine {
namespace {

/// A task reads about this many covariance entries: some tens of microseconds, well above its overhead.
constexpr Index kEntriesPerTask = 1 << 14;

class CpuBackend final : public Backend {
 public:
  CpuBackend(InstructionSet set, int threads) : set_(set), threads_(threads), arena_(threads) {}

  std::string describe() const override {
    return std::string(set_.name) + ", " + std::to_string(threads_) +
           (threads_ == 1 ? " thread" : " threads");
  }

  Index newest(const NewestJob& job) const override { return select_newest(job); }

  void group(const Groups& groups) const override { sort_by_group(groups); }

  void fuse(const InEitherPrecision<FuseJob>& job) const override {
    std::visit([this](const auto& typed) { run(typed); }, job);
  }

  void evaluate(const InEitherPrecision<CostJob>& job) const override {
    std::visit([this](const auto& typed) { run(typed); }, job);
  }

 private:
  template <class Real>
  void run(const CostJob<Real>& job) const {
    const kernels::CpuKernels<Real>& kernels = *set_.table(job.dim);
    share_out(job.count, job.dim * job.dim,
              [&](Index begin, Index end) { kernels.evaluate(job, begin, end); });
  }

  template <class Real>
  void run(const FuseJob<Real>& job) const {
    const kernels::CpuKernels<Real>& kernels = *set_.table(job.dim);
    const FoldPlan plan(std::span(job.groups.offsets, job.groups.count + 1));
    Workspace workspace(*this);
    for (const kernels::Pass& pass : plan.passes(workspace, job.dim)) {
      share_out(pass.run_count, job.dim * job.dim * std::max(pass.runs[0].length, 1),
                [&](Index begin, Index end) { kernels.fold(job, pass, begin, end); });
    }
    if (std::count(job.status, job.status + job.groups.count, Status::ok) == job.groups.count) return;
    for (Index member = 0; member < job.groups.member_count; ++member)
      kernels::inherit_group_status(job, member);
  }

  /// Calls `work(begin, end)` on ranges that cover `count` items of so many entries each.
  template <class Work>
  void share_out(Index count, Index entries_each, const Work& work) const {
    const Index task_size = (kEntriesPerTask / entries_each / kernels::kMostLanes + 1) * kernels::kMostLanes;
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
  int threads_;
  mutable tbb::task_arena arena_;
};

}  // namespace

std::unique_ptr<Backend> make_cpu_backend(std::string_view instruction_set, int threads) {
  const int cores = tbb::info::default_concurrency();  // oneTBB prints a warning if asked for more.
  return std::make_unique<CpuBackend>(instruction_set_named(instruction_set),
                                      threads == 0 ? cores : std::min(threads, cores));
}

}  // namespace fusegrad::engine
