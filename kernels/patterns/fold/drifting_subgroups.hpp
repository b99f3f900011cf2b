/// The light steps around the filter that fuses a drifting sender's members. Its track stands still, so the
/// last state is the subgroup's estimate.
#pragma once

#include <cstddef>

#include "kernels/patterns/fold/subgroups.hpp"
#include "kernels/scan_job.hpp"

namespace fusegrad::kernels {

/// Where the gradients at each member's time and drift go. Any may be null.
template <class Real>
struct DriftGradients {
  Real* time = nullptr;
  Real* drift = nullptr;
  Real* drift_time = nullptr;
  double scale = 1;
  Operand grad_cost{};  ///< For each group. Null counts as 1.
};

template <class Real>
struct SubgroupTracks {
  Subgroups<Real> subgroups;
  TrackArrays values;
  TrackArrays gradients;
  Status* status;  ///< From the filter
  std::size_t dim;
  bool of_all;  ///< If false, only senders whose drift is above 0 are filtered.
  Index* last;  ///< For each subgroup: the member whose state is its estimate, or −1

  [[nodiscard]] FUSEGRAD_KERNEL bool takes(Index member) const {
    return subgroups.member_status[member] == Status::ok &&
           (of_all || *row_of<double>(values.drift, member) != 0);
  }
};

/// Gives the filter each covariance in float64. A member that it does not take measures nothing.
template <class Real>
struct EnterDrift {
  static constexpr KernelTraits kTraits{.lanes = LaneKind::rows};

  SubgroupTracks<Real> tracks;
  const Real* cov;

  FUSEGRAD_KERNEL void operator()(Index member) const {
    const std::size_t size = tracks.dim * tracks.dim;
    const bool is_taken = tracks.takes(member);
    for (std::size_t k = 0; k < size; ++k) {
      const double hidden = k % (tracks.dim + 1) == 0 ? kInfinity<double> : 0;
      tracks.values.cov.template as<double>()[member * size + k] = is_taken ? cov[member * size + k] : hidden;
    }
  }
};

/// Puts each subgroup's last state in the place of its estimate.
template <class Real>
struct LeaveDrift {
  static constexpr KernelTraits kTraits{.lanes = LaneKind::rows};

  SubgroupTracks<Real> tracks;

  FUSEGRAD_KERNEL void operator()(Index subgroup) const {
    const auto& [subgroups, values, gradients, status, dim, of_all, last_of] = tracks;
    const auto time = [this](Index member) { return *row_of<double>(tracks.values.time, member); };
    Index last = -1;
    for (Index at = subgroups.members.offsets[subgroup]; at < subgroups.members.offsets[subgroup + 1]; ++at) {
      const Index member = subgroups.members.member_at(at);
      if (!tracks.takes(member) || subgroups.passes(subgroup) || status[member] == Status::unobserved)
        continue;
      if (status[member] == Status::ok) {
        if (last < 0 || time(member) >= time(last)) last = member;
      } else {
        subgroups.member_status[member] = status[member];
        if (--subgroups.fused.count[subgroup] == 0) subgroups.fused.status[subgroup] = Status::too_few;
      }
    }
    last_of[subgroup] = last;
    for (std::size_t k = 0; last >= 0 && k < dim * dim; ++k) {
      if (k < dim) subgroups.fused.mean[subgroup * dim + k] = row_of<double>(values.state_mean, last)[k];
      subgroups.fused.cov[subgroup * dim * dim + k] =
          static_cast<Real>(row_of<double>(values.state_cov, last)[k]);
    }
  }
};

/// The loss's gradients at a subgroup become those at its last state.
template <class Real>
struct SeedDrift {
  static constexpr KernelTraits kTraits{.lanes = LaneKind::rows};

  SubgroupTracks<Real> tracks;
  GradientRows<Real> at_subgroups;

  FUSEGRAD_KERNEL void operator()(Index member) const {
    const std::size_t dim = tracks.dim;
    const Index subgroup = tracks.subgroups.members.group_of[member];
    const bool is_last = tracks.last[subgroup] == member;
    auto* mean = tracks.gradients.state_mean.template as<double>() + member * dim;
    auto* cov = tracks.gradients.state_cov.template as<double>() + member * dim * dim;
    for (std::size_t k = 0; k < dim * dim; ++k) {
      if (k < dim) mean[k] = is_last ? at_subgroups.grad_mean[subgroup * dim + k] : 0;
      cov[k] = is_last ? at_subgroups.grad_cov[subgroup * dim * dim + k] : 0;
    }
  }
};

/// Gives the filtered members of a group their gradients. Its disagreement is that of its subgroups, plus the
/// costs of their innovations.
template <class Real>
struct GiveDriftGradients {
  static constexpr KernelTraits kTraits{.lanes = LaneKind::rows};

  SubgroupTracks<Real> tracks;
  Groups groups;
  bool adds_costs;
  GradientRows<Real> out;
  DriftGradients<Real> more;

  FUSEGRAD_KERNEL void operator()(Index group) const {
    const TrackArrays& found = tracks.gradients;
    const double weight =
        more.scale * (more.grad_cost.data != nullptr ? *row_of<Real>(more.grad_cost, group) : 1);
    double costs = 0;
    for (Index at = groups.offsets[group]; at < groups.offsets[group + 1]; ++at) {
      const Index member = groups.member_at(at);
      const bool is_filtered = tracks.last[tracks.subgroups.members.group_of[member]] >= 0;
      if (!is_filtered || out.status[member] != Status::ok || tracks.status[member] != Status::ok) continue;
      costs += *row_of<double>(tracks.values.cost, member);
      give(found.mean, member, 1, out.grad_mean);
      give(found.cov, member, 1, out.grad_cov);
      give(found.time, member, weight, more.time);
      give(found.drift, member, weight, more.drift);
      give(found.drift_time, member, weight, more.drift_time);
    }
    for (Index at = groups.offsets[group];
         adds_costs && out.value != nullptr && at < groups.offsets[group + 1]; ++at)
      out.value[groups.member_at(at)] += static_cast<Real>(costs);
  }

 private:
  static FUSEGRAD_KERNEL void give(const Operand& from, Index member, double weight, Real* to) {
    for (std::size_t k = 0; to != nullptr && k < from.stride; ++k)
      to[member * from.stride + k] = static_cast<Real>(weight * row_of<double>(from, member)[k]);
  }
};

}  // namespace fusegrad::kernels
