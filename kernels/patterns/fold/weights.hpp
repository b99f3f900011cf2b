/// The steps that take one whole group in each lane, to find its optimal weights or to differentiate them.
/// They run in float64 whatever the job's precision, which Woodbury's identity needs.
#pragma once

#include "kernels/ops/rules/intersection.hpp"
#include "kernels/ops/rules/weights/optimise.hpp"
#include "kernels/ops/rules/weights/respond.hpp"
#include "kernels/patterns/fold/pull_back.hpp"
#include "kernels/patterns/fold/run_tile.hpp"

namespace fusegrad::kernels {

/// The groups whose weights are wanted.
template <class Real>
struct WeighedGroups {
  Members<Real> members;
  const Real* information;  ///< [N, d, d]
  Weights objective;
  Pass pass{};  ///< A pass over whole groups
  double* scratch = nullptr;
  const std::size_t* scratch_starts = nullptr;  ///< In lanes, for each tile. Null if the runs are not listed.
};

/// A tile of groups, and the way between their arrays and a `WeightProblem`.
template <class Lane, class Dim, class Real>
class WeightTile {
 public:
  FUSEGRAD_NOINLINE WeightTile(const WeighedGroups<Real>& from, const Tile<Lane, Dim>& tile)
      : from_(from),
        runs_(from.members.groups, from.pass, tile.first),
        problem(reinterpret_cast<Lane*>(from.scratch) +
                    (from.scratch_starts != nullptr ? from.scratch_starts[tile.first / kWidth<Lane>]
                                                    : runs_.first() * weights_scratch_per_member(tile.dim)),
                runs_.steps(), tile.dim, from.objective) {
    FUSEGRAD_SHARE(crews, i, 0, problem.size()) {
      FUSEGRAD_ONCE(crew) {
        problem[i] = WeightedMember<Lane>();
        problem[i].free = select(present(i), constant<Lane>(1), Lane{});
      }
      problem.set_information(i, information(i));
    }
    problem.whiten();
  }

  [[nodiscard]] FUSEGRAD_KERNEL const Rows<Lane>& groups() const { return runs_.outputs(); }
  [[nodiscard]] FUSEGRAD_KERNEL Rows<Lane> members(Index i) const {
    return look_up(from_.members.groups.order, runs_.inputs(i));
  }

  [[nodiscard]] FUSEGRAD_NOINLINE Mask<Lane> present(Index i) const {
    return !runs_.ended(i) && is_ok(gather<Lane>(from_.members.status, members(i)));
  }

  /// Member i's Y, not whitened, and 0 where it is not present.
  [[nodiscard]] FUSEGRAD_NOINLINE Symmetric<Lane, Dim> information(Index i) const {
    const Dim dim = problem.dim();
    auto y = gather_symmetric<Lane>(from_.information, dim * dim, members(i), dim);
    fill_where(!present(i), y, Lane{});
    return y;
  }

  // NOLINTNEXTLINE(readability-non-const-parameter): it is written to, which clang-tidy misses in a template.
  FUSEGRAD_NOINLINE void store_for_members(double* base, Lane WeightedMember<Lane>::* field) const {
    FUSEGRAD_SHARE(group, i, 0, problem.size()) {
      const Rows<Lane> rows = members(i);
      for (int lane = 0; lane < kWidth<Lane>; ++lane) {
        if (!Lanes<Mask<Lane>>::get(runs_.ended(i), lane))
          base[rows[lane]] = Lanes<Lane>::get(problem[i].*field, lane);
      }
    }
  }

 private:
  const WeighedGroups<Real>& from_;
  RunTile<Lane> runs_;

 public:
  WeightProblem<Lane, Dim> problem;
};

template <class Real>
struct Weigh {
  static constexpr KernelTraits kTraits{.lanes = LaneKind::simd_float64, .fixed_sizes = true, .large = false};

  WeighedGroups<Real> groups;
  double smoothing;
  double* weight;
  double* slack;  ///< The multiplier of each wᵢ ≥ 0, which the pull-back needs

  [[nodiscard]] constexpr const Groups& whole_groups() const { return groups.members.groups; }

  template <class Lane, class Dim>
  FUSEGRAD_KERNEL void operator()(const Tile<Lane, Dim>& tile) const {
    if (find_run(groups.members.groups, groups.pass, tile.first).length == 0) return;
    WeightTile<Lane, Dim, Real> own(groups, tile);
    WeightOptimiser(own.problem, smoothing).run();
    own.store_for_members(weight, &WeightedMember<Lane>::weight);
    own.store_for_members(slack, &WeightedMember<Lane>::slack);
  }
};

/// Finds what `OptimalWeights` needs for its pull-back.
template <class Real>
struct PullBackWeights {
  static constexpr KernelTraits kTraits{.lanes = LaneKind::simd_float64, .large = false};

  WeighedGroups<Real> groups;
  bool smoothed;
  const double* weight;
  const double* slack;
  FusedRows<Real> fused;
  GroupLosses<Real> losses;
  double* response;
  Real* group_term;

  [[nodiscard]] constexpr const Groups& whole_groups() const { return groups.members.groups; }

  template <class Lane, class Dim>
  FUSEGRAD_KERNEL void operator()(const Tile<Lane, Dim>& tile) const {
    const Dim dim = tile.dim;
    if (find_run(groups.members.groups, groups.pass, tile.first).length == 0) return;
    WeightTile<Lane, Dim, Real> own(groups, tile);
    const Operand& grad_mean = losses.grad_mean;
    const Operand& grad_cov = losses.grad_cov;
    const auto p = gather_symmetric<Lane>(fused.cov, dim * dim, own.groups(), dim);
    const auto at_mean = gather_vector<Lane>(grad_mean.as<Real>(), grad_mean.stride, own.groups(), dim);
    const auto at_cov = gather_symmetric<Lane>(grad_cov.as<Real>(), grad_cov.stride, own.groups(), dim);
    const auto mean = gather_vector<Lane>(fused.mean, dim, own.groups(), dim);
    const auto remainder = gather_vector<Lane>(fused.remainder, dim, own.groups(), dim);

    FUSEGRAD_SHARE(crews, i, 0, own.problem.size()) {
      const auto y = own.information(i);
      const auto residual =
          only_on(Vector<Lane, Dim>(dim, Lane{}) < diagonal(y),
                  gather_vector<Lane>(groups.members.rows.mean, groups.members.rows.mean_stride,
                                      own.members(i), dim) -
                      mean - remainder);
      const Lane grad_weight = InformationSum::weight_gradient(y, residual, p, at_mean, at_cov);
      FUSEGRAD_ONCE(crew) {
        auto& member = own.problem[i];
        member.weight = select(own.present(i), gather<Lane>(weight, own.members(i)), Lane{});
        member.slack = select(own.present(i), gather<Lane>(slack, own.members(i)), Lane{});
        member.saved = grad_weight;
      }
    }
    find_responses(own.problem, smoothed);
    own.store_for_members(response, &WeightedMember<Lane>::solution);

    FUSEGRAD_ONCE(crews) {
      Symmetric<Lane, Dim> rise(dim, Lane{});
      for (Index i = 0; i < own.problem.size(); ++i) rise += own.problem[i].solution * own.information(i);
      scatter(group_term, own.groups(), OptimalWeights::term_of_group(groups.objective, p, rise));
    }
  }
};

}  // namespace fusegrad::kernels
