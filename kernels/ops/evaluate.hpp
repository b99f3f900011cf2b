/// The operations that compare estimates with targets by a cost.
#pragma once

#include <array>
#include <type_traits>

#include "kernels/linalg/angles.hpp"
#include "kernels/ops/costs/formula.hpp"
#include "kernels/patterns/map.hpp"

namespace fusegrad::kernels {

/// The ports of a cost whose estimates, targets and results have these rows. A target without a covariance
/// gets the cost's own default.
constexpr std::array<Port, 8> cost_ports(Per estimates, Per targets, Per results) {
  return {takes("mean", Form::mean, kD).per(estimates),
          takes("cov", Form::symmetric, kD).per(estimates),
          takes("target_mean", Form::mean, kD).per(targets).or_else(Absent::zero).picked_by("target_index"),
          takes("target_cov", Form::symmetric, kD)
              .per(targets)
              .or_else(Absent::nothing)
              .picked_by("target_index"),
          make_port(PortRole::setting, "params", Form::float64, Extent::p)
              .per(targets == Per::other ? results : targets),
          gives("cost", Form::number).per(results, targets == Per::group ? targets : results),
          gives("status", Form::status).per(results),
          takes("target_index", Form::index).per(targets).or_else(Absent::nothing)};
}

/// Adds a fused mean's remainder to m − t, and wraps its angles.
template <class Lane, class Dim>
FUSEGRAD_NOINLINE void refine_error(const MapJob& job, const Rows<Lane>& rows,
                                    Vector<Wide<Lane>, Dim>& error) {
  if (job.remainder != nullptr)
    error = error + load_vector<Wide<Lane>>(job.remainder, error.dim(), rows, error.dim());
  if (job.screen.is_angle != nullptr) error = error - whole_turns(error, job.screen.is_angle);
}

/// `error` is m − t, before `refine_error`.
template <class Lane, class Dim>
FUSEGRAD_KERNEL Pair<Lane, Dim> pair_of(const MapJob& job, const Rows<Lane>& rows,
                                        const Estimate<Lane, Dim>& estimate,
                                        const Estimate<Lane, Dim>& target, Vector<Wide<Lane>, Dim> error,
                                        bool wants_cov) {
  if (job.remainder != nullptr || job.screen.is_angle != nullptr) refine_error<Lane>(job, rows, error);
  return {.dim = estimate.cov.dim(),
          .mean = estimate.mean,
          .cov = estimate.cov,
          .target_mean = target.mean,
          .target_cov = target.cov,
          .error = narrow<Lane>(error),
          .parameter = job.formula.built_in.parameter,
          .offset = job.formula.built_in.offset,
          .wants_cov = wants_cov};
}

/// Whether q = eᵀ(S + T)⁻¹e passes the gate.
template <class Lane, class Dim>
FUSEGRAD_NOINLINE Lane gate_status(const MapJob& job, const Pair<Lane, Dim>& x) {
  const Cholesky c(x.cov + (job.formula.target_cov_given ? 1.0F : 0.0F) * x.target_cov);
  return first_fault(
      c.status(),
      fault_unless<Lane>(c.solve(x.error).quadratic <= constant<Lane>(job.screen.gate), Status::gated));
}

/// The cost of each estimate, and its gradients at the estimate. `Cost` is as in `evaluate_as`.
template <class Cost = AnyCost>
struct Evaluate {
  static constexpr OperationInfo kInfo{.name = "cost", .takes_cost = true, .takes_sensors = true};
  static constexpr KernelTraits kTraits{.fixed_sizes = true};
  static constexpr auto kPorts = cost_ports(Per::item, Per::item, Per::item);

  template <class Lane, class Dim>
  static FUSEGRAD_KERNEL void apply(Item<Evaluate, Lane, Dim>& x) {
    const auto estimate = gaussian<"mean", "cov">(x);
    const auto target = gaussian<"target_mean", "target_cov">(x);
    const auto pair = pair_of(x.job, x.rows, estimate, target, estimate.mean - target.mean, wants<"cov">(x));
    const Lane gate = x.job.screen.gate > 0 ? gate_status(x.job, pair) : Lane{};
    const auto result = evaluate_as<Cost, AtEstimate>(x.job.formula, pair, x.scratch);
    x.require(first_fault(result.status, gate));
    set_output<"cost">(x, result.value);
    set_gradient<"mean">(x, result.grad_mean);
    set_gradient<"cov">(x, result.grad_cov);
  }
};

/// The rest of that pull-back: the gradients at the target and the parameters. It runs afterwards and only on
/// request, so it neither slows the usual call nor changes its bits.
template <class Cost = AnyCost>
struct PullBackToTarget {
  static constexpr OperationInfo kInfo{.name = "cost at its target"};
  static constexpr KernelTraits kTraits{};
  static constexpr auto kPorts = Evaluate<>::kPorts;

  template <class Lane, class Dim>
  static FUSEGRAD_KERNEL void apply(Item<PullBackToTarget, Lane, Dim>& x) {
    const Formula& formula = x.job.formula;
    x.input_status =
        gather<Lane>(x.job.values[kPort<PullBackToTarget, "status">].template as<Status>(), x.rows);
    const auto estimate = gaussian<"mean", "cov">(x);
    const auto target = gaussian<"target_mean", "target_cov">(x);
    const auto pair =
        pair_of(x.job, x.rows, estimate, target, estimate.mean - target.mean, wants<"target_cov">(x));
    const auto result = evaluate_as<Cost, AtTarget>(formula, pair, x.scratch);
    const Lane weight = constant<Lane>(formula.scale) * gradient_at<"cost">(x);
    x.require(result.status);
    set_gradient<"target_mean">(x, weight * result.grad_mean);
    set_gradient<"target_cov">(x, weight * result.grad_cov);

    const Operand& grad_params = x.job.gradients[kPort<PullBackToTarget, "params">];
    for (std::size_t k = 0; grad_params.data != nullptr && k < grad_params.stride; ++k) {
      const Lane gradient =
          weight * (formula.is_expression ? x.scratch[formula.tape.parameter_gradients[k]]
                                          : AtTarget::parameter_gradient(formula.built_in, pair));
      x.overflow += nan_unless_finite(gradient);
      scatter(grad_params.as<RealOf<Lane>>() + k, x.rows, gradient, grad_params.stride);
    }
  }
};

/// The cost of each estimate against each target. The engine runs it as `Evaluate` on tiles of pairs.
struct Pairwise {
  static constexpr OperationInfo kInfo{
      .name = "pairwise", .pattern = Pattern::pairs, .takes_cost = true, .takes_sensors = true};
  static constexpr auto kPorts = [] {
    const auto [mean, cov, target_mean, target_cov, params, cost, status, target_index] =
        cost_ports(Per::item, Per::other, Per::pair);
    return std::array{
        mean, cov,   target_mean.picked_by({}).or_else(Absent::refused), target_cov.picked_by({}), params,
        cost, status};
  }();
};

/// The cost of each group's fused estimate. Each member gets that cost, and its own gradients. The loss is a
/// sum over the groups, so `grad_cost` has a row for each group.
struct Through {
  static constexpr OperationInfo kInfo{
      .name = "through", .pattern = Pattern::fold, .takes_cost = true, .takes_sensors = true};
  static constexpr auto kPorts = [] {
    const auto [mean, cov, target_mean, target_cov, params, cost, status, target_index] =
        cost_ports(Per::member, Per::group, Per::member);
    return std::array{mean,
                      cov,
                      target_mean,
                      target_cov,
                      params,
                      cost,
                      status,
                      target_index,
                      takes("group", Form::index).per(Per::member),
                      kSenderPort,
                      kWeightPort,
                      kTimeOfMembersPort,
                      kDriftPort,
                      kDriftTimePort,
                      kDriftGroupPort};
  }();
};

}  // namespace fusegrad::kernels
