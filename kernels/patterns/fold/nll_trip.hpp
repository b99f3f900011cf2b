#pragma once

#include <algorithm>
#include <cmath>
#include <new>
#include <span>
#include <tuple>

#include "kernels/ops/rules/fused_nll.hpp"
#include "kernels/patterns/fold/fold.hpp"
#include "kernels/patterns/rows.hpp"

namespace fusegrad::kernels {

/// The `RoundTrip` of `nll` through `information`, which is the commonest job.
///
/// Each loop over the members is short and has no branch on their numbers, so the CPU overlaps its
/// iterations. A loop only adds to a probe, which stays 0 while all is well. Faults are dealt with between
/// the loops, by code that changes no bit of a good group.
///
/// At the smallest sizes the memory sets the pace. So three loops each prefetch a share of the next tile.
template <class Real>
struct NllTrip {
  static constexpr KernelTraits kTraits{.fixed_sizes = true, .large = false, .cuda = false};
  static constexpr Slots kSlots{.vector = 3 * kLongestRun, .matrix = kLongestRun};

  Members<Real> members;
  Pass pass;  ///< A pass over whole groups, none of them empty
  const std::uint8_t* is_angle;
  Operand target;  ///< Each group's target mean
  GradientRows<Real> out;

  template <class Lane, class Dim>
  FUSEGRAD_KERNEL void operator()(const Tile<Lane, Dim>& tile) const {
    static_assert(kLongestRun * sizeof(Member<Lane, Dim>) <=
                  scratch_size(kSlots, Dim::kCapacity) * sizeof(Lane));
    const MemberRuns<Lane, Dim> runs(members.groups, pass, tile.first);
    const std::span kept(reinterpret_cast<Member<Lane, Dim>*>(tile.scratch), runs.steps());
    load(runs, kept, tile.dim);
    const bool is_plain = invert(runs, kept) && runs.are_of_one_length();
    auto total = sum(kept, is_plain ? constant<Lane>(runs.steps()) : clear_unused(runs, kept), is_plain);

    const auto centred = InformationSum{.keeps_information = true}.fused(total);
    const auto fused = finish_group(centred, total.count, is_angle);
    const auto target_mean = load_vector<Wide<Lane>>(target.as<double>(), target.stride,
                                                     look_up(target.index, runs.outputs()), tile.dim);
    auto error = (fused.mean - target_mean) + fused.remainder;
    if (is_angle != nullptr) error = error - whole_turns(error, is_angle);
    const auto loss = FusedNll<Lane, Dim>::of(centred, narrow<Lane>(error));

    const Lane overflow = pull_back(runs, kept, total.centre, loss);
    // A target that is not finite shows in the value.
    const Lane of_group = first_fault(fused.status, fault_if_nan(nan_unless_finite(loss.value)));
    if (!is_plain || any(!is_ok(of_group + overflow))) [[unlikely]]
      mark_faults(out, kept, of_group, overflow);
  }

 private:
  template <class Lane, class Dim>
  struct Member {
    Vector<Wide<Lane>, Dim> mean;
    Symmetric<Lane, Dim> matrix;  ///< S, and then Y
    Vector<Lane, Dim> variances;
    Lane status;
    Rows<Lane> rows;

    FUSEGRAD_KERNEL Member(const Estimate<Lane, Dim>& estimate, const Rows<Lane>& at)
        : mean(estimate.mean),
          matrix(estimate.cov),
          variances(diagonal(estimate.cov)),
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
      const Dim dim = member.mean.dim();
      std::ignore = runs.plan_prefetch(step, members.means(dim), packed(out.status, 1), packed(out.value, 1),
                                       packed(out.grad_mean, dim));
      const Cholesky s(member.matrix);
      const auto y = s.inverse();
      member.matrix = y;
      member.status = first_fault(member.status, s.status());
      probe += member.status + nan_unless_finite(sum_of(diagonal(y)) + sum_of(member.variances));
    }
    return !any(!is_ok(probe));
  }

  /// Completes the statuses, and takes all information from the members that are bad or past the end of their
  /// run. Returns how many are left.
  template <class Lane, class Dim>
  static FUSEGRAD_CALLED Lane clear_unused(const RunTile<Lane> runs, std::span<Member<Lane, Dim>> kept) {
    Lane count{};
    for (Index step = 0; step < runs.steps(); ++step) {
      auto& member = kept[step];
      member.status = first_fault(member.status, fault_if_nan(nan_unless_finite(diagonal(member.matrix))));
      const auto unused = runs.ended(step) || !is_ok(member.status);
      fill_where(unused, member.matrix, Lane{});
      fill_where(unused, member.variances, constant<Lane>(kInfinity<Lane>));
      count += select(unused, Lane{}, constant<Lane>(1));
    }
    return count;
  }

  /// All members are at hand, so each axis of the centre is taken once from the member that measured it best.
  template <class Lane, class Dim>
  static FUSEGRAD_KERNEL auto sum(std::span<Member<Lane, Dim>> kept, Lane count, bool is_plain) {
    InformationSum::Summary<Lane, Dim> total(kept[0].mean.dim());
    total.count = widen(count);
    for (const auto& member : kept) {
      const auto is_better = member.variances < total.centre_variance;
      total.centre = select(is_better, member.mean, total.centre);
      total.centre_variance = select(is_better, member.variances, total.centre_variance);
    }
    if (!is_plain) {  // The mean may be NaN on an axis that is not measured.
      for (auto& member : kept)
        member.mean = select(measured_axes(member.variances), member.mean, total.centre);
    }
    for (const auto& member : kept) {
      total.information_vector += member.matrix * narrow<Lane>(member.mean - total.centre);
      total.information += member.matrix;
    }
    return total;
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
      const auto result = loss.pull_back(kept[step].matrix, narrow<Lane>(kept[step].mean - centre));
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

  /// Gives each bad member its reason, and NaN for its results.
  template <class Lane, class Dim>
  static FUSEGRAD_CALLED void mark_faults(const GradientRows<Real> out, std::span<Member<Lane, Dim>> kept,
                                          Lane of_group, Lane overflow) {
    const std::size_t dim = kept[0].mean.dim();
    const auto is_finite = [](const Real* base, Index row, std::size_t size) {
      return base == nullptr ||
             std::all_of(base + row * size, base + (row + 1) * size, [](Real x) { return std::isfinite(x); });
    };
    for (const auto& member : kept) {
      Lane status = first_fault(member.status, of_group);
      if (!any(!is_ok(status + overflow))) continue;
      for (int lane = 0; lane < kWidth<Lane>; ++lane) {
        const Index row = member.rows[lane];
        out.status[row] = status_of(status, lane);
        if (out.status[row] == Status::ok &&
            !(is_finite(out.grad_mean, row, dim) && is_finite(out.grad_cov, row, dim * dim)))
          out.status[row] = Status::not_finite;
        blank_if_faulty(out, row, dim);
      }
    }
  }
};

}  // namespace fusegrad::kernels
