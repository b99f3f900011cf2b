/// A rule is a struct with `kInfo`, its name, help text and traits, and `method(fusion)`, which gives its
/// maths.
///
/// A method is a fold, so that a group of any size can be cut into runs for lanes and threads. It has
///
/// - `kInvertsMembers`: if so, a member may leave axes unmeasured;
/// - `Member`, what it keeps of one estimate: its `centre`, its `status`, and `clear` to empty some lanes;
/// - `Summary`, what it knows about some members. A new one is about none, and `each_field` visits its
/// fields;
/// - `merge`, which adds a member or a summary to a summary. An empty one changes no bit;
/// - `fused`, the group's estimate, and `agreement`, its members' χ² or NaN;
/// - `pull_back`, from a loss's gradients at that estimate to its gradients at one member.
#pragma once

#include "fusegrad/rule.hpp"
#include "kernels/linalg/estimate.hpp"
#include "kernels/linalg/products.hpp"
#include "kernels/linalg/rows.hpp"

namespace fusegrad::kernels {

/// Where a member stands in its group.
template <class Lane, class Dim>
struct Membership {
  const Rows<Lane>& member;
  const Rows<Lane>& group;
  const FusedEstimate<Lane, Dim>& fused;
  Vector<Lane, Dim> residual;  ///< r: the member's mean less the fused one. Any number on an unmeasured axis.
};

template <class Lane, class Dim>
FUSEGRAD_KERNEL Membership<Lane, Dim> membership(const Rows<Lane>& member, const Rows<Lane>& group,
                                                 const Vector<Wide<Lane>, Dim>& mean,
                                                 const FusedEstimate<Lane, Dim>& fused) {
  return {member, group, fused, narrow<Lane>(mean - fused.mean - fused.remainder)};
}

}  // namespace fusegrad::kernels
