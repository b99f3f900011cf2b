#pragma once

#include <new>
#include <type_traits>

#include "kernels/ops/evaluate.hpp"
#include "kernels/patterns/fold/fold.hpp"
#include "kernels/patterns/fold/pull_back.hpp"

namespace fusegrad::kernels {

/// The cost of a fused estimate against its group's target, with the gradients at that estimate.
template <class Cost, class Lane, class Dim>
FUSEGRAD_KERNEL Evaluation<Lane, Dim> cost_of_fused_as(const MapJob& job, const Rows<Lane>& groups,
                                                       const FusedEstimate<Lane, Dim>& fused, Lane* scratch) {
  Item<Evaluate<>, Lane, Dim> x{.job = job, .rows = groups, .scratch = scratch};
  const auto target = gaussian<"target_mean", "target_cov">(x);
  auto result = evaluate_as<Cost, AtEstimate>(
      job.formula,
      pair_of<Lane, Dim>(job, groups, fused, target, (fused.mean - target.mean) + fused.remainder, true),
      scratch);
  result.status = first_fault(target.status, result.status);
  return result;
}

template <class Lane, class Dim>
FUSEGRAD_CALLED Evaluation<Lane, Dim> cost_of_fused(const MapJob& job, const Rows<Lane>& groups,
                                                    const FusedEstimate<Lane, Dim>& fused, Lane* scratch) {
  return cost_of_fused_as<AnyCost>(job, groups, fused, scratch);
}

/// Takes a whole short group in each lane from its members to their gradients: it fuses them, finds the loss
/// and pulls that back. Each member is read and factorised once, and waits in the first caches.
///
/// A CUDA thread has nowhere to keep the members, so a GPU runs a `WarpTrip` instead.
template <class Method, class Real>
struct RoundTrip {
  static constexpr KernelTraits kTraits{.fixed_sizes = true, .large = false, .cuda = false};

  /// The scratch for each member of a group. That of an expression follows the last.
  static constexpr Slots kMemberSlots{.vector = 2, .matrix = 1};

  /// The doubles of a `GroupResult`.
  static constexpr std::size_t result_size(int dim) { return 3 + 3 * dim + dim * (dim + 1); }

  Method method;
  Members<Real> members;
  Pass pass;  ///< A pass over whole groups, none of them empty
  const std::uint8_t* is_angle;
  Loss loss;
  GroupLosses<Real> given;
  MapJob cost;
  GradientRows<Real> out;

  /// What a group's members need for their gradients. The loss has the status of both.
  template <class Lane, class Dim>
  struct GroupResult {
    FusedEstimate<Lane, Dim> fused;
    Evaluation<Lane, Dim> loss;

    static FUSEGRAD_KERNEL GroupResult unset(Dim dim) {
      const Vector<Wide<Lane>, Dim> zeros(dim, Wide<Lane>{});
      return {{{zeros, {dim, Lane{}}, Lane{}}, zeros, Lane{}}, value_alone(Lane{}, dim)};
    }

    template <class Visitor>
    FUSEGRAD_KERNEL void each_field(Visitor visit) {
      visit(fused.mean);
      visit(fused.remainder);
      visit(fused.cov);
      visit(fused.count);
      visit(loss.value);
      visit(loss.grad_mean);
      visit(loss.grad_cov);
      visit(loss.status);
    }
  };

  template <class Lane, class Dim>
  FUSEGRAD_KERNEL void operator()(const Tile<Lane, Dim>& tile) const {
    using Member = typename Method::template Member<Lane, Dim>;
    static_assert(sizeof(Member) <= scratch_size(kMemberSlots, Dim::kCapacity) * sizeof(Lane));
    auto* kept = reinterpret_cast<Member*>(tile.scratch);

    const MemberRuns<Lane, kPrefetchesAtOnce<Dim>> runs(members.groups, pass, tile.first);
    Rows<Lane> rows[kMostInShortGroup];
    for (Index step = 0; step < runs.steps(); ++step) {
      const Prefetch<Lane> to_prefetch = members.plan_prefetch(runs, step, tile.dim);
      rows[step] = runs.members(step);
      new (kept + step) Member(members.template load<Lane>(method, rows[step], tile.dim, &to_prefetch));
    }
    // In a loop of its own, a merge need not wait for its member's divisions.
    typename Method::template Summary<Lane, Dim> total(tile.dim);
    for (Index step = 0; step < runs.steps(); ++step) add_member(method, total, kept[step], runs.ended(step));

    const auto fused = finish_group(method.fused(total), total.count, is_angle);
    const auto of_group = loss_of(runs, kept, fused, reinterpret_cast<Lane*>(kept + runs.steps()));
    store_group_values(out, runs.outputs(), of_group.value, fused.status);

    // A lane whose run has ended writes to its last member's row. Going backwards, that member writes later.
    for (Index step = runs.steps() - 1; step >= 0; --step) {
      const Prefetch<Lane> to_prefetch = runs.plan_result_prefetch(runs.steps() - 1 - step, out, tile.dim);
      const auto in = membership(rows[step], runs.outputs(), kept[step].centre, fused);
      store_gradients(out, rows[step], first_fault(kept[step].status, fused.status),
                      method.pull_back(kept[step], in, of_group), &to_prefetch);
    }
  }

  template <class Lane, class Summary>
  FUSEGRAD_KERNEL auto result_of(Summary& total, const Rows<Lane>& groups, Lane* scratch) const {
    const auto fused = finish_group(method.fused(total), total.count, is_angle);
    GroupResult<Lane, decltype(fused.cov.dim())> result{fused, loss_at(groups, fused, scratch)};
    result.loss.status = first_fault(fused.status, result.loss.status);
    store_group_values(out, groups, result.loss.value, result.loss.status);
    return result;
  }

  /// One member's gradients, with its group's status.
  template <class Lane, class Dim, class Member>
  [[nodiscard]] FUSEGRAD_KERNEL Evaluation<Lane, Dim> pull_back(const Member& member, const Rows<Lane>& rows,
                                                                const Rows<Lane>& groups,
                                                                const GroupResult<Lane, Dim>& group) const {
    return method.pull_back(member, membership(rows, groups, member.centre, group.fused), group.loss);
  }

 private:
  template <class Lane, class Dim>
  FUSEGRAD_KERNEL Evaluation<Lane, Dim> loss_at(const Rows<Lane>& groups,
                                                const FusedEstimate<Lane, Dim>& fused, Lane* scratch) const {
    return loss == Loss::cost ? cost_of_fused(cost, groups, fused, scratch)
                              : given.template load<Lane>(groups, fused.cov.dim());
  }

  template <class Lane, class Member, class Dim>
  FUSEGRAD_KERNEL auto loss_of(const MemberRuns<Lane, kPrefetchesAtOnce<Dim>>& runs, const Member* kept,
                               const FusedEstimate<Lane, Dim>& fused, Lane* scratch) const {
    const Rows<Lane>& groups = runs.outputs();
    if constexpr (std::is_same_v<Method, Disagreement>) {
      Disagreement::GroupLoss<Lane, Dim> found{Cholesky(fused.cov), no_fault<Lane>()};
      found.value = method.term_of_group(found.sum);
      for (Index step = 0; step < runs.steps(); ++step) {
        const Rows<Lane> rows = runs.members(step);
        const Lane term =
            method.term_of_member(kept[step], membership(rows, groups, kept[step].centre, fused));
        found.value += select(narrow<Lane>(kept[step].count) > 0, term, Lane{});
      }
      return found;
    } else {
      return loss_at(groups, fused, scratch);
    }
  }
};

}  // namespace fusegrad::kernels
