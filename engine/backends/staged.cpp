#include "engine/backends/staged.hpp"

#include <algorithm>
#include <functional>
#include <limits>
#include <optional>
#include <span>
#include <vector>

#include "engine/backends/fold_plan.hpp"
#include "engine/workspace.hpp"
#include "kernels/steps/list.hpp"

namespace fusegrad::engine {

template <class Real>
class StagedBackend::Stages {
 public:
  Stages(const StagedBackend& backend, const PullBackJob<Real>& job, Workspace& workspace)
      : backend_(backend), workspace_(workspace), work_{job}, entries_(job.dim * job.dim) {}

  void fuse() {
    const bool angles = work_.screen.is_angle != nullptr;
    if (angles || work_.screen.gate > 0 || work_.optimal_weights()) admit();
    if (work_.screen.gate > 0) gate();
    if (angles) unwrap();
    if (work_.optimal_weights()) run_on_whole_groups<kernels::Weigh>();
    fold_by_rule();
    if (angles) {
      run<kernels::Wrap<true>>(members(), work_.dim);
      run<kernels::Wrap<false>>(groups(), work_.dim);
    }
    if (work_.rule == Rule::intersection || some_group_may_have_failed()) run<kernels::Settle>(members(), 1);
  }

  void pull_back() {
    work_.admitted = true;
    if (work_.unwrapped != nullptr) work_.members.mean = work_.unwrapped;
    if (work_.optimal_weights()) {
      admit();
      work_.shared_response = workspace_.scratch<Real>(groups() * entries_);
      work_.response = workspace_.scratch<double>(members());
      run_on_whole_groups<kernels::PullBackWeights>();
    }
    run<kernels::PullBackMembers>(members(), entries_);
    if (work_.disagreement) sum_over_groups<kernels::CostTerms, kernels::ShareCosts>(1);
  }

 private:
  [[nodiscard]] Index members() const { return work_.groups.member_count; }
  [[nodiscard]] Index groups() const { return work_.groups.count; }
  [[nodiscard]] bool on_gpu() const { return workspace_.queue() != nullptr; }

  /// Only the host can read these.
  [[nodiscard]] std::span<const Index> offsets() const {
    return {work_.groups.offsets, groups() + std::size_t{1}};
  }

  template <class Step>
  void run(Index count, std::size_t effort) {
    backend_.launch(StepCall<Real>{kernels::Steps::index_of<Step>(), work_, count, effort}, workspace_);
  }

  /// Runs a step on each pass of the groups' trees, whose summaries have `width` numbers.
  template <class Step>
  void fold(std::size_t width) {
    if (!plan_) on_gpu() ? plan_.emplace(groups(), members()) : plan_.emplace(offsets());
    work_.scratch = workspace_.scratch<double>(plan_->summary_count() * width);
    for (const kernels::Pass& pass : plan_->passes()) {
      work_.pass = pass;
      run<Step>(pass.run_count, width * std::clamp(members() / groups(), 1, kernels::kLongestRun));
    }
  }

  /// Each member writes `count` terms, and later reads its group's totals of them.
  template <class Write, class Read>
  void sum_over_groups(std::size_t count) {
    work_.term_count = static_cast<int>(count);
    work_.terms = workspace_.scratch<double>(members() * count);
    work_.totals = workspace_.scratch<double>(groups() * count);
    run<Write>(members(), count);
    fold<kernels::SumTerms>(count);
    run<Read>(members(), count);
  }

  void admit() {
    if (work_.optimal_weights()) work_.information = workspace_.scratch<Real>(members() * entries_);
    run<kernels::Admit>(members(), entries_);
    work_.admitted = true;
  }

  void unwrap() {
    sum_over_groups<kernels::Directions, kernels::Unwrap>(2 * work_.dim);
    work_.members.mean = work_.unwrapped;
  }

  /// The angles are unwrapped again afterwards, from the start, so that an outlier has no say in them.
  void gate() {
    const double* original = work_.members.mean;
    if (work_.screen.is_angle != nullptr) unwrap();
    work_.scratch = workspace_.scratch<double>(members() * kernels::summary_size(work_.dim));
    run<kernels::Gate>(groups(), entries_ * (members() / groups() + 1));
    work_.members.mean = original;
  }

  void fold_by_rule() {
    using namespace kernels;
    const std::size_t width = summary_size(work_.dim);
    switch (work_.rule) {
      case Rule::average: return fold<Fold<Average>>(width);
      case Rule::mixture: return fold<Fold<Mixture>>(width);
      case Rule::sample: return fold<Fold<Sample>>(width);
      case Rule::information:
      case Rule::intersection: return fold<Fold<Information>>(width);
    }
  }

  /// Small groups and large ones are solved differently, so they never share a tile.
  template <class Step>
  void run_on_whole_groups() {
    if (on_gpu()) {
      work_.scratch = workspace_.scratch<double>(members() * kernels::weights_room_each(work_.dim));
      work_.pass = {.run_count = groups(), .longest = std::numeric_limits<Index>::max()};
      return run<Step>(groups(), 0);
    }
    const std::span<const Index> starts = offsets();
    std::vector<kernels::Run> runs;
    for (Index group = 0; group < groups(); ++group) {
      const Index size = starts[group + 1] - starts[group];
      if (size > 0) runs.push_back({.first = starts[group], .length = size, .output = group});
    }
    std::ranges::stable_sort(runs, std::greater{}, &kernels::Run::length);
    const auto small = std::ranges::partition_point(runs, [this](const kernels::Run& group) {
      return group.length > kernels::most_for_direct_weights(work_.dim);
    });
    run_on_tiles<Step>({runs.begin(), small});
    run_on_tiles<Step>({small, runs.end()});
  }

  /// In portions, so that the solver's room, which is several times its input, stays bounded.
  template <class Step>
  void run_on_tiles(std::span<const kernels::Run> runs) {
    constexpr std::size_t kMostRoom = std::size_t{1} << 21;
    const std::size_t lanes = backend_.float64_lanes();
    while (!runs.empty()) {
      std::vector<std::size_t> rooms;
      std::size_t room = 0;
      std::size_t taken = 0;
      for (; taken < runs.size() && room * lanes < kMostRoom; taken = std::min(taken + lanes, runs.size())) {
        rooms.push_back(room);
        room += kernels::weights_room(runs[taken].length, work_.dim);
      }
      Workspace portion;
      work_.scratch = portion.scratch<double>(room * lanes);
      work_.pass = {.runs = runs.data(), .run_count = static_cast<Index>(taken), .room = rooms.data()};
      run<Step>(work_.pass.run_count, 10 * entries_ * runs.front().length);
      runs = runs.subspan(taken);
    }
  }

  /// A device is not asked, since that would wait for it.
  [[nodiscard]] bool some_group_may_have_failed() const {
    const Status* status = work_.fused.status;
    return on_gpu() || std::count(status, status + groups(), Status::ok) < groups();
  }

  const StagedBackend& backend_;
  Workspace& workspace_;
  std::optional<FoldPlan> plan_;
  kernels::Work<Real> work_;
  std::size_t entries_;
};

void StagedBackend::fuse(const InEitherPrecision<FuseJob>& job, Workspace& workspace) const {
  std::visit(
      [&]<class Real>(const FuseJob<Real>& typed) {
        Stages<Real>(*this, {typed, false, {}, {}}, workspace).fuse();
      },
      job);
}

void StagedBackend::pull_back(const InEitherPrecision<PullBackJob>& job, Workspace& workspace) const {
  std::visit(
      [&]<class Real>(const PullBackJob<Real>& typed) { Stages<Real>(*this, typed, workspace).pull_back(); },
      job);
}

}  // namespace fusegrad::engine
