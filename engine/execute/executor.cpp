#include "engine/execute/executor.hpp"

#include <algorithm>
#include <new>
#include <ranges>

#include "engine/execute/rotations.hpp"
#include "engine/execute/settings.hpp"
#include "kernels/cuda/tuning.hpp"

namespace fusegrad::engine {
namespace {

using kernels::kPort;
using CostOperation = kernels::Evaluate<>;

/// One call on one chunk. Its arrays go to the back end once, and what each kernel makes stays there for the
/// next.
template <class Real>
class Executor {
 public:
  Executor(const Launcher& launcher, const Call& call, const Chunk& chunk)
      : launcher_(launcher),
        workspace_(launcher.workspace),
        call_(call),
        settings_(call.operation()),
        chunk_(chunk),
        members_{chunk.members.count},
        dim_(call.sizes.d()),
        job_(place_operands(call, chunk, launcher.workspace)) {}

  void run() {
    if (call_.declaration->takes_sensors) apply_sensor_settings();
    if (settings_.cost) {
      prepare_cost();
      settings_.fusion ? cost_through(*settings_.cost, *settings_.fusion) : cost_of_each(*settings_.cost);
    } else if (settings_.fusion) {
      fuse(*settings_.fusion);
    } else if (has_rotation(call_)) {
      job_.frame = frame_of(call_, workspace_);
      rotations().move(job_, members_.count, chunk_.groups.count, [this](MapJob job) { map_or_scan(job); });
    } else {
      if (call_.declaration->converts) prepare_conversion();
      map_or_scan(job_);
    }
  }

 private:
  [[nodiscard]] Rotations<Real> rotations() const { return {launcher_, call_}; }

  void map_or_scan(MapJob& job) {
    if (call_.declaration->tracks()) {
      using Op = kernels::Track;
      if (has<"drift", Op>())
        job.values[kPort<Op, "drift_group">] = {const_cast<Index*>(drift_groups<Op>()), 1};
      return run_tracks(launcher_, call_, job, launcher_.with_offsets(chunk_.groups));
    }
    if (call_.declaration->takes_motion) job.motion = motion_of(call_, workspace_);
    job.models = call_.step->models.placed(workspace_);
    launcher_.map({static_cast<std::size_t>(call_.declaration - declarations().data()), call_.precision}, job,
                  members_);
  }

  template <kernels::PortName Name, class Op = CostOperation>
  Operand& value() {
    return job_.values[kPort<Op, Name>];
  }

  template <kernels::PortName Name, class Op = CostOperation>
  Operand& gradient() {
    return job_.gradients[kPort<Op, Name>];
  }

  template <kernels::PortName Name, class Op>
  [[nodiscard]] bool has() const {
    return call_.values[kPort<Op, Name>].given;
  }

  template <class T>
  Operand scratch(std::size_t rows, std::size_t row_size) {
    return {workspace_.scratch<T>(rows * row_size), row_size};
  }

  void apply_sensor_settings() {
    const Sensors& sensors = settings_.sensors;
    job_.screen = screen_of(call_, workspace_);
    if (sensors.axes.empty() && sensors.min_variance == 0) return;
    const Operand mean = scratch<double>(members_.count, dim_);
    const Operand cov = scratch<Real>(members_.count, dim_ * dim_);
    launcher_.run<Real>(kernels::ChooseAxes<Real>{.from_mean = job_.values[0],
                                                  .from_cov = job_.values[1],
                                                  .from_dim = static_cast<std::size_t>(call_.given_dim),
                                                  .axes = workspace_.constant(sensors.axes),
                                                  .dim = dim_,
                                                  .min_variance = static_cast<Real>(sensors.min_variance),
                                                  .mean = mean.as<double>(),
                                                  .cov = cov.as<Real>()},
                        members_, dim_ * dim_);
    job_.values[0] = mean;
    job_.values[1] = cov;
  }

  template <class Op>
  [[nodiscard]] const void* senders() const {
    return workspace_.input(call_.values[kPort<Op, "sender">].data, sizeof(Index), chunk_.members);
  }

  /// Null if all the members of a group share one drift.
  template <class Op>
  [[nodiscard]] const Index* drift_groups() const {
    const Argument& numbers =
        call_.values[has<"drift_group", Op>() ? kPort<Op, "drift_group"> : kPort<Op, "sender">];
    return numbers.given
               ? static_cast<const Index*>(workspace_.input(numbers.data, sizeof(Index), chunk_.members))
               : nullptr;
  }

  void prepare_conversion() {
    using Op = kernels::ToCommon;
    job_.frame = frame_of(call_, workspace_);
    const kernels::FrameAxes axes = frame_axes(call_.step->space);
    job_.has_sightings = axes.sighting.exists();
    job_.has_turns = axes.chart == kernels::Chart::vector ||
                     std::ranges::any_of(std::span(axes.vectors).subspan(kernels::FrameAxes::kSpin),
                                         &kernels::Triple::exists);
    job_.passes_arms =
        call_.values[kPort<Op, "new_arm">].given || call_.gradients[kPort<Op, "new_arm">].given;
    if (settings_.correct.models.size() > 1) value<"sender", Op>() = {const_cast<void*>(senders<Op>()), 1};
  }

  /// Fills in the cost's default T, and both gradients of a clipped cost, since the limit is on the two
  /// together.
  void prepare_cost() {
    target_cov_given_ = fill_in_target_cov(call_, job_, workspace_);
    Operand& mean = gradient<"mean">();
    Operand& cov = gradient<"cov">();
    if (wrappers_.limit == CostDefinition::kNoLimit || (mean.data == nullptr) == (cov.data == nullptr))
      return;
    (mean.data == nullptr ? mean : cov) =
        scratch<Real>(members_.count, mean.data == nullptr ? dim_ : dim_ * dim_);
  }

  void set_formula(MapJob& job, const Cost& cost, const Wanted& wanted) {
    // Made in place, since copying what has just been written field by field stalls a small call.
    new (&job.formula) kernels::Formula(formula_of(cost, call_.sizes.d(), wanted, workspace_));
    job.formula.target_cov_given = target_cov_given_;
    job.formula.scale = wrappers_.scale;
  }

  static Wanted wanted_at_target(const MapJob& job) {
    return {.side = Side::target,
            .mean = job.gradients[kPort<CostOperation, "target_mean">].data != nullptr,
            .cov = job.gradients[kPort<CostOperation, "target_cov">].data != nullptr,
            .parameters = job.gradients[kPort<CostOperation, "params">].data != nullptr};
  }

  bool pulls_back_to_target() {
    const Wanted wanted = wanted_at_target(job_);
    return wanted.mean || wanted.cov || wanted.parameters;
  }

  void pull_back_to_target(const Cost& cost, MapJob job, Items items) {
    set_formula(job, cost, wanted_at_target(job));
    constexpr int kCost = kPort<CostOperation, "cost">;
    if (job.gradients[kCost].data == nullptr)
      job.gradients[kCost] = stand_in(call_, call_.ports()[kCost], kVarType<Real>, 1, workspace_);
    launcher_.map(mapped<kernels::PullBackToTarget<>, Real>(), job, items);
  }

  kernels::GradientRows<Real> cost_results() {
    return {value<"cost">().template as<Real>(), gradient<"mean">().template as<Real>(),
            gradient<"cov">().template as<Real>(), value<"status">().template as<Status>(),
            gradient<"member_weight", kernels::Through>().template as<Real>()};
  }

  /// Wrappers act on what each estimate's sender gets.
  void rescale(const kernels::GradientRows<Real>& results, const Operand& grad_cost) {
    if (wrappers_ == CostDefinition::Wrapper() && grad_cost.data == nullptr) return;
    const kernels::Rescale<Real> kernel{results, dim_, wrappers_.scale, wrappers_.limit, grad_cost};
    if (launcher_.on_gpu() && call_.sizes.d() > kernels::tuning::kMostRescaledAlone) {
      launcher_.run<Real>(kernels::RescaleTogether<Real>{kernel}, members_, dim_ * dim_, call_.sizes.d());
    } else {
      launcher_.run<Real>(kernel, members_, dim_ * dim_);
    }
  }

  void evaluate(const Cost& cost, MapJob& job, Items items) {
    set_formula(job, cost,
                {.mean = job.gradients[0].data != nullptr, .cov = job.gradients[1].data != nullptr});
    launcher_.map(mapped<CostOperation, Real>(), job, items);
  }

  /// Gives every gradient that is wanted, but leaves those at the estimates unscaled.
  void evaluate_rotations(const Cost& cost, const MapJob& given, Index count) {
    const auto run = [&](MapJob job) {
      evaluate(cost, job, {count});
      if (pulls_back_to_target()) pull_back_to_target(cost, job, {count});
    };
    compares_rotations(call_) ? rotations().compare(given, count, wrappers_.scale, run) : run(given);
  }

  void cost_of_each(const Cost& cost) {
    if (compares_rotations(call_)) {
      evaluate_rotations(cost, job_, members_.count);
      return rescale(cost_results(), gradient<"cost">());
    }
    evaluate(cost, job_, members_);
    rescale(cost_results(), gradient<"cost">());
    if (pulls_back_to_target()) pull_back_to_target(cost, job_, members_);
  }

  template <class Op>
  FoldJob<Real> fold_job(const Fusion& fusion) {
    return {.fusion = fusion,
            .dim = call_.sizes.d(),
            .members = kernels::estimate_rows<Real>(job_.values[0], job_.values[1]),
            .groups = chunk_.groups,
            .screen = job_.screen,
            .member_weight = value<"member_weight", Op>().template as<double>(),
            .robust = fusion.info().is_robust};
  }

  template <class Op>
  void run_fold(FoldJob<Real>& fold) {
    const Operand of_drifts[]{gradient<"time", Op>(), gradient<"drift", Op>(), gradient<"drift_time", Op>()};
    const auto is_wanted = [](const Operand& own) { return own.data != nullptr; };
    // These gradients stay 0 for a member whose drift plays no part.
    for (const Operand& own : of_drifts | std::views::filter(is_wanted))
      launcher_.run<Real>(kernels::RoundSums<Real>{nullptr, 1, own.as<Real>(), 0}, members_, 1);
    if (has_rotation(call_)) {
      rotations().fold(
          fold, [this](FoldJob<Real> plain) { run_plain_fold<Op>(plain); },
          [this](const MapJob& job) { evaluate_rotations(*settings_.cost, job, chunk_.groups.count); });
    } else {
      run_plain_fold<Op>(fold);
    }
    if (std::ranges::any_of(of_drifts, is_wanted))
      launcher_.run<Real>(
          kernels::FinishMessages<Real>{
              fold.out.status, nullptr, {}, nullptr, {of_drifts[0], of_drifts[1], of_drifts[2]}},
          members_, 1);
  }

  template <class Op>
  void run_plain_fold(FoldJob<Real>& fold) {
    const bool is_robust = !settings_.within && fold.robust;
    const bool drifts =
        has<"drift", Op>() && (is_robust || settings_.within.value_or(fold.fusion.rule) == Rule::information);
    const bool has_subgroups = drifts || (has<"sender", Op>() && settings_.pools_senders());
    if (fold.groups.offsets == nullptr && (has_subgroups || launcher_.needs_offsets(fold)))
      fold.groups = launcher_.with_offsets(fold.groups);
    if (!has_subgroups) return launcher_.fold(fold);
    fold.total_cost = nullptr;
    const Index* subgroup_of = drifts ? drift_groups<Op>() : static_cast<const Index*>(senders<Op>());
    Subgrouping<Real> subgrouping{
        .within = settings_.within.value_or(is_robust ? Rule::intersection : Rule::information),
        .sender = subgroup_of != nullptr ? subgroup_of : fold.groups.group_of,
        .of_all = !is_robust,
        .is_implied = !settings_.within};
    if (drifts) allow_for_drift<Op>(subgrouping);
    launcher_.fold_within(fold, subgrouping);
  }

  template <class Op>
  void allow_for_drift(Subgrouping<Real>& subgrouping) {
    ScanJob& scan =
        subgrouping.scan.emplace(still_tracks(call_, job_.screen, !subgrouping.of_all, workspace_));
    kernels::TrackArrays& given = scan.values;
    // With no times, all of a drift persists.
    given.time = has<"time", Op>() ? value<"time", Op>() : Operand{const_cast<double*>(scan.zeros), 0};
    given.drift = value<"drift", Op>();
    given.drift_time = value<"drift_time", Op>();
    subgrouping.out = {gradient<"time", Op>().template as<Real>(),
                       gradient<"drift", Op>().template as<Real>(),
                       gradient<"drift_time", Op>().template as<Real>(), wrappers_.scale,
                       settings_.cost ? gradient<"cost">() : Operand()};
  }

  /// The gate has done its work in the groups by the time that the cost is taken.
  void cost_through(const Cost& cost, const Fusion& fusion) {
    const Index groups = chunk_.groups.count;
    FoldJob<Real> fold = fold_job<kernels::Through>(fusion);
    fold.loss = cost.info().of_group ? kernels::Loss::disagreement : kernels::Loss::cost;
    fold.out = cost_results();
    MapJob& at_groups = job_;  // The fold has taken what it needs of the members.
    at_groups.screen.gate = 0;
    set_formula(at_groups, cost, {});
    for (Operand* of_members : {&value<"cost">(), &gradient<"mean">(), &gradient<"cov">()}) *of_members = {};
    fold.cost = &at_groups;
    const bool pulls_back_later = pulls_back_to_target() && !has_rotation(call_);
    if (pulls_back_later) {
      fold.fused = {workspace_.scratch<double>(groups * dim_), workspace_.scratch<Real>(groups * dim_ * dim_),
                    nullptr, workspace_.scratch<Status>(groups), workspace_.scratch<double>(groups * dim_)};
    }
    if (wrappers_.scale == 1 && !fold.robust && !has_rotation(call_)) fold.total_cost = call_.total_cost;
    run_fold<kernels::Through>(fold);
    Operand grad_cost = gradient<"cost">();
    grad_cost.index = chunk_.groups.group_of;
    rescale(fold.out, grad_cost);
    if (!pulls_back_later) return;

    at_groups.values[0] = {fold.fused.mean, dim_};
    at_groups.values[1] = {fold.fused.cov, dim_ * dim_};
    at_groups.values[kPort<CostOperation, "status">] = {fold.fused.status, 1};
    at_groups.remainder = fold.fused.remainder;
    pull_back_to_target(cost, at_groups, {groups});
    launcher_.run<Real>(
        kernels::InheritFaults<Real>{chunk_.groups.group_of, fold.fused.status, fold.out, dim_}, members_, 1);
  }

  void fuse(const Fusion& fusion) {
    using Op = kernels::Fuse;
    FoldJob<Real> fold = fold_job<Op>(fusion);
    fold.fused = {value<"fused_mean", Op>().template as<double>(),
                  value<"fused_cov", Op>().template as<Real>(),
                  value<"count", Op>().template as<Index>(),
                  value<"fused_status", Op>().template as<Status>(),
                  nullptr,
                  value<"agreement", Op>().template as<double>()};
    fold.of_members = {nullptr, value<"weight", Op>().template as<double>(),
                       value<"member_nis", Op>().template as<Real>(),
                       value<"member_freedom", Op>().template as<Index>()};
    fold.dof = value<"freedom", Op>().template as<Index>();
    const bool shows_groups =
        !job_.pulls_back || fold.of_members.weight != nullptr || call_.has_rows_for_groups(true);
    if (shows_groups && fold.fused.mean == nullptr)
      fold.fused.mean = workspace_.scratch<double>(chunk_.groups.count * dim_);

    auto* member_status = value<"member_status", Op>().template as<Status>();
    if (job_.pulls_back) {
      fold.loss = kernels::Loss::given;
      fold.grad_fused_mean = gradient<"fused_mean", Op>();
      fold.grad_fused_cov = gradient<"fused_cov", Op>();
      fold.out = {nullptr, gradient<"mean", Op>().template as<Real>(),
                  gradient<"cov", Op>().template as<Real>(), member_status,
                  gradient<"member_weight", Op>().template as<Real>()};
      if (fold.dof != nullptr) fold.of_members.status = workspace_.scratch<Status>(members_.count);
    } else {
      fold.of_members.status = member_status;
    }
    run_fold<Op>(fold);
  }

  const Launcher& launcher_;
  Workspace& workspace_;
  const Call& call_;
  const Operation& settings_;
  const Chunk& chunk_;
  Items members_;
  std::size_t dim_;
  MapJob job_;
  const CostDefinition::Wrapper wrappers_ =
      settings_.cost ? CostDefinition::of(*settings_.cost).combined() : CostDefinition::Wrapper();
  bool target_cov_given_ = false;
};

}  // namespace

void run_chunk(const Launcher& launcher, const Call& call, const Chunk& chunk) {
  kernels::in_precision(call.precision,
                        [&]<class Real>(Real) { Executor<Real>(launcher, call, chunk).run(); });
}

}  // namespace fusegrad::engine
