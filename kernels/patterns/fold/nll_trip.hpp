#pragma once

#include <array>
#include <new>
#include <span>
#include <tuple>
#include <type_traits>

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
  static constexpr Slots kMemberSlots{.vector = 3, .matrix = 1};

  template <class Lane, class Dim>
  using Runs = MemberRuns<Lane, Dim::kFixed>;

  /// The doubles of a `GroupResult`.
  static constexpr std::size_t result_size(int dim) { return summary_size(dim) - 1; }

  Members<Real> members;
  Pass pass;  ///< A pass over whole groups, none of them empty
  const std::uint8_t* is_angle;
  Operand target;  ///< Each group's target mean
  GradientRows<Real> out;
  InformationSum method{};  ///< For a `ScatterFold`

  /// What a group's members need for their gradients. A fault is kept in place of the root's first entry, as
  /// a negative number, so that at d = 3 this fits in two cache lines.
  template <class Lane, class Dim>
  struct GroupResult {
    Vector<Wide<Lane>, Dim> centre;
    FusedNll<Lane, Dim> loss;

    [[nodiscard]] FUSEGRAD_KERNEL Lane status() const { return max(-loss.root(0, 0), Lane{}); }

    static FUSEGRAD_KERNEL GroupResult unset(Dim dim) {
      const Vector<Lane, Dim> zeros(dim, Lane{});
      return {{dim, Wide<Lane>{}}, {Lane{}, zeros, zeros, {dim, Lane{}}}};
    }

    template <class Visitor>
    FUSEGRAD_KERNEL void each_field(Visitor visit) {
      visit(centre);
      visit(loss.value);
      visit(loss.half_error);
      visit(loss.shift);
      visit(loss.root);
    }
  };

  template <class Lane, class Dim>
  FUSEGRAD_KERNEL void operator()(const Tile<Lane, Dim>& tile) const {
    static_assert(sizeof(Member<Lane, Dim>) <= scratch_size(kMemberSlots, Dim::kCapacity) * sizeof(Lane));
    const bool is_alone = kSpreadsALoneGroup<Dim> && pass.run_count == 1;
    std::array<Run, kWidth<Lane>> parts;
    const Runs<Lane, Dim> runs(members.groups, is_alone ? cut_for_lanes(parts) : pass, tile.first);
    const std::span kept(reinterpret_cast<Member<Lane, Dim>*>(tile.scratch), runs.steps());
    load(runs, kept, tile.dim);
    const bool is_plain = invert(runs, kept) && runs.are_of_one_length();
    if (!is_plain) clear_unused(runs, kept);
    InformationSum::Summary<Lane, Dim> total(tile.dim);
    if (!is_alone) {
      for (const auto& member : kept) InformationSum::merge(total, member);
    } else if constexpr (kSpreadsALoneGroup<Dim>) {
      merge_lanes(total, parts, kept);
    }
    if (!is_plain) {  // The mean may be NaN on an axis that is not measured.
      for (auto& member : kept)
        member.centre = select(measured_axes(member.centre_variance), member.centre, total.centre);
    }

    const auto [loss, status] = loss_of(total, runs.outputs());
    const Lane overflow = pull_back(runs, kept, total.centre, loss);
    if (!is_plain || any(!is_ok(status + overflow))) [[unlikely]]
      mark_all_faults(out, kept, status, overflow);
  }

  template <class Lane, class Dim>
  FUSEGRAD_KERNEL GroupResult<Lane, Dim> result_of(InformationSum::Summary<Lane, Dim>& total,
                                                   const Rows<Lane>& groups, Lane* /*scratch*/) const {
    auto [loss, status] = loss_of(total, groups);
    loss.root(0, 0) = select(is_ok(status), loss.root(0, 0), -status);
    return {total.centre, loss};
  }

  /// One member's gradients, with its group's status.
  template <class Lane, class Dim>
  static FUSEGRAD_KERNEL Evaluation<Lane, Dim> pull_back(const InformationSum::Member<Lane, Dim>& member,
                                                         const Rows<Lane>& /*rows*/,
                                                         const Rows<Lane>& /*groups*/,
                                                         const GroupResult<Lane, Dim>& group) {
    auto result = group.loss.pull_back(
        member.information, InformationSum::offset_of(member.centre, member.centre_variance, group.centre));
    result.status = group.status();
    return result;
  }

 private:
  template <class Lane, class Dim>
  struct GroupLoss {
    FusedNll<Lane, Dim> loss;
    Lane status;
  };

  template <class Lane, class Dim>
  FUSEGRAD_KERNEL GroupLoss<Lane, Dim> loss_of(InformationSum::Summary<Lane, Dim>& total,
                                               const Rows<Lane>& groups) const {
    const auto centred = InformationSum{.keeps_information = true}.fused(total);
    const auto fused = finish_group(centred, total.count, is_angle);
    const auto target_mean = load_vector<Wide<Lane>>(target.as<double>(), target.stride,
                                                     look_up(target.index, groups), total.centre.dim());
    auto error = (fused.mean - target_mean) + fused.remainder;
    if (is_angle != nullptr) error = error - whole_turns(error, is_angle);
    const auto loss = FusedNll<Lane, Dim>::of(centred, narrow<Lane>(error));
    // A target that is not finite shows in the value.
    const Lane status = first_fault(fused.status, fault_if_nan(nan_unless_finite(loss.value)));
    store_group_values(out, groups, loss.value, status);
    return {loss, status};
  }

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

  /// A call on one group would leave all lanes but one idle. So the lanes share its members, and then each
  /// merges them all. That changes no bit.
  template <class Dim>
  static constexpr bool kSpreadsALoneGroup = Dim::kFixed && std::is_same_v<Real, double>;

  /// The parts are of one length, so the last ones may overlap.
  template <std::size_t Width>
  [[nodiscard]] FUSEGRAD_KERNEL Pass cut_for_lanes(std::array<Run, Width>& parts) const {
    constexpr auto kParts = static_cast<Index>(Width);
    const Run& group = *pass.runs;
    const Index length = (group.length + kParts - 1) / kParts;
    FUSEGRAD_EACH(lane, kParts)
      parts[lane] = {group.first + min(lane * length, group.length - length), length, group.output};
    return {.runs = parts.data(), .run_count = kParts};
  }

  template <class Lane, class Dim, std::size_t Width>
  static FUSEGRAD_KERNEL void merge_lanes(InformationSum::Summary<Lane, Dim>& total,
                                          const std::array<Run, Width>& parts,
                                          std::span<Member<Lane, Dim>> kept) {
    Index next = parts[0].first;
    for (int lane = 0; lane < kWidth<Lane>; ++lane) {
      for (const Run& part = parts[lane]; next < part.first + part.length; ++next) {
        const auto& from = kept[next - part.first];
        const auto in_every_lane = [lane]<class Array>(const Array& array) {
          Array same(array.dim());
          FUSEGRAD_FOR(k, 0, array.size()) same[k] = constant<Lane>(array[k][lane]);
          return same;
        };
        InformationSum::merge(total, InformationSum::Part<Lane, Dim>{constant<Lane>(from.count[lane]),
                                                                     in_every_lane(from.centre),
                                                                     in_every_lane(from.centre_variance),
                                                                     in_every_lane(from.information)});
      }
    }
  }

  template <class Lane, class Dim>
  FUSEGRAD_KERNEL void load(const Runs<Lane, Dim>& runs, std::span<Member<Lane, Dim>> kept, Dim dim) const {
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
  [[nodiscard]] FUSEGRAD_KERNEL bool invert(const Runs<Lane, Dim>& runs,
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
  [[nodiscard]] FUSEGRAD_KERNEL Lane pull_back(const Runs<Lane, Dim>& runs, std::span<Member<Lane, Dim>> kept,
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
