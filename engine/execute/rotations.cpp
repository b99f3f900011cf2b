#include "engine/execute/rotations.hpp"

#include <optional>

namespace fusegrad::engine {
namespace {

using kernels::Chart;
using kernels::kPort;
using kernels::Loss;
using kernels::Oriented;
using CostPorts = kernels::Evaluate<>;

template <class T>
Operand rows_for(const Launcher& launcher, Index count, std::size_t width) {
  return {launcher.workspace.scratch<T>(count * width), width};
}

/// A mean and a covariance, or the gradients at them.
struct Arrays {
  Operand mean;
  Operand cov;

  [[nodiscard]] bool any() const { return mean.data != nullptr || cov.data != nullptr; }
};

/// One change of chart, and its pull-back.
template <class Real>
class Recasting {
 public:
  Recasting(const Launcher& launcher, Index count, const kernels::Recast<Real>& kernel)
      : launcher_(launcher), count_(count), dim_(kernel.given.dim), kernel_(kernel) {}

  /// Arrays for estimates like these, or with `Real` for their gradients.
  template <class Mean = double>
  [[nodiscard]] Arrays scratch(bool with_cov = true) const {
    return {rows_for<Mean>(launcher_, count_, dim_),
            with_cov ? rows_for<Real>(launcher_, count_, dim_ * dim_) : Operand()};
  }

  void run(const Arrays& to) {
    kernel_.mean = to.mean.as<double>();
    kernel_.cov = to.cov.as<Real>();
    launcher_.run<Real>(kernel_, {count_}, 64 * dim_);
  }

  /// For an operation's inputs. Returns their copies.
  Arrays enter() {
    kernel_.status = launcher_.workspace.scratch<Status>(count_);
    const Arrays copies = scratch(kernel_.given.cov.data != nullptr);
    run(copies);
    return copies;
  }

  /// Gives the faults that `enter` found to the operation's own statuses.
  void mark_faults(Status* status) const {
    if (status != nullptr)
      launcher_.run<Real>(kernels::MergeFaults<Real>{{kernel_.status, 1}, true, status, nullptr}, {count_},
                          1);
  }

  /// Returns the gradients at each row's centre.
  // NOLINTNEXTLINE(modernize-use-nodiscard): not every chart has one.
  const double* pull_back(const Arrays& from, const Arrays& to) const {
    auto* at_centres = kernel_.centre.data != nullptr
                           ? rows_for<double>(launcher_, count_, 3).template as<double>()
                           : nullptr;
    launcher_.run<Real>(kernels::PullBackRecast<Real>{kernel_, from.mean, from.cov, to.mean.as<Real>(),
                                                      to.cov.as<Real>(), at_centres},
                        {count_}, 256 * dim_);
    return at_centres;
  }

 private:
  const Launcher& launcher_;
  Index count_;
  std::size_t dim_;
  kernels::Recast<Real> kernel_;
};

/// Two ports that follow each other.
Arrays arrays_at(const Operand* ports, int first) { return {ports[first], ports[first + 1]}; }

void set_arrays(Operand* ports, int first, const Arrays& arrays) {
  ports[first] = arrays.mean;
  ports[first + 1] = arrays.cov;
}

}  // namespace

bool has_rotation(const Call& call) {
  if (!call.step->space.orientation() || call.declaration->converts || has_models(call.operation().motion))
    return false;
  using kernels::Track;
  return !call.declaration->tracks() ||
         (!call.values[kPort<Track, "transition">].given && !call.values[kPort<Track, "matrix">].given);
}

bool compares_rotations(const Call& call) {
  const auto& orientation = call.step->space.orientation();
  return orientation && (orientation->is_vector() || call.operation().compares_rotations);
}

template <class Real>
Rotations<Real>::Rotations(const Launcher& launcher, const Call& call)
    : launcher_(launcher),
      call_(call),
      at_(frame_axes(call.step->space).angles),
      chart_(frame_axes(call.step->space).chart) {}

template <class Real>
void Rotations<Real>::move(const MapJob& job, Index count, Index tracks, const RunMap& run) const {
  const auto port = [&](std::string_view name) { return kernels::position_of(call_.ports(), name); };
  const bool is_track = call_.declaration->tracks();
  const int k = is_track ? job.sizes.k() : job.sizes.d();
  const kernels::Triple in_state =
      is_track ? frame_axes(StateSpace(call_.step->named_layout->names)).angles : at_;
  MapJob inner = job;
  const auto enter = [&](int first, Index rows, int dim, const kernels::Triple& at) {
    Recasting<Real> recasting(launcher_, rows,
                              {{job.values[first], job.values[first + 1], dim, at}, {chart_, Chart::vector}});
    set_arrays(inner.values, first, recasting.enter());
    if (arrays_at(job.gradients, first).any())
      set_arrays(inner.gradients, first, recasting.template scratch<Real>());
    return recasting;
  };
  const Recasting<Real> messages = enter(0, count, job.sizes.d(), at_);
  const int prior = port("prior_mean");
  std::optional<Recasting<Real>> priors;
  if (is_track && job.values[prior + 1].data != nullptr) priors.emplace(enter(prior, tracks, k, in_state));

  // The states must be known before a loss at their angles can be pulled back.
  const int state = port("new_mean");
  const bool has_loss = job.pulls_back && (call_.gradients[state].given || call_.gradients[state + 1].given);
  const bool leaves = chart_ == Chart::angles && (has_loss || arrays_at(job.values, state).any());
  if (leaves) {
    const Arrays states{rows_for<double>(launcher_, count, k), rows_for<Real>(launcher_, count, k * k)};
    set_arrays(inner.values, state, states);
    inner.pulls_back = job.pulls_back && !has_loss;
    MapJob forward = inner;
    if (has_loss) std::ranges::fill(forward.gradients, Operand());
    run(forward);
    Recasting<Real> results(launcher_, count,
                            {{states.mean, states.cov, k, in_state}, {Chart::vector, chart_}});
    results.run(arrays_at(job.values, state));
    if (has_loss) {
      set_arrays(inner.gradients, state, results.template scratch<Real>());
      results.pull_back(arrays_at(job.gradients, state), arrays_at(inner.gradients, state));
      inner.pulls_back = true;
    }
  }
  if (!leaves || has_loss) run(inner);

  messages.mark_faults(job.values[port("status")].template as<Status>());
  if (arrays_at(job.gradients, 0).any())
    messages.pull_back(arrays_at(inner.gradients, 0), arrays_at(job.gradients, 0));
  if (priors && arrays_at(job.gradients, prior).any())
    priors->pull_back(arrays_at(inner.gradients, prior), arrays_at(job.gradients, prior));
}

template <class Real>
void Rotations<Real>::compare(const MapJob& job, Index count, double scale, const RunMap& run) const {
  constexpr int kTarget = kPort<CostPorts, "target_mean">;
  const int dim = job.sizes.d();
  const Operand& centre = job.values[kTarget];
  const bool has_cov = call_.values[kTarget + 1].given;
  const kernels::ChangeOfChart change{chart_, Chart::local, chart_};
  Recasting<Real> estimates(launcher_, count,
                            {{job.values[0], job.values[1], dim, at_}, change, centre, at_});
  Recasting<Real> targets(
      launcher_, count,
      {{centre, has_cov ? job.values[kTarget + 1] : Operand(), dim, at_}, change, centre, at_});
  MapJob inner = job;
  inner.remainder = nullptr;
  set_arrays(inner.values, 0, estimates.enter());
  const Arrays target = targets.enter();
  inner.values[kTarget] = target.mean;
  if (has_cov) inner.values[kTarget + 1] = target.cov;

  const Arrays at_estimates = arrays_at(job.gradients, 0);
  const Arrays at_targets = arrays_at(job.gradients, kTarget);
  const bool moves_centre = at_targets.mean.data != nullptr;
  if (at_estimates.any() || moves_centre) set_arrays(inner.gradients, 0, estimates.template scratch<Real>());
  if (at_targets.any()) {
    const bool with_cov = at_targets.cov.data != nullptr || (has_cov && chart_ == Chart::angles);
    set_arrays(inner.gradients, kTarget, targets.template scratch<Real>(with_cov));
  }
  run(inner);

  Arrays local = arrays_at(inner.gradients, kTarget);
  if (at_targets.cov.data != nullptr) targets.pull_back(local, {{}, at_targets.cov});
  if (!at_estimates.any() && !moves_centre) return;
  const double* of_estimates = estimates.pull_back(arrays_at(inner.gradients, 0), at_estimates);
  if (!moves_centre) return;
  if (chart_ == Chart::vector) local.cov = {};  // That covariance is the same in the chart.
  const double* of_targets = targets.pull_back(local, {at_targets.mean, {}});
  launcher_.run<Real>(
      kernels::PullBackToTargets<Real>{of_estimates, of_targets, scale,
                                       job.gradients[kPort<CostPorts, "cost">], static_cast<std::size_t>(dim),
                                       at_, at_targets.mean.as<Real>()},
      {count}, 1);
}

/// The steps of one fusion. A first pass shows which members count, so that no other has a say in the centre.
template <class Real>
class Rotations<Real>::Folding {
 public:
  Folding(const Rotations& rotations, const FoldJob<Real>& job, const RunFold& run)
      : launcher_(rotations.launcher_),
        job_(job),
        run_(run),
        dim_(job.dim),
        count_(job.groups.member_count),
        centres_{launcher_.with_offsets(job.groups),
                 {{const_cast<double*>(job.members.mean), job.members.mean_stride},
                  {const_cast<Real*>(job.members.cov), job.members.cov_stride},
                  job.dim,
                  rotations.at_},
                 rotations.chart_,
                 job.fusion.info().inverts_members,
                 nullptr,
                 rows_for<double>(launcher_, job.groups.count, 3).template as<double>()},
        members_(
            launcher_, count_,
            {centres_.members, {centres_.chart, Chart::local}, {centres_.centres, 3, job.groups.group_of}}) {
    enter();
    FoldJob<Real> first = plain_job();
    first.fused.mean = rows_for<double>(launcher_, job.groups.count, dim_).template as<double>();
    centres_.status = first.of_members.status = launcher_.workspace.scratch<Status>(count_);
    run_(first);
    enter();
  }

  /// Gives the job's results. Returns the fused estimates, which have scratch where the job does not want
  /// them.
  Arrays fuse() {
    const Index groups = job_.groups.count;
    const Arrays local{rows_for<double>(launcher_, groups, dim_),
                       rows_for<Real>(launcher_, groups, dim_ * dim_)};
    FoldJob<Real> job = plain_job();
    job.fused = job_.fused;
    job.fused.mean = local.mean.as<double>();
    job.fused.cov = local.cov.as<Real>();
    job.of_members = job_.of_members;
    job.dof = job_.dof;
    if (job.of_members.status == nullptr) job.of_members.status = launcher_.workspace.scratch<Status>(count_);
    run_(job);
    members_.mark_faults(status_ = job.of_members.status);

    const kernels::Oriented<Real> given{local.mean, local.cov, job_.dim, centres_.members.at};
    fused_.emplace(launcher_, groups,
                   kernels::Recast<Real>{given, {Chart::local, centres_.chart}, {centres_.centres, 3}});
    Arrays results = fused_->scratch();
    if (job_.fused.mean != nullptr) results.mean.data = job_.fused.mean;
    if (job_.fused.cov != nullptr) results.cov.data = job_.fused.cov;
    fused_->run(results);
    return results;
  }

  /// From a loss's gradients at those estimates or, before `fuse`, from the members' disagreement.
  void pull_back(const Arrays& loss) {
    FoldJob<Real> job = plain_job();
    job.loss = fused_ ? Loss::given : job_.loss;
    job.out = job_.out;
    const double* of_groups = nullptr;
    if (fused_) {
      const Arrays local = fused_->template scratch<Real>();
      of_groups = fused_->pull_back(loss, local);
      job.grad_fused_mean = local.mean;
      job.grad_fused_cov = local.cov;
      job.out.value = nullptr;
    }
    const Arrays local = members_.template scratch<Real>();
    job.out.grad_mean = local.mean.template as<Real>();
    job.out.grad_cov = local.cov.template as<Real>();
    run_(job);
    members_.mark_faults(job.out.status);
    const double* of_members = members_.pull_back(local, {{job_.out.grad_mean}, {job_.out.grad_cov}});
    if (job_.out.grad_mean != nullptr)
      on_groups(kernels::PullBackCentres<Real>{centres_, of_members, of_groups, job_.out.grad_mean});
  }

  /// Each member's status in `fuse`.
  [[nodiscard]] const Status* status() const { return status_; }

 private:
  template <class Kernel>
  void on_groups(const Kernel& kernel) const {
    launcher_.run<Real>(kernel, {job_.groups.count}, 64 * (count_ / job_.groups.count + 1));
  }

  void enter() {
    on_groups(centres_);
    local_ = members_.enter();
  }

  /// In the chart, with no results and no loss.
  [[nodiscard]] FoldJob<Real> plain_job() const {
    return {.fusion = job_.fusion,
            .dim = job_.dim,
            .members = kernels::estimate_rows<Real>(local_.mean, local_.cov),
            .groups = centres_.groups,
            .screen = job_.screen,
            .member_weight = job_.member_weight,
            .robust = job_.robust};
  }

  const Launcher& launcher_;
  const FoldJob<Real>& job_;
  const RunFold& run_;
  std::size_t dim_;
  Index count_;
  kernels::FindCentres<Real> centres_;
  Recasting<Real> members_;
  Arrays local_;
  std::optional<Recasting<Real>> fused_;
  Status* status_ = nullptr;
};

template <class Real>
void Rotations<Real>::fold(const FoldJob<Real>& job, const RunFold& run, const RunMap& evaluate) const {
  if (job.groups.member_count == 0) return;
  Folding folding(*this, job, run);
  if (job.loss == Loss::disagreement) return folding.pull_back({});
  const Arrays fused = folding.fuse();
  if (job.loss == Loss::given) folding.pull_back({job.grad_fused_mean, job.grad_fused_cov});
  if (job.loss != Loss::cost) return;

  const Index groups = job.groups.count;
  const std::size_t dim = job.dim;
  MapJob cost = *job.cost;
  set_arrays(cost.values, 0, fused);
  set_arrays(cost.gradients, 0,
             {rows_for<Real>(launcher_, groups, dim), rows_for<Real>(launcher_, groups, dim * dim)});
  const Operand value = cost.values[kPort<CostPorts, "cost">] = rows_for<Real>(launcher_, groups, 1);
  const Operand status = cost.values[kPort<CostPorts, "status">] = rows_for<Status>(launcher_, groups, 1);
  evaluate(cost);
  folding.pull_back(arrays_at(cost.gradients, 0));
  launcher_.run<Real>(kernels::ShareCosts<Real>{job.groups.group_of,
                                                folding.status(),
                                                {value.as<Real>(), nullptr, nullptr, status.as<Status>()},
                                                job.out,
                                                dim},
                      {job.groups.member_count}, 1);
}

template class Rotations<double>;
template class Rotations<float>;

}  // namespace fusegrad::engine
