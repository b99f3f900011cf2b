/// The steps that say how well a group's members agree, where the fold itself cannot.
#pragma once

#include "kernels/patterns/fold/pull_back.hpp"

namespace fusegrad::kernels {

/// Gives each member's rᵀS⁻¹r, or 0 if it is not used. A weighted fold has other summands.
template <class Real>
struct AgreementSummands {
  static constexpr KernelTraits kTraits{};

  Members<Real> members;
  FusedRows<Real> fused_rows;
  Real* summands;

  template <class Lane, class Dim>
  FUSEGRAD_KERNEL void operator()(const Tile<Lane, Dim>& tile) const {
    const Rows<Lane> rows = tile.rows();
    const Rows<Lane> groups = look_up(members.groups.group_of, rows);
    const auto member = members.template load<Lane>(InformationSum{}, rows, tile.dim);
    const auto fused = load_fused<Lane>(fused_rows, groups, tile.dim);
    const auto residual = InformationSum::residual_of(member, membership(rows, groups, member.centre, fused));
    const Lane term = as_chi_squared(dot(residual, member.information * residual));
    store<Lane>(summands, rows, select(is_ok(member.status), term, Lane{}));
  }
};

/// The degrees of freedom of a group's agreement: the axes that its members have measured, less d.
template <class Real>
struct CountDegreesOfFreedom {
  static constexpr KernelTraits kTraits{.lanes = LaneKind::rows};

  Groups groups;
  const Real* cov;
  const Status* member_status;
  std::size_t dim;
  Index* dof;

  FUSEGRAD_KERNEL void operator()(Index group) const {
    std::size_t measured = 0;
    for (Index at = groups.offsets[group]; at < groups.offsets[group + 1]; ++at) {
      const Index member = groups.member_at(at);
      for (std::size_t axis = 0; member_status[member] == Status::ok && axis < dim; ++axis)
        measured += cov[(member * dim + axis) * dim + axis] < kUnmeasuredVariance<Real> ? 1 : 0;
    }
    dof[group] = static_cast<Index>(max(measured, dim) - dim);
  }
};

}  // namespace fusegrad::kernels
