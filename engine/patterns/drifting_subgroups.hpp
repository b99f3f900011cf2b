#pragma once

#include <cstddef>
#include <vector>

#include "engine/patterns/patterns.hpp"

namespace fusegrad::engine {

/// Replaces the estimates of the subgroups whose senders drift, after the first stage of a fold has screened
/// and gated their members.
template <class Real>
class DriftingSubgroups {
 public:
  DriftingSubgroups(const Launcher& launcher, const FoldJob<Real>& job,
                    const kernels::Subgroups<Real>& subgroups, const ScanJob& scan, bool of_all)
      : launcher_(launcher), job_(job), dim_(job.dim), members_{job.groups.member_count}, scan_(scan) {
    scan_.groups = subgroups.members;
    scan_.status = launcher.workspace.scratch<Status>(members_.count);
    scan_.values.mean = {const_cast<double*>(job.members.mean), dim_};
    scan_.values.cov = rows(dim_ * dim_);
    scan_.values.state_mean = rows(dim_);
    scan_.values.state_cov = rows(dim_ * dim_);
    scan_.values.cost = rows(1);
    tracks_ = {subgroups,
               scan_.values,
               {},
               scan_.status,
               dim_,
               of_all,
               launcher.workspace.scratch<Index>(subgroups.members.count)};
    launcher.run<Real>(kernels::EnterDrift<Real>{tracks_, job.members.cov}, members_, dim_ * dim_);
    launcher.scan(scan_);
    launcher.run<Real>(kernels::LeaveDrift<Real>{tracks_}, {subgroups.members.count}, dim_ * dim_);
  }

  /// Once the job's members have their statuses.
  void pull_back(const kernels::GradientRows<Real>& at_subgroups, bool adds_costs,
                 const kernels::DriftGradients<Real>& out) {
    const std::array weight{adds_costs ? 1.0 : 0.0};
    scan_.pulls_back = true;
    scan_.values.state_mean = scan_.values.state_cov = {};
    scan_.gradients =
        tracks_.gradients = {.mean = rows(dim_),
                             .cov = rows(dim_ * dim_),
                             .time = out.time != nullptr ? rows(1) : Operand(),
                             .drift = out.drift != nullptr ? rows(1) : Operand(),
                             .drift_time = out.drift_time != nullptr ? rows(1) : Operand(),
                             .state_mean = rows(dim_),
                             .state_cov = rows(dim_ * dim_),
                             .cost = {const_cast<double*>(launcher_.workspace.constant(weight)), 0}};
    launcher_.run<Real>(kernels::SeedDrift<Real>{tracks_, at_subgroups}, members_, dim_ * dim_);
    launcher_.scan(scan_);
    launcher_.run<Real>(kernels::GiveDriftGradients<Real>{tracks_, job_.groups, adds_costs, job_.out, out},
                        {job_.groups.count}, dim_ * dim_ * (members_.count / job_.groups.count + 1));
  }

 private:
  [[nodiscard]] Operand rows(std::size_t width) const {
    return {launcher_.workspace.scratch<double>(members_.count * width), width};
  }

  const Launcher& launcher_;
  const FoldJob<Real>& job_;
  std::size_t dim_;
  Items members_;
  ScanJob scan_;
  kernels::SubgroupTracks<Real> tracks_{};
};

}  // namespace fusegrad::engine
