/// Orders the sweeps along the tracks.
#include <algorithm>
#include <numeric>
#include <span>
#include <utility>

#include "engine/patterns/patterns.hpp"
#include "kernels/ops/motion/constant_velocity.hpp"

namespace fusegrad::engine {
namespace {

class ScanExecutor {
 public:
  ScanExecutor(const Launcher& launcher, const ScanJob& job)
      : launcher_(launcher),
        job_(job),
        count_(job.groups.member_count),
        tracks_{job.groups.count},
        longest_(job.groups.most_members()) {
    sort_by_time();
    if (!launcher.on_gpu()) sort_by_length();
  }

  void run() {
    const bool drifts = job_.values.drift.data != nullptr;
    if (drifts) assign_slots();
    if (launcher_.backend.is_reference()) {
      reference::track(job_);
    } else {
      job_.smooths ? smooth() : filter(job_);
    }
    if (drifts && job_.pulls_back)
      launcher_.run<double>(kernels::PullBackSlots{job_, earlier_}, tracks_, 64 * mean_length());
  }

 private:
  /// About so many lanes of records are kept at once, which is what the second-level cache holds.
  static constexpr int kRecordsInCache = 12'000;
  static constexpr int kShortestBlock = 16;
  static constexpr int kRecordsOfALoneTrack = 1 << 25;  ///< In numbers

  [[nodiscard]] std::size_t mean_length() const { return count_ / job_.groups.count + 1; }

  [[nodiscard]] Operand rows(std::size_t width) const {
    return {launcher_.workspace.scratch<double>(count_ * width), width};
  }

  template <class Kernel>
  void sweep(const Kernel& kernel, int records = 0) const {
    const kernels::Slots scratch{.number = kernels::model_scratch_size(job_) + records};
    const int n = job_.whole_dim();
    launcher_.run<double>(kernel, tracks_, mean_length() * n * n, std::max(job_.sizes.d(), n), scratch);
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
    const auto key = [&](Index group) { return std::pair(-length(group), group); };
    if (!std::ranges::is_sorted(by_length_, {}, key)) std::ranges::sort(by_length_, {}, key);
    tracks_.list = by_length_.data();
    longest_ = length(by_length_.front());
  }

  /// A GPU is not asked how many slots were used, since that would wait for it.
  void assign_slots() {
    Workspace& workspace = launcher_.workspace;
    const int d = job_.sizes.d();
    const auto coefficients = static_cast<std::size_t>(kernels::DriftCoefficient::count);
    job_.drift = {.slots = std::min(job_.drift.slots, (kernels::kMaxLaneDim - job_.sizes.k()) / d),
                  .coefficients = rows(coefficients).as<double>(),
                  .gradients = job_.pulls_back ? rows(coefficients).as<double>() : nullptr};
    const kernels::AssignSlots kernel{
        .job = job_,
        .alike = job_.sender != nullptr
                     ? launcher_.find_alike(job_.groups, tracks_, {job_.sender, sizeof(Index)})
                     : nullptr,
        .latest = workspace.scratch<Index>(count_),
        .earlier = workspace.scratch<Index>(count_),
        .slots_used = workspace.scratch<int>(tracks_.count)};
    launcher_.run<double>(kernel, tracks_, 16 * mean_length() * d * d, d);
    earlier_ = kernel.earlier;
    if (!launcher_.on_gpu()) job_.drift.slots = std::ranges::max(std::span(kernel.slots_used, tracks_.count));
  }

  void filter(const ScanJob& job, kernels::FilterMemory memory = {}) const {
    const int n = job.whole_dim();
    if (job.pulls_back) {
      // Tens of thousands of a GPU's threads each have a block at once.
      const int room = launcher_.on_gpu() && kernels::has_fixed_model(job) ? 0 : kRecordsInCache;
      memory.block_length = std::min(std::max(room / kernels::record_size(n), kShortestBlock), longest_);
      const std::size_t slots = memory.block_length < longest_ ? count_ / memory.block_length + 1 : 0;
      memory.lanes = launcher_.backend.float64_lanes();
      memory.checkpoints =
          launcher_.workspace.scratch<double>(slots * kernels::checkpoint_size(n) * memory.lanes);
    }
    const kernels::LoneTrack lone = room_for_a_lone_track(job, memory);
    sweep(kernels::Filter<kernels::AnyLinearModel>{job, memory, lone.records != nullptr ? &lone : nullptr},
          memory.block_length * (kernels::record_size(n) + kernels::rare_record_size(n)));
  }

  [[nodiscard]] kernels::LoneTrack room_for_a_lone_track(const ScanJob& job,
                                                         kernels::FilterMemory memory) const {
    if (launcher_.on_gpu() || !job.pulls_back || !kernels::has_fixed_model(job) ||
        longest_ <= memory.block_length)
      return {};
    const Index* third = tracks_.count > 2 ? job.groups.offsets + tracks_.list[2] : nullptr;
    if (third != nullptr && !kernels::dwarfs(longest_, third[1] - third[0])) return {};
    const int n = job.whole_dim();
    const auto [hot, rare] =
        kernels::velocity_record_sizes(job.sizes.d(), job.gradients.time.data != nullptr);
    const int step_size = 2 * kernels::kRecordHeader + hot + rare;
    memory.block_length = std::min(longest_, kRecordsOfALoneTrack / step_size);
    memory.checkpoints = launcher_.workspace.scratch<double>((count_ / memory.block_length + 1) *
                                                             kernels::checkpoint_size(n) * memory.lanes);
    return {memory, launcher_.workspace.scratch<double>(std::size_t{1} * memory.block_length * step_size)};
  }

  [[nodiscard]] double* numbers(std::size_t width = 1) const { return rows(width).as<double>(); }

  [[nodiscard]] kernels::StateRows states() const {
    const std::size_t n = job_.whole_dim();
    const std::size_t k = job_.sizes.k();
    return {rows(n), rows(n * n), numbers(), numbers(), numbers(n * k), numbers(k)};
  }

  void smooth() const {
    const bool has_state_gradients = job_.pulls_back && job_.gradients.state_mean.data != nullptr;
    kernels::Smooth smoothing{.job = job_,
                              .rows = {numbers(), numbers(), numbers(), states()},
                              .smoothed = has_state_gradients ? states() : kernels::StateRows(),
                              .open_axes = has_state_gradients ? numbers() : nullptr};
    ScanJob job = job_;
    job.values.state_mean = job.values.state_cov = {};
    job.pulls_back = false;
    filter(job, {.smoother = smoothing.rows});
    sweep(smoothing);
    if (!job_.pulls_back) return;

    job.pulls_back = true;
    if (!has_state_gradients) return filter(job);
    const std::size_t n = job_.whole_dim();
    smoothing.rows.grad_filtered = states();
    smoothing.rows.grad_links = {numbers(n * n), numbers(n), numbers(n * n)};
    sweep(kernels::PullBackSmoothing{smoothing});
    filter(job, {.smoother = {.grad_filtered = smoothing.rows.grad_filtered,
                              .grad_links = smoothing.rows.grad_links}});
  }

  const Launcher& launcher_;
  ScanJob job_;
  std::size_t count_;
  const Index* earlier_ = nullptr;  // As in `AssignSlots`
  Items tracks_;
  Index longest_;
  ScratchVector<Index> by_length_;
};

}  // namespace

void Launcher::scan(const ScanJob& job) const { ScanExecutor(*this, job).run(); }

}  // namespace fusegrad::engine
