/// Orders the sweeps along the tracks.
#include <algorithm>
#include <functional>
#include <numeric>
#include <vector>

#include "engine/patterns/patterns.hpp"

namespace fusegrad::engine {
namespace {

class ScanSteps {
 public:
  ScanSteps(const Launcher& launcher, const ScanJob& job)
      : launcher_(launcher),
        job_(job),
        count_(job.groups.member_count),
        k_(job.sizes.k()),
        tracks_{job.groups.count},
        longest_(job.groups.most_members()) {
    sort_by_time();
    if (!launcher.on_gpu()) sort_by_length();
  }

  void run() { job_.smooths ? smooth() : filter(job_); }

 private:
  /// About so many lanes of records are kept at once, which is what the second-level cache holds.
  static constexpr int kRecordsInCache = 12'000;
  static constexpr int kShortestBlock = 16;

  [[nodiscard]] std::size_t mean_length() const { return count_ / job_.groups.count + 1; }

  [[nodiscard]] Operand rows(std::size_t width) const {
    return {launcher_.workspace.scratch<double>(count_ * width), width};
  }

  template <class Kernel>
  void sweep(const Kernel& kernel, int records = 0) const {
    const kernels::Slots scratch{.number = kernels::model_scratch_size(job_) + records};
    launcher_.run<double>(kernel, tracks_, mean_length() * k_ * k_, std::max(job_.sizes.d(), job_.sizes.k()),
                          scratch);
  }

  void sort_by_time() {
    if (job_.values.time.stride == 0) return;
    auto* order = launcher_.workspace.scratch<Index>(2 * count_);
    launcher_.run<double>(
        kernels::SortByTime{job_.groups, job_.values.time.as<double>(), order, order + count_}, tracks_,
        mean_length());
    job_.groups.order = order;
  }

  /// So that the lanes of a tile end together. All tiles then take at most one longest track more than their
  /// share.
  void sort_by_length() {
    const auto length = [offsets = job_.groups.offsets](Index group) {
      return offsets[group + 1] - offsets[group];
    };
    by_length_.resize(tracks_.count);
    std::iota(by_length_.begin(), by_length_.end(), 0);
    std::ranges::stable_sort(by_length_, std::greater{}, length);
    tracks_.list = by_length_.data();
    longest_ = length(by_length_.front());
  }

  void filter(const ScanJob& job, kernels::FilterMemory memory = {}) const {
    const int record = kernels::record_size(job.sizes.k());
    if (job.pulls_back) {
      // Tens of thousands of a GPU's threads each have a block at once.
      const int room = launcher_.on_gpu() && kernels::has_fixed_model(job) ? 0 : kRecordsInCache;
      memory.block_length = std::min(std::max(room / record, kShortestBlock), longest_);
      const std::size_t slots = memory.block_length < longest_ ? count_ / memory.block_length + 1 : 0;
      memory.lanes = launcher_.backend.float64_lanes();
      memory.checkpoints =
          launcher_.workspace.scratch<double>(slots * kernels::checkpoint_size(job.sizes.k()) * memory.lanes);
    }
    sweep(kernels::Filter<kernels::AnyLinearModel>{job, memory}, memory.block_length * record);
  }

  void smooth() const {
    const auto own = [&](const Operand& wanted, std::size_t width) {
      return wanted.data != nullptr ? wanted : rows(width);
    };
    const kernels::Smooth smoothing{
        .job = job_,
        .steps = {rows(1).as<double>(), rows(1).as<double>()},
        .filtered = {rows(k_), rows(k_ * k_)},
        .smoothed = {own(job_.values.state_mean, k_), own(job_.values.state_cov, k_ * k_)}};
    ScanJob job = job_;
    job.values.state_mean = smoothing.filtered.mean;
    job.values.state_cov = smoothing.filtered.cov;
    job.pulls_back = false;
    filter(job, {.steps = smoothing.steps});
    sweep(smoothing);
    if (!job_.pulls_back) return;

    job.pulls_back = true;
    if (job.gradients.state_mean.data == nullptr) return filter(job);
    const kernels::PullBackSmoothing back{
        smoothing,
        {rows(k_), rows(k_ * k_)},
        {rows(k_ * k_).as<double>(), rows(k_).as<double>(), rows(k_ * k_).as<double>()}};
    sweep(back);
    job.gradients.state_mean = back.grad_filtered.mean;
    job.gradients.state_cov = back.grad_filtered.cov;
    filter(job, {.smoothing = back.grad_links});
  }

  const Launcher& launcher_;
  ScanJob job_;
  std::size_t count_;
  std::size_t k_;
  Items tracks_;
  Index longest_;
  std::vector<Index> by_length_;
};

}  // namespace

void Launcher::scan(const ScanJob& job) const {
  if (backend.is_reference()) return reference::track(job);
  ScanSteps(*this, job).run();
}

}  // namespace fusegrad::engine
