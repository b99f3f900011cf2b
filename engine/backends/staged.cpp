#include "engine/backends/staged.hpp"

#include <algorithm>
#include <functional>
#include <span>
#include <vector>

#include "engine/backends/fold_plan.hpp"
#include "engine/workspace.hpp"
#include "kernels/steps/list.hpp"

namespace fusegrad::engine {

template <class Real>
class StagedBackend::Stages {
 public:
  Stages(const StagedBackend& backend, const PullBackJob<Real>& job)
      : backend_(backend), workspace_(backend), work_{job}, entries_(job.dim * job.dim) {}

  void fuse() {
    const bool angles = work_.screen.is_angle != nullptr;
    if (angles || work_.screen.gate > 0 || work_.optimal_weights()) admit();
    if (work_.screen.gate > 0) gate();
    if (angles) unwrap();
    if (work_.optimal_weights()) run_on_whole_groups<kernels::Weigh>();
    fold();
    if (angles) run_on_groups<kernels::Wrap>();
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
    if (work_.disagreement) run_on_groups<kernels::SumCosts>();
  }

 private:
  [[nodiscard]] Index members() const { return work_.groups.member_count; }
  [[nodiscard]] Index groups() const { return work_.groups.count; }
  std::span<const Index> offsets() { return workspace_.fetch(work_.groups.offsets, groups() + 1); }

  template <class Step>
  void run(Index count, std::size_t effort) {
    backend_.launch(StepCall<Real>{kernels::Steps::index_of<Step>(), work_, count, effort});
  }

  template <class Step>
  void run_on_groups() {
    run<Step>(groups(), entries_ * (members() / groups() + 1));
  }

  void admit() {
    if (work_.optimal_weights()) work_.information = workspace_.scratch<Real>(members() * entries_);
    run<kernels::Admit>(members(), entries_);
    work_.admitted = true;
  }

  void unwrap() {
    run_on_groups<kernels::Unwrap>();
    work_.members.mean = work_.unwrapped;
  }

  /// The angles are unwrapped again afterwards, from the start, so that an outlier has no say in them.
  void gate() {
    const double* original = work_.members.mean;
    if (work_.screen.is_angle != nullptr) unwrap();
    work_.scratch = workspace_.scratch<double>(members() * kernels::summary_size(work_.dim));
    run_on_groups<kernels::Gate>();
    work_.members.mean = original;
  }

  void fold() {
    using namespace kernels;
    const FoldPlan plan(offsets());
    work_.scratch = workspace_.scratch<double>(plan.summary_count() * summary_size(work_.dim));
    const std::size_t effort = entries_ * std::clamp(members() / groups(), 1, FoldPlan::kLongestRun);
    for (const Pass& pass : plan.passes(workspace_)) {
      work_.pass = pass;
      switch (work_.rule) {
        case Rule::average: run<Fold<Average>>(pass.run_count, effort); break;
        case Rule::mixture: run<Fold<Mixture>>(pass.run_count, effort); break;
        case Rule::sample: run<Fold<Sample>>(pass.run_count, effort); break;
        case Rule::information:
        case Rule::intersection: run<Fold<Information>>(pass.run_count, effort); break;
      }
    }
  }

  /// Small groups and large ones are solved differently, so they never share a tile.
  template <class Step>
  void run_on_whole_groups() {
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
    const std::size_t most_room =
        backend_.device_memory() != nullptr ? std::size_t{1} << 27 : std::size_t{1} << 21;
    const std::size_t lanes = backend_.float64_lanes();
    while (!runs.empty()) {
      std::vector<std::size_t> rooms;
      std::size_t room = 0;
      std::size_t taken = 0;
      for (; taken < runs.size() && room * lanes < most_room; taken = std::min(taken + lanes, runs.size())) {
        rooms.push_back(room);
        room += kernels::weights_room(runs[taken].length, work_.dim);
      }
      Workspace portion(backend_);
      work_.scratch = portion.scratch<double>(room * lanes);
      work_.pass = {.runs = portion.input(runs.first(taken)),
                    .run_count = static_cast<Index>(taken),
                    .reads_members = true,
                    .writes_groups = true,
                    .room = portion.input<std::size_t>(rooms)};
      run<Step>(work_.pass.run_count, 10 * entries_ * runs.front().length);
      runs = runs.subspan(taken);
    }
  }

  /// A device is not asked, since that would wait for it.
  [[nodiscard]] bool some_group_may_have_failed() const {
    const Status* status = work_.fused.status;
    return backend_.device_memory() != nullptr ||
           std::count(status, status + groups(), Status::ok) < groups();
  }

  const StagedBackend& backend_;
  Workspace workspace_;
  kernels::Work<Real> work_;
  std::size_t entries_;
};

void StagedBackend::fuse(const InEitherPrecision<FuseJob>& job) const {
  std::visit(
      [this]<class Real>(const FuseJob<Real>& typed) { Stages<Real>(*this, {typed, false, {}, {}}).fuse(); },
      job);
}

void StagedBackend::pull_back(const InEitherPrecision<PullBackJob>& job) const {
  std::visit([this]<class Real>(const PullBackJob<Real>& typed) { Stages<Real>(*this, typed).pull_back(); },
             job);
}

}  // namespace fusegrad::engine
