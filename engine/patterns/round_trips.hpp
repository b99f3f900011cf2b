/// Chooses and launches the kernels that take a CPU's groups from their members to their gradients, with no
/// fused estimates in memory.
#pragma once

#include <algorithm>
#include <numeric>
#include <span>
#include <type_traits>
#include <utility>

#include "engine/patterns/fold_plan.hpp"
#include "engine/patterns/scatter.hpp"

namespace fusegrad::engine {

/// Returns the cost's job, or an empty one for another loss.
template <class Real>
const MapJob& cost_job_of(const FoldJob<Real>& job) {
  static constexpr MapJob kNone{};
  return job.cost != nullptr ? *job.cost : kNone;
}

template <class Real>
kernels::GroupLosses<Real> given_losses_of(const FoldJob<Real>& job) {
  return {nullptr, job.grad_fused_mean, job.grad_fused_cov, nullptr};
}

/// About how many covariance entries a run reads.
template <class Real>
std::size_t run_effort_of(const FoldJob<Real>& job) {
  return std::size_t{1} * job.dim * job.dim *
         std::clamp(job.groups.member_count / job.groups.count, 1, kernels::most_in_short_group(job.dim));
}

/// Runs a fold's passes, with room for their summaries.
template <class Method, class Real>
void run_fold(const Launcher& launcher, const FoldJob<Real>& job, kernels::Fold<Method, Real> fold,
              const FoldPlan& plan) {
  fold.summaries = launcher.workspace.scratch<double>(plan.summary_count() * kernels::summary_size(job.dim));
  const auto launch = [&](const auto& kernel) {
    launcher.run<Real>(kernel, {fold.pass.run_count}, run_effort_of(job), job.dim);
  };
  for (const kernels::Pass& pass : plan.passes()) {
    fold.pass = pass;
    pass.reads_members ? launch(fold) : launch(kernels::FoldSummaries<Method, Real>{fold});
  }
}

template <class Real>
class RoundTrips {
 public:
  /// If the groups of `members` are not sorted yet, `run` sorts the long ones.
  RoundTrips(const Launcher& launcher, const FoldJob<Real>& job, kernels::Members<Real>& members)
      : launcher_(launcher), job_(job), members_(members) {}

  /// Returns the groups that it has not done. Those are the long ones, unless the job has a closed form.
  template <class Method>
  ScratchVector<kernels::Run> run(const Method& method) {
    const bool scatters = launcher_.scatters(job_) && !std::is_same_v<Method, kernels::Disagreement>;
    const Index most = kernels::most_in_short_group(job_.dim);
    const kernels::Pass pass =
        scatters ? kernels::Pass{.longest = 0} : short_groups(job_.groups, most, launcher_.workspace);
    // Storing a cost at a random place would fetch one more cache line for each member.
    const bool spreads = !scatters && job_.groups.order != nullptr && out_.value != nullptr;
    if (spreads) out_.value = nullptr;
    if (spreads || job_.total_cost != nullptr) make_room_for_group_values();
    choose_kernel(method, pass);

    ScratchVector<kernels::Run> left;
    if (pass.run_count < job_.groups.count && members_.groups.offsets != nullptr)
      left = long_groups(members_.groups, most);
    if constexpr (std::is_same_v<Method, kernels::InformationSum>) {
      if (!left.empty() && has_closed_form(method)) run_long_nll(std::exchange(left, {}));
    }
    if (spreads) spread_values(left);
    if (job_.total_cost != nullptr && left.empty())
      *job_.total_cost = std::accumulate(out_.group_value, out_.group_value + job_.groups.count, 0.0);
    return left;
  }

 private:
  void make_room_for_group_values() {
    out_.group_value = launcher_.workspace.scratch<Real>(job_.groups.count);
    std::fill_n(out_.group_value, job_.groups.count, 0);
  }

  void spread_values(std::span<const kernels::Run> left) const {
    const Groups& groups = job_.groups;
    for (const kernels::Run& group : left) {  // These have no status yet.
      for (const Index member : std::span(groups.order + group.first, group.length))
        out_.status[member] = Status::ok;
    }
    launcher_.run<Real>(
        kernels::SpreadValues<Real>{groups.group_of, out_.group_value, out_.status, job_.out.value},
        {groups.member_count}, 1);
  }

  [[nodiscard]] bool has_closed_form(const kernels::InformationSum& method) const {
    return job_.loss == kernels::Loss::cost && kernels::is_built_in<kernels::Nll>(job_.cost->formula) &&
           !job_.cost->formula.target_cov_given && !method.equal_weights && !method.partial;
  }

  [[nodiscard]] kernels::NllTrip<Real> nll_trip(const kernels::Pass& pass) const {
    constexpr int kTarget = kernels::kPort<kernels::Evaluate<>, "target_mean">;
    return {members_, pass, job_.screen.is_angle, job_.cost->values[kTarget], out_};
  }

  void run_long_nll(ScratchVector<kernels::Run> runs) const {
    ScratchVector<Index> groups(runs.size());
    std::ranges::transform(runs, groups.begin(), &kernels::Run::output);
    auto* sums = launcher_.workspace.scratch<double>(job_.groups.count * kernels::summary_size(job_.dim));
    kernels::Fold<kernels::InformationSum, Real> fold{{}, members_, {}, nullptr, nullptr, {}, sums};
    if (!members_.admitted) fold.members.status = out_.status;
    run_fold(launcher_, job_, fold, FoldPlan(std::move(runs), kernels::most_in_short_group(job_.dim)));

    const std::size_t entries = std::size_t{1} * job_.dim * job_.dim;
    launcher_.run<Real>(kernels::FinishNll<Real>{nll_trip({}), sums},
                        {static_cast<Index>(groups.size()), groups.data()}, 4 * entries, job_.dim);
    ScratchVector<Index> list;
    launcher_.run<Real>(kernels::PullBackNll<Real>{nll_trip({}), sums},
                        members_of(members_.groups, groups, list), entries, job_.dim);
  }

  template <class Method>
  void choose_kernel(const Method& method, const kernels::Pass& pass) {
    const std::uint8_t* is_angle = job_.screen.is_angle;
    if constexpr (std::is_same_v<Method, kernels::InformationSum>) {
      if (has_closed_form(method)) return launch(nll_trip(pass), {});
    }
    using Kernel = kernels::RoundTrip<Method, Real>;
    const MapJob& cost = cost_job_of(job_);
    launch(Kernel{method, members_, pass, is_angle, job_.loss, given_losses_of(job_), cost, out_},
           cost.formula.tape.counts);
  }

  /// `slots` are those of the loss. With no listed runs, it takes the members in input order.
  template <class Trip>
  void launch(const Trip& trip, kernels::Slots slots) {
    if constexpr (kernels::ScatterKernels<Real>::template kHas<kernels::ScatterPullBack<Trip>>) {
      if (trip.pass.runs == nullptr) {
        members_.groups = run_scattered<Real>(launcher_, trip, job_.dim, slots);
        return;
      }
    }
    slots.vector += trip.pass.longest * Trip::kMemberSlots.vector;
    slots.matrix += trip.pass.longest * Trip::kMemberSlots.matrix;
    launcher_.run<Real>(trip, {trip.pass.run_count}, 2 * run_effort_of(job_), job_.dim, slots);
  }

  const Launcher& launcher_;
  const FoldJob<Real>& job_;
  kernels::Members<Real>& members_;
  kernels::GradientRows<Real> out_ = job_.out;
};

}  // namespace fusegrad::engine
