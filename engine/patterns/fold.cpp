/// Orders the steps of fusing and pulling back.
#include <algorithm>
#include <span>
#include <type_traits>
#include <utility>

#include "engine/patterns/fold_plan.hpp"
#include "engine/patterns/patterns.hpp"
#include "engine/patterns/round_trips.hpp"
#include "engine/patterns/scatter.hpp"
#include "engine/patterns/whole_groups.hpp"

namespace fusegrad::engine {
namespace {

using kernels::AngleWeights;
using kernels::Loss;
using kernels::Run;
using kernels::Verdict;

template <class Real>
class FoldExecutor {
 public:
  FoldExecutor(const Launcher& launcher, const FoldJob<Real>& job)
      : launcher_(launcher),
        job_(job),
        dim_(job.dim),
        members_{
            .rows = job.members, .groups = job.groups, .status = job.of_members.status, .admitted = false},
        fused_(job.fused),
        weight_(job.of_members.weight),
        some_members_{member_count()},
        some_groups_{job.groups.count} {}

  template <class Chosen>
  void run() {
    auto method = Chosen::method(job_.fusion);
    if constexpr (decltype(method)::kInvertsMembers) {
      method.partial = job_.partial;
      prepare_members(true, method);
      if (job_.robust) return run_robustly(method);
      if (job_.optimal_weights()) return run_with_optimal_weights();
      if (job_.member_weight != nullptr) return run_with_given_weights();
      method.keeps_information = job_.loss == Loss::disagreement;
      if (job_.loss == Loss::disagreement) return run_passes(method, kernels::Disagreement{method});
    } else {
      prepare_members(false, {});
    }
    run_passes(method, method);
  }

 private:
  [[nodiscard]] Index member_count() const { return job_.groups.member_count; }
  [[nodiscard]] std::size_t group_count() const { return job_.groups.count; }
  [[nodiscard]] std::size_t entries() const { return dim_ * dim_; }

  /// Whether each member has a weight of its own.
  [[nodiscard]] bool weighs() const { return job_.optimal_weights() || job_.member_weight != nullptr; }

  /// Whether the inverses of the members and of their sums are steps of their own, so that cuBLAS can take
  /// them.
  [[nodiscard]] bool inverts_apart() const { return launcher_.on_gpu() && job_.dim > kernels::kMaxLaneDim; }

  [[nodiscard]] Index most_if_short() const { return kernels::most_in_short_group(job_.dim); }
  [[nodiscard]] std::size_t mean_size() const { return member_count() / group_count() + 1; }
  [[nodiscard]] std::size_t group_effort() const { return entries() * mean_size(); }
  [[nodiscard]] Items all_groups() const { return {job_.groups.count}; }

  template <class T>
  T* scratch(std::size_t count) {
    return launcher_.workspace.scratch<T>(count);
  }

  template <class Kernel>
  void launch(const Kernel& kernel, Items items, std::size_t effort, kernels::Slots slots = {}) {
    launcher_.run<Real>(kernel, items, effort, job_.dim, slots);
  }

  void need_member_status() {
    if (members_.status == nullptr) members_.status = scratch<Status>(member_count());
  }

  /// What comes before any rule: screening, the gate, and putting the angles on one turn. The gate of
  /// `robust` fuses the groups by `method` on its way.
  void prepare_members(bool inverts, const kernels::InformationSum& method) {
    const bool angles = job_.screen.is_angle != nullptr;
    const bool gates = job_.screen.gate > 0 || job_.robust;
    const bool measures = job_.of_members.nis != nullptr || job_.of_members.dof != nullptr;
    const bool inverts_first = inverts && inverts_apart();
    if ((!angles && !gates && !measures && !weighs() && !inverts_first) || launcher_.is_one_launch(job_))
      return;
    need_member_status();
    if (weighs() && weight_ == nullptr) weight_ = scratch<double>(member_count());
    if (job_.optimal_weights() || inverts_first) information_ = scratch<Real>(member_count() * entries());
    if (angles || !inverts || !job_.robust || inverts_first) {
      launch(kernels::Admit<Real>{members_, inverts, inverts || gates, information_}, {member_count()},
             entries());
      members_.admitted = true;
      if (inverts_first) members_.information = information_;
    }
    screen_given_weights();

    if (gates && angles) unwrap(AngleWeights::tempered, nullptr);
    if (job_.robust) {
      leave_out_outliers(method);
    } else if (gates) {
      launch(gate(job_.screen.gate, all_groups()), all_groups(), group_effort());
      screen_given_weights();
    }
    if (angles) unwrap(inverts ? AngleWeights::information : AngleWeights::equal, job_.member_weight);
    if (measures)
      launch(kernels::MeasureMembers<Real>{members_, nodes(), job_.of_members.nis, job_.of_members.dof},
             all_groups(), group_effort());
  }

  void screen_given_weights() {
    if (job_.member_weight != nullptr)
      launch(kernels::ScreenWeights{job_.member_weight, members_.status, weight_}, {member_count()}, 1);
  }

  double* nodes() {
    if (nodes_ == nullptr) nodes_ = scratch<double>(2 * kernels::summary_size(job_.dim) * member_count());
    return nodes_;
  }

  kernels::Gate<Real> gate(double limit, Items groups) {
    const std::size_t count = member_count();
    const kernels::GateMemory memory{
        .nodes = nodes(),
        .suspects = scratch<kernels::Suspect>(2 * count),
        .first_alike = launcher_.find_alike(
            job_.groups, groups,
            {members_.rows.mean, dim_ * sizeof(double), members_.rows.mean_stride * sizeof(double)},
            {members_.rows.cov, entries() * sizeof(Real), members_.rows.cov_stride * sizeof(Real)}),
        .first_copy = scratch<Index>(count),
        .next_copy = scratch<Index>(count)};
    return {members_, memory, limit};
  }

  /// Returns the groups for which `holds` does, in `list`. A device is not asked, so there it returns all.
  template <class Predicate>
  Items groups_where(ScratchVector<Index>& list, const Predicate& holds) const {
    if (launcher_.on_gpu()) return all_groups();
    list.clear();
    for (Index group = 0; group < job_.groups.count; ++group) {
      if (holds(group)) list.push_back(group);
    }
    return {static_cast<Index>(list.size()), list.data()};
  }

  /// Returns the groups that are left for `JudgeGroups`, in `list`. That kernel would fetch shuffled members
  /// from random places. So a pass in input order first clears each group whose members are all within the
  /// limit, and have measured every axis.
  Items clear_plain_groups(double limit, ScratchVector<Index>& list) {
    if (launcher_.on_gpu() || job_.groups.order == nullptr) return all_groups();
    for (Index group = 0; group < job_.groups.count; ++group) {
      verdicts_[group] = Verdict::unchanged;
      least_axes_[group] = static_cast<float>(fused_.count[group] * dim_);
    }
    const auto [nis, axes] = distances_;
    const auto every_axis = static_cast<Real>(dim_);
    for (Index member = 0, end = member_count(); member < end; ++member) {
      if (!(nis[member] <= limit && axes[member] == every_axis)) [[unlikely]]
        verdicts_[job_.groups.group_of[member]] = Verdict::suspect;
    }
    return groups_where(list, [&](Index group) { return verdicts_[group] == Verdict::suspect; });
  }

  void leave_out_outliers(const kernels::InformationSum& method) {
    const double limit = job_.screen.gate > 0 ? job_.screen.gate : kernels::chance_limit(job_.dim);
    fold_all_groups(method);
    members_.admitted = true;
    distances_ = {scratch<Real>(member_count()), scratch<Real>(member_count())};
    verdicts_ = scratch<Verdict>(group_count());
    least_axes_ = scratch<float>(group_count());
    launch(kernels::MeasureFromFused<Real>{members_, fused_, method.equal_weights, distances_},
           {member_count()}, entries());
    ScratchVector<Index> list;
    launch(kernels::JudgeGroups<Real>{members_, distances_, limit, verdicts_, least_axes_},
           clear_plain_groups(limit, list), mean_size());
    const Items suspects =
        groups_where(list, [&](Index group) { return verdicts_[group] == Verdict::suspect; });
    if (suspects.count > 0)
      launch(kernels::SearchSuspects<Real>{gate(limit, suspects), distances_, verdicts_}, suspects,
             16 * group_effort());
  }

  /// Follows `leave_out_outliers`, whose estimates still hold for the groups that lost no member.
  void run_robustly(const kernels::InformationSum& method) {
    if (launcher_.on_gpu() || job_.screen.is_angle != nullptr) {
      fold_all_groups(method);
    } else {
      ScratchVector<Index> list;
      groups_where(list, [&](Index group) { return verdicts_[group] != Verdict::unchanged; });
      fold_groups(method, FoldPlan(whole_groups(job_.groups, list), most_if_short()));
    }
    auto* widenings = scratch<kernels::Widening>(group_count());
    launch(kernels::Widen<Real>{members_, distances_, least_axes_, fused_, dim_, method.equal_weights,
                                widenings},
           all_groups(), mean_size());
    finish_members();
    if (job_.loss == Loss::none) return;

    // The plain pull-back is faster, so on the host only the groups that were widened take another.
    if (!launcher_.on_gpu()) {
      if (job_.dim <= kernels::kMaxLaneDim) run_round_trips(method);
      if (some_members_.count > 0) pull_back(method, find_losses());
      groups_where(group_list_, [&](Index group) { return widenings[group].factor > 1; });
      take_listed_groups();
    }
    if (some_members_.count > 0) pull_back(kernels::WidenedSum{method, widenings}, find_losses());
  }

  /// Always from the given means, so that an outlier has no say once it is gated.
  void unwrap(AngleWeights weights, const double* member_weight) {
    const std::uint8_t* is_angle = job_.screen.is_angle;
    auto* directions = scratch<double>(member_count() * 2 * dim_);
    auto* sums = scratch<double>(group_count() * 2 * dim_);
    auto* unwrapped = scratch<double>(member_count() * dim_);
    members_.rows.mean = job_.members.mean;
    launch(kernels::Directions<Real>{members_, dim_, is_angle, weights, member_weight, directions},
           {member_count()}, 2 * dim_);
    launcher_.sum(job_.groups, directions, 2 * dim_, sums);
    launch(kernels::Unwrap{job_.members.mean, job_.groups.group_of, dim_, is_angle, sums, unwrapped},
           {member_count()}, 2 * dim_);
    members_.rows.mean = unwrapped;
  }

  /// `fusing` folds the members, and `pulling` takes the loss back to them.
  template <class Fusing, class Pulling>
  void run_passes(const Fusing& fusing, const Pulling& pulling) {
    if (launcher_.takes_warp_trips(job_)) return run_with_warp_trips(fusing, pulling);
    const bool pulls_back = job_.loss != Loss::none;
    const bool round_trips = pulls_back && !launcher_.on_gpu() && job_.dim <= kernels::kMaxLaneDim;
    ScratchVector<Run> left = round_trips ? run_round_trips(pulling) : ScratchVector<Run>();
    if (job_.fused.mean != nullptr || !round_trips) {
      fuse_all(fusing);
    } else if (!left.empty()) {
      fuse(fusing, FoldPlan(std::move(left), most_if_short()));
    }
    if (pulls_back && some_members_.count > 0) pull_back(pulling, find_losses());
  }

  /// A GPU is not asked whether there are long groups. Unless the job rules them out, their steps are
  /// launched, and pass over the others.
  template <class Fusing, class Pulling>
  void run_with_warp_trips(const Fusing& fusing, const Pulling& pulling) {
    const std::uint8_t* is_angle = job_.screen.is_angle;
    kernels::WarpTrip<Real> trip{.inverts = Fusing::kInvertsMembers,
                                 .members = members_,
                                 .is_angle = is_angle,
                                 .unwraps = is_angle != nullptr && !members_.admitted,
                                 .loss = job_.loss,
                                 .given = given_losses_of(job_),
                                 .cost = cost_job_of(job_),
                                 .out = job_.out};
    if constexpr (Fusing::kInvertsMembers) {
      trip.information = fusing;
    } else {
      trip.moments = fusing;
    }
    launch(trip, {member_count()}, entries());

    const Groups& groups = job_.groups;
    if (job_.fused.mean != nullptr) fuse(fusing, FoldPlan(groups, 0));
    if (groups.most_members() <= kernels::kLongestWarpTrip) return;
    if (job_.fused.mean == nullptr) fold_groups(fusing, FoldPlan(groups, kernels::kLongestWarpTrip + 1));
    some_groups_.offsets = some_members_.offsets = groups.offsets;
    some_members_.group_of = groups.group_of;
    pull_back(pulling, find_losses());
  }

  /// Leaves the groups that no round trip takes for the separate steps, and returns them.
  template <class Method>
  ScratchVector<Run> run_round_trips(const Method& method) {
    ScratchVector<Run> left = RoundTrips<Real>(launcher_, job_, members_).run(method);
    for (const Run& group : left) group_list_.push_back(group.output);
    take_listed_groups();
    return left;
  }

  /// Leaves the groups in `group_list_` for the separate steps of the pull-back.
  void take_listed_groups() {
    some_groups_ = {static_cast<Index>(group_list_.size()), group_list_.data()};
    some_members_ = members_of(members_.groups, group_list_, member_list_);
  }

  kernels::InformationSum fuse_by_weights() {
    const kernels::InformationSum method{.weight = weight_};
    fuse_all(method);
    if (fused_.agreement == nullptr) return method;
    auto* summands = scratch<Real>(member_count());
    launch(kernels::AgreementSummands<Real>{members_, fused_, summands}, {member_count()}, entries());
    launcher_.sum(job_.groups, summands, 1, fused_.agreement, true);
    return method;
  }

  void run_with_given_weights() {
    auto* totals = scratch<double>(group_count());
    launcher_.sum(job_.groups, weight_, 1, totals);
    launch(kernels::NormaliseWeights{job_.groups.group_of, totals, weight_}, {member_count()}, 1);
    const kernels::InformationSum method = fuse_by_weights();
    if (job_.loss == Loss::none) return;

    const kernels::GroupLosses<Real> losses = find_losses();
    pull_back(method, losses);
    if (job_.out.grad_weight != nullptr)
      launch(kernels::PullBackGivenWeights<Real>{members_, fused_, losses, totals, job_.out},
             {member_count()}, entries());
  }

  void run_with_optimal_weights() {
    auto* slack = scratch<double>(member_count());
    const kernels::WeighedGroups<Real> weighed{members_, information_, job_.fusion.weights};
    run_on_whole_groups(launcher_, job_,
                        kernels::Weigh<Real>{weighed, job_.fusion.smoothing, weight_, slack});
    const kernels::InformationSum method = fuse_by_weights();
    if (job_.loss == Loss::none) return;

    const kernels::GroupLosses<Real> losses = find_losses();
    auto* response = scratch<double>(member_count());
    auto* group_term = scratch<Real>(group_count() * entries());
    run_on_whole_groups(launcher_, job_,
                        kernels::PullBackWeights<Real>{weighed, job_.fusion.smoothing > 0, weight_, slack,
                                                       fused_, losses, response, group_term});
    pull_back(kernels::OptimalWeights{method, job_.fusion.weights, response, group_term}, losses);
  }

  template <class Method>
  void fuse(const Method& method, const FoldPlan& plan) {
    fold_groups(method, plan);
    finish_members();
  }

  template <class Method>
  void fuse_all(const Method& method) {
    fold_all_groups(method);
    finish_members();
  }

  template <class Method>
  void fold_all_groups(const Method& method) {
    if (!launcher_.scatters(job_))
      return fold_groups(method, FoldPlan::of(job_.groups, launcher_.on_gpu(), most_if_short()));
    need_results();
    if (!members_.admitted) std::fill_n(members_.status, member_count(), Status::ok);
    const kernels::Fold<Method, Real> fold{method, members_, {}, nullptr, job_.screen.is_angle, fused_};
    members_.groups = run_scattered<Real>(launcher_, fold, job_.dim);
    if (members_.groups.offsets != nullptr)
      fold_groups(method, FoldPlan(long_groups(members_.groups, most_if_short()), most_if_short()));
  }

  void need_results() {
    need_member_status();
    if (fused_.agreement == nullptr && job_.robust) fused_.agreement = scratch<double>(group_count());
    if (fused_.mean == nullptr) fused_.mean = scratch<double>(group_count() * dim_);
    if (fused_.cov == nullptr) fused_.cov = scratch<Real>(group_count() * entries());
    if (fused_.count == nullptr) fused_.count = scratch<Index>(group_count());
    if (fused_.status == nullptr) fused_.status = scratch<Status>(group_count());
    const bool has_residuals =
        job_.loss != Loss::none || job_.robust || (weighs() && fused_.agreement != nullptr);
    if (fused_.remainder == nullptr && has_residuals)
      fused_.remainder = scratch<double>(group_count() * dim_);
  }

  template <class Method>
  void fold_groups(const Method& method, const FoldPlan& plan) {
    need_results();
    kernels::Fold<Method, Real> fold{method, members_, {}, nullptr, job_.screen.is_angle, fused_};
    if (Method::kInvertsMembers && inverts_apart())
      fold.group_sums = scratch<double>(group_count() * kernels::summary_size(job_.dim));
    run_fold(launcher_, job_, fold, plan);
    if constexpr (Method::kInvertsMembers) {
      if (inverts_apart()) launch(kernels::FinishSums<Real>{fold}, all_groups(), entries());
    }
  }

  void finish_members() {
    if (job_.of_members.weight != nullptr ||
        (job_.of_members.status != nullptr && some_group_may_have_failed())) {
      launch(kernels::FinishMembers{job_.groups.group_of, fused_.status, fused_.count, members_.status,
                                    job_.of_members.weight, !weighs()},
             {member_count()}, 1);
    }
  }

  /// A device is not asked, since that would wait for it.
  [[nodiscard]] bool some_group_may_have_failed() const {
    return launcher_.on_gpu() ||
           std::count(fused_.status, fused_.status + group_count(), Status::ok) < job_.groups.count;
  }

  kernels::GroupLosses<Real> find_losses() {
    using Op = kernels::Evaluate<>;
    using kernels::kPort;
    if (job_.loss != Loss::cost) return given_losses_of(job_);
    MapJob cost = *job_.cost;
    cost.remainder = fused_.remainder;
    cost.values[kPort<Op, "mean">] = {fused_.mean, dim_};
    cost.values[kPort<Op, "cov">] = {fused_.cov, entries()};
    const auto& value = cost.values[kPort<Op, "cost">] = {scratch<Real>(group_count()), 1};
    const auto& status = cost.values[kPort<Op, "status">] = {scratch<Status>(group_count()), 1};
    const auto& grad_mean = cost.gradients[kPort<Op, "mean">] = {scratch<Real>(group_count() * dim_), dim_};
    const auto& grad_cov =
        cost.gradients[kPort<Op, "cov">] = {scratch<Real>(group_count() * entries()), entries()};
    launcher_.map(mapped<Op, Real>(), cost, some_groups_);
    return {value.template as<Real>(), grad_mean, grad_cov, status.template as<Status>()};
  }

  template <class Method>
  void pull_back(const Method& method, const kernels::GroupLosses<Real>& losses) {
    launch(kernels::PullBack<Method, Real>{method, members_, fused_, losses, job_.out}, some_members_,
           entries());
    if (!std::is_same_v<Method, kernels::Disagreement> || job_.out.value == nullptr) return;
    auto* totals = scratch<double>(group_count());
    launcher_.sum(job_.groups, job_.out.value, 1, totals);
    launch(kernels::ShareTotals<Real>{job_.groups.group_of, totals, job_.out, job_.dim}, some_members_, 1);
  }

  const Launcher& launcher_;
  const FoldJob<Real>& job_;
  std::size_t dim_;
  kernels::Members<Real> members_;
  kernels::FusedRows<Real> fused_;
  double* weight_;
  Real* information_ = nullptr;
  double* nodes_ = nullptr;  // For `LeaveOneOut`
  kernels::MemberDistances<Real> distances_{};
  float* least_axes_ = nullptr;
  Verdict* verdicts_ = nullptr;

  // What is left for the separate steps of the pull-back.
  Items some_members_;
  Items some_groups_;
  ScratchVector<Index> member_list_;
  ScratchVector<Index> group_list_;
};

}  // namespace

template <class Real>
void Launcher::fold(const FoldJob<Real>& job) const {
  if (backend.is_reference()) {
    reference::fold(job);
  } else {
    kernels::Rules::visit(static_cast<std::size_t>(job.fusion.rule), [&]<class Chosen>(Chosen) {
      FoldExecutor<Real>(*this, job).template run<Chosen>();
    });
  }
  if (job.dof == nullptr) return;
  const std::size_t dim = job.dim;
  run<Real>(
      kernels::CountDegreesOfFreedom<Real>{job.groups, job.members.cov, job.of_members.status, dim, job.dof},
      {job.groups.count}, dim * (job.groups.member_count / job.groups.count + 1));
}

template void Launcher::fold(const FoldJob<double>&) const;
template void Launcher::fold(const FoldJob<float>&) const;

}  // namespace fusegrad::engine
