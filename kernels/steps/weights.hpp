/// The steps that take one whole group in each lane, to find its optimal weights or to differentiate them.
/// They run in float64 whatever the job's precision, which Woodbury's identity needs.
#pragma once

#include "kernels/rules/pull_back.hpp"
#include "kernels/rules/weights/optimise.hpp"
#include "kernels/rules/weights/respond.hpp"
#include "kernels/steps/run_tile.hpp"
#include "kernels/steps/screen.hpp"

namespace fusegrad::kernels {

/// A tile of groups, and the way between their arrays and a `WeightProblem`.
template <class Lane, class Dim, class Real>
class WeightTile {
 public:
  FUSEGRAD_KERNEL WeightTile(const Work<Real>& work, Index first)
      : work_(work),
        tile_(work.groups, work.pass, first),
        problem(reinterpret_cast<Lane*>(work.scratch) + (work.pass.room != nullptr
                                                             ? work.pass.room[first / kWidth<Lane>]
                                                             : tile_.first() * weights_room_each(work.dim)),
                tile_.steps(), Dim(work.dim), work.weights) {
    for (Index i = 0; i < problem.size(); ++i) {
      problem[i] = WeightedMember<Lane>();
      problem[i].free = select(present(i), constant<Lane>(1), Lane{});
      problem.set_information(i, information(i));
    }
    problem.whiten();
  }

  [[nodiscard]] FUSEGRAD_KERNEL const Rows<Lane>& groups() const { return tile_.outputs(); }
  [[nodiscard]] FUSEGRAD_KERNEL Rows<Lane> members(Index i) const {
    return look_up(work_.groups.order, tile_.inputs(i));
  }

  [[nodiscard]] FUSEGRAD_KERNEL Mask<Lane> present(Index i) const {
    return !tile_.ended(i) && is_ok(gather<Lane>(work_.fused.member_status, members(i)));
  }

  /// Member i's Y, not whitened, and 0 where it is not present.
  [[nodiscard]] FUSEGRAD_KERNEL Symmetric<Lane, Dim> information(Index i) const {
    auto y = matrix(work_.information, members(i));
    fill_where(!present(i), y, Lane{});
    return y;
  }

  /// The symmetric part, in float64.
  [[nodiscard]] FUSEGRAD_SHARED Symmetric<Lane, Dim> matrix(const Real* base, const Rows<Lane>& rows) const {
    const Dim dim(work_.dim);
    Symmetric<Lane, Dim> a(dim);
    for (int i = 0; i < dim; ++i) {
      for (int j = 0; j <= i; ++j) {
        a(i, j) = 0.5 * (gather<Lane>(base + i * dim + j, rows, dim * dim) +
                         gather<Lane>(base + j * dim + i, rows, dim * dim));
      }
    }
    return a;
  }

  FUSEGRAD_KERNEL void store_for_groups(Real* base, const Symmetric<Lane, Dim>& a) const {
    const std::size_t dim = work_.dim;
    for (int lane = 0; lane < kWidth<Lane>; ++lane) {
      for (std::size_t k = 0; k < dim * dim; ++k) {
        base[groups()[lane] * dim * dim + k] =
            static_cast<Real>(Lanes<Lane>::get(entry(a, k / dim, k % dim), lane));
      }
    }
  }

  // NOLINTNEXTLINE(readability-non-const-parameter): it is written to, which clang-tidy misses in a template.
  FUSEGRAD_KERNEL void store_for_members(double* base, Lane WeightedMember<Lane>::* field) const {
    for (Index i = 0; i < problem.size(); ++i) {
      const Rows<Lane> rows = members(i);
      for (int lane = 0; lane < kWidth<Lane>; ++lane) {
        if (!Lanes<Mask<Lane>>::get(tile_.ended(i), lane))
          base[rows[lane]] = Lanes<Lane>::get(problem[i].*field, lane);
      }
    }
  }

 private:
  const Work<Real>& work_;
  RunTile<Lane> tile_;

 public:
  WeightProblem<Lane, Dim> problem;
};

struct Weigh {
  static constexpr LaneKind kLanes = LaneKind::simd_float64;
  static constexpr bool kFixedSizes = true;

  template <class Lane, class Dim, class Real>
  static FUSEGRAD_KERNEL void run(const Work<Real>& work, Index first, Index /*count*/) {
    if (find_run(work.groups, work.pass, first).length == 0) return;
    WeightTile<Lane, Dim, Real> tile(work, first);
    WeightOptimiser(tile.problem, work.smoothing).run();
    tile.store_for_members(work.fused.weight, &WeightedMember<Lane>::weight);
    tile.store_for_members(work.slack, &WeightedMember<Lane>::slack);
  }
};

/// Fills `response` and `shared_response`.
struct PullBackWeights {
  static constexpr LaneKind kLanes = LaneKind::simd_float64;
  static constexpr bool kFixedSizes = false;

  template <class Lane, class Dim, class Real>
  static FUSEGRAD_KERNEL void run(const Work<Real>& work, Index first, Index /*count*/) {
    const Dim dim(work.dim);
    if (find_run(work.groups, work.pass, first).length == 0) return;
    WeightTile<Lane, Dim, Real> tile(work, first);
    const auto fused = tile.matrix(work.fused.cov, tile.groups());
    Vector<Lane, Dim> grad_mean(dim);
    for (int k = 0; k < dim; ++k)
      grad_mean[k] = gather<Lane>(work.adjoints.grad_mean + k, tile.groups(), dim);
    const auto pull = fused * grad_mean;
    const auto spread = sandwich(fused, tile.matrix(work.adjoints.grad_cov, tile.groups()));

    for (Index i = 0; i < tile.problem.size(); ++i) {
      const auto y = tile.information(i);
      auto& member = tile.problem[i];
      member.weight = select(tile.present(i), gather<Lane>(work.fused.weight, tile.members(i)), Lane{});
      member.slack = select(tile.present(i), gather<Lane>(work.slack, tile.members(i)), Lane{});
      member.saved = dot(pull, y * residual(work, tile.members(i), tile.groups(), y)) - dot(spread, y);
    }
    find_responses(tile.problem);
    tile.store_for_members(work.response, &WeightedMember<Lane>::solution);

    Symmetric<Lane, Dim> rise(dim, Lane{});
    for (Index i = 0; i < tile.problem.size(); ++i) rise += tile.problem[i].solution * tile.information(i);
    tile.store_for_groups(work.shared_response, shared_response(work.weights, fused, rise));
  }

 private:
  /// 0 on the axes about which the member says nothing.
  template <class Real, class Lane, class Dim>
  static FUSEGRAD_KERNEL Vector<Lane, Dim> residual(const Work<Real>& work, const Rows<Lane>& members,
                                                    const Rows<Lane>& groups, const Symmetric<Lane, Dim>& y) {
    const Dim dim = y.dim();
    Vector<Lane, Dim> r(dim);
    for (int k = 0; k < dim; ++k) {
      const Lane rough =
          gather<Lane>(work.members.mean + k, members, dim) - gather<Lane>(work.fused.mean + k, groups, dim);
      r[k] = select(y(k, k) > 0, rough - gather<Lane>(work.fused.remainder + k, groups, dim), Lane{});
    }
    return r;
  }
};

}  // namespace fusegrad::kernels
