#pragma once

#include <new>
#include <span>
#include <tuple>

#include "kernels/ops/rules/fused_nll.hpp"
#include "kernels/patterns/fold/fold.hpp"
#include "kernels/patterns/fold/pull_back.hpp"

namespace fusegrad::kernels {

/// The `RoundTrip` of `nll` through `information`, which is the commonest job.
///
/// Each loop over the members is short and seldom branches on their numbers, so the CPU overlaps its
/// iterations. A loop only adds to a probe, which stays 0 while all is well. Faults are dealt with between
/// the loops, by code that changes no bit of a good group.
///
/// At the smallest sizes the memory sets the pace. So three loops each prefetch a share of the next tile.
template <class Real>
struct NllTrip {
  static constexpr KernelTraits kTraits{.fixed_sizes = true, .large = false, .cuda = false};
  static constexpr Slots kSlots{.vector = 3 * kLongestRun, .matrix = kLongestRun};

  /// The doubles of a `GroupResult`.
  static constexpr std::size_t result_size(int dim) { return summary_size(dim); }

  Members<Real> members;
  Pass pass;  ///< A pass over whole groups, none of them empty
  const std::uint8_t* is_angle;
  Operand target;  ///< Each group's target mean
  GradientRows<Real> out;
  InformationSum method{};  ///< For a `ScatterFold`

  /// What a group's members need for their gradients.
  template <class Lane, class Dim>
  struct GroupResult {
    Vector<Wide<Lane>, Dim> centre;
    FusedNll<Lane, Dim> loss;
    Lane status;

    static FUSEGRAD_KERNEL GroupResult unset(Dim dim) {
      const Vector<Lane, Dim> zeros(dim, Lane{});
      return {{dim, Wide<Lane>{}}, {Lane{}, zeros, zeros, {dim, Lane{}}}, Lane{}};
    }

    template <class Visitor>
    FUSEGRAD_KERNEL void each_field(Visitor visit) {
      visit(centre);
      visit(loss.value);
      visit(loss.half_error);
      visit(loss.shift);
      visit(loss.root);
      visit(status);
    }
  };

  template <class Lane, class Dim>
  FUSEGRAD_KERNEL void operator()(const Tile<Lane, Dim>& tile) const {
    static_assert(kLongestRun * sizeof(Member<Lane, Dim>) <=
                  scratch_size(kSlots, Dim::kCapacity) * sizeof(Lane));
    const MemberRuns<Lane, Dim> runs(members.groups, pass, tile.first);
    const std::span kept(reinterpret_cast<Member<Lane, Dim>*>(tile.scratch), runs.steps());
    load(runs, kept, tile.dim);
    const bool is_plain = invert(runs, kept) && runs.are_of_one_length();
    if (!is_plain) clear_unused(runs, kept);
    InformationSum::Summary<Lane, Dim> total(tile.dim);
    for (const auto& member : kept) InformationSum::merge(total, member);
    if (!is_plain) {  // The mean may be NaN on an axis that is not measured.
      for (auto& member : kept)
        member.centre = select(measured_axes(member.centre_variance), member.centre, total.centre);
    }

    const auto result = result_of(total, runs.outputs(), tile.scratch);
    const Lane overflow = pull_back(runs, kept, result.centre, result.loss);
    if (!is_plain || any(!is_ok(result.status + overflow))) [[unlikely]]
      mark_all_faults(out, kept, result.status, overflow);
  }

  template <class Lane, class Dim>
  FUSEGRAD_KERNEL GroupResult<Lane, Dim> result_of(InformationSum::Summary<Lane, Dim>& total,
                                                   const Rows<Lane>& groups, Lane* /*scratch*/) const {
    const auto centred = InformationSum{.keeps_information = true}.fused(total);
    const auto fused = finish_group(centred, total.count, is_angle);
    const auto target_mean = load_vector<Wide<Lane>>(target.as<double>(), target.stride,
                                                     look_up(target.index, groups), total.centre.dim());
    auto error = (fused.mean - target_mean) + fused.remainder;
    if (is_angle != nullptr) error = error - whole_turns(error, is_angle);
    const auto loss = FusedNll<Lane, Dim>::of(centred, narrow<Lane>(error));
    // A target that is not finite shows in the value.
    return {total.centre, loss, first_fault(fused.status, fault_if_nan(nan_unless_finite(loss.value)))};
  }

  /// One member's gradients, with its group's status.
  template <class Lane, class Dim>
  static FUSEGRAD_KERNEL Evaluation<Lane, Dim> pull_back(const InformationSum::Member<Lane, Dim>& member,
                                                         const Rows<Lane>& /*rows*/,
                                                         const Rows<Lane>& /*groups*/,
                                                         const GroupResult<Lane, Dim>& group) {
    auto result = group.loss.pull_back(
        member.information, InformationSum::offset_of(member.centre, member.centre_variance, group.centre));
    result.status = group.status;
    return result;
  }

 private:
  /// `information` holds S until that is inverted.
  template <class Lane, class Dim>
  struct Member : InformationSum::Part<Lane, Dim> {
    Lane status;
    Rows<Lane> rows;

    FUSEGRAD_KERNEL Member(const Estimate<Lane, Dim>& estimate, const Rows<Lane>& at)
        : InformationSum::Part<Lane, Dim>{widen(constant<Lane>(1)), estimate.mean, diagonal(estimate.cov),
                                          estimate.cov},
          status(estimate.status),
          rows(at) {}
  };

  template <class Lane, class Dim>
  FUSEGRAD_KERNEL void load(const MemberRuns<Lane, Dim>& runs, std::span<Member<Lane, Dim>> kept,
                            Dim dim) const {
    for (Index step = 0; step < runs.steps(); ++step) {
      const Prefetch<Lane> to_prefetch =
          runs.plan_prefetch(step, members.covariances(dim), members.upcoming());
      const Rows<Lane> rows = runs.members(step);
      new (&kept[step])
          Member<Lane, Dim>(load_screened<Lane, true>(members.rows, rows, dim, &to_prefetch), rows);
    }
    if (!members.admitted) return;
    for (auto& member : kept)
      member.status = first_fault(gather<Lane>(members.status, member.rows), member.status);
  }

  /// Returns whether every member is good, and has measured every axis.
  template <class Lane, class Dim>
  [[nodiscard]] FUSEGRAD_KERNEL bool invert(const MemberRuns<Lane, Dim>& runs,
                                            std::span<Member<Lane, Dim>> kept) const {
    Lane probe{};
    for (Index step = 0; step < runs.steps(); ++step) {
      auto& member = kept[step];
      const Dim dim = member.centre.dim();
      std::ignore = runs.plan_prefetch(step, members.means(dim), packed(out.status, 1), packed(out.value, 1),
                                       packed(out.grad_mean, dim));
      const Cholesky s(member.information);
      const auto y = s.inverse();
      member.information = y;
      member.status = first_fault(member.status, s.status());
      probe += member.status + nan_unless_finite(sum_of(diagonal(y)) + sum_of(member.centre_variance));
    }
    return !any(!is_ok(probe));
  }

  /// Completes the statuses, and clears the members that are bad or past the end of their run.
  template <class Lane, class Dim>
  static FUSEGRAD_CALLED void clear_unused(const RunTile<Lane> runs, std::span<Member<Lane, Dim>> kept) {
    for (Index step = 0; step < runs.steps(); ++step) {
      auto& member = kept[step];
      member.status =
          first_fault(member.status, fault_if_nan(nan_unless_finite(diagonal(member.information))));
      member.clear(runs.ended(step) || !is_ok(member.status));
    }
  }

  /// Stores every member's results as good ones. Returns NaN in the lanes where a gradient is not finite.
  template <class Lane, class Dim>
  [[nodiscard]] FUSEGRAD_KERNEL Lane pull_back(const MemberRuns<Lane, Dim>& runs,
                                               std::span<Member<Lane, Dim>> kept,
                                               const Vector<Wide<Lane>, Dim>& centre,
                                               const FusedNll<Lane, Dim>& loss) const {
    const Dim dim = centre.dim();
    Lane probe{};
    // A lane whose run has ended writes to its last member's row. Going backwards, that member writes later.
    for (Index step = runs.steps() - 1; step >= 0; --step) {
      const Prefetch<Lane> to_prefetch =
          runs.plan_prefetch(runs.steps() - 1 - step, packed(out.grad_cov, dim * dim));
      const Rows<Lane> rows = kept[step].rows;
      const auto result = loss.pull_back(kept[step].information, narrow<Lane>(kept[step].centre - centre));
      store_ok<Lane>(out.status, rows);
      if (out.value != nullptr) store<Lane>(out.value, rows, result.value);
      if (out.grad_mean != nullptr) {
        prefetch<Lane>(out.grad_mean, to_prefetch, dim, dim);
        store(out.grad_mean, rows, result.grad_mean);
      }
      if (out.grad_cov != nullptr) store(out.grad_cov, rows, result.grad_cov, &to_prefetch);
      // An entry of `grad_mean` that is not finite reaches the diagonal of `grad_cov`.
      probe += nan_unless_finite(result.grad_cov);
    }
    return probe;
  }

  template <class Lane, class Dim>
  static FUSEGRAD_CALLED void mark_all_faults(const GradientRows<Real> out, std::span<Member<Lane, Dim>> kept,
                                              Lane of_group, Lane overflow) {
    for (const auto& member : kept) {
      const Lane status = first_fault(member.status, of_group);
      if (any(!is_ok(status + overflow))) mark_faults(out, member.rows, status, member.centre.dim());
    }
  }
};

}  // namespace fusegrad::kernels
