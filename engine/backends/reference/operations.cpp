/// The operations on each item by itself.
#include <map>
#include <numbers>

#include "engine/backends/reference/item.hpp"
#include "engine/memory/process.hpp"
#include "fusegrad/cost.hpp"
#include "kernels/ops/list.hpp"

namespace fusegrad::engine::reference {
namespace {

void transform(const Item& x) {
  const Gaussian estimate = x.gaussian("mean", "cov");
  const Matrix a = x.input("matrix");
  const Gaussian noise = x.gaussian("offset", "noise");
  const Matrix bound = times(a.cwiseAbs(), estimate.cov.diagonal().cwiseSqrt());
  x.set_output("new_mean", times(a, estimate.mean) + noise.mean);
  x.set_output("new_cov", clamped(sandwich(a, estimate.cov), bound.cwiseAbs2()) + noise.cov);
  if (!x.job.pulls_back) return;

  const Matrix grad_mean = x.gradient_at("new_mean");
  const Matrix grad_cov = x.gradient_at("new_cov");
  x.set_gradient("mean", times(a.transpose(), grad_mean));
  x.set_gradient("cov", sandwich(a.transpose(), grad_cov));
  x.set_gradient("matrix",
                 times(grad_mean, estimate.mean.transpose()) + 2 * times(times(grad_cov, a), estimate.cov));
  x.set_gradient("offset", grad_mean);
  x.set_gradient("noise", grad_cov);
}

/// The pull-back goes step by step through e, S Hᵀ, C and K, and not by the kernels' closed forms.
void update(const Item& x) {
  const Gaussian prior = x.gaussian("mean", "cov");
  Gaussian seen = x.gaussian("measured_mean", "measured_cov", true);
  Matrix h = x.input("matrix");
  const Axes measured = measured_axes(seen.cov);
  for (Eigen::Index i = 0; i < h.rows(); ++i) {  // An unmeasured axis becomes a sighting of nothing.
    if (std::isfinite(seen.cov(i, i))) continue;
    h.row(i).setZero();
    seen.cov(i, i) = 1;
  }
  const Matrix cross = times(prior.cov, h.transpose());
  const Factors c = factorise(times(h, cross) + seen.cov, x.limits);
  const Matrix error = seen.mean - times(h, prior.mean);
  const Matrix gain = times(cross, c.inverse);
  const Matrix kept = Matrix::Identity(h.cols(), h.cols()) - times(gain, h);
  const Matrix cov = clamped(sandwich(kept, prior.cov) + sandwich(gain, seen.cov), prior.cov.diagonal());
  x.set_output("new_mean", prior.mean + times(gain, error));
  x.set_output("new_cov", cov);
  x.set_output("cost",
               number((times(c.inverse_lower, error).squaredNorm() + c.log_det +
                       static_cast<Number>(measured.size()) * std::log(2 * std::numbers::pi_v<Number>)) /
                      2));
  if (!x.job.pulls_back) return;

  const Matrix grad_mean = x.gradient_at("new_mean");
  const Matrix grad_cov = x.gradient_at("new_cov");
  const Number grad_cost = x.gradient_at("cost")(0, 0);
  const Matrix weighted_error = times(c.inverse, error);
  const Matrix grad_error = times(gain.transpose(), grad_mean) + grad_cost * weighted_error;
  const Matrix grad_cross =
      times(grad_mean, weighted_error.transpose());  // Joseph's form is stationary in K.
  const Matrix weight = invert_block(times(h, cross) + seen.cov, measured, x.limits);
  const Matrix grad_c =
      symmetric_part(grad_cost / 2 * (weight - times(weighted_error, weighted_error.transpose())) -
                     times(gain.transpose(), grad_cross));
  x.set_gradient("mean", grad_mean - times(h.transpose(), grad_error));
  x.set_gradient(
      "cov", sandwich(kept.transpose(), grad_cov) + times(grad_cross, h) + sandwich(h.transpose(), grad_c));
  x.set_gradient("measured_mean", grad_error);
  x.set_gradient("measured_cov", sandwich(gain.transpose(), grad_cov) + grad_c);
  x.set_gradient("matrix", times(grad_cross.transpose(), prior.cov) + 2 * times(grad_c, cross.transpose()) -
                               times(grad_error, prior.mean.transpose()) -
                               2 * times(times(gain.transpose(), grad_cov), cov));
}

void invert(const Item& x) {
  const Gaussian estimate = x.gaussian("mean", "cov", true);
  const Matrix inverse = invert_block(estimate.cov, measured_axes(estimate.cov), x.limits);
  const Matrix solved = times(inverse, estimate.mean);
  x.set_output("new_mean", solved);
  x.set_output("new_cov", inverse);
  if (!x.job.pulls_back) return;

  const Matrix grad_mean = times(inverse, x.gradient_at("new_mean"));
  x.set_gradient("mean", grad_mean);
  x.set_gradient("cov", -sandwich(inverse, x.gradient_at("new_cov")) - times(grad_mean, solved.transpose()));
}

Evaluation cost_of_estimate(const Item& x, bool at_target) {
  const kernels::Operand remainders{const_cast<double*>(x.job.remainder),
                                    static_cast<std::size_t>(x.job.sizes.d())};
  const Vector remainder = x.job.remainder != nullptr ? read<double>(remainders, x.row, x.job.sizes.d(), 1)
                                                      : Matrix::Zero(x.job.sizes.d(), 1);
  return cost_against_target(x, x.gaussian("mean", "cov"), remainder, at_target);
}

void cost(const Item& x) {
  const Evaluation result = cost_of_estimate(x, false);
  x.set_output("cost", number(result.value));
  x.set_gradient("mean", result.grad_mean);
  x.set_gradient("cov", result.grad_cov);
}

void cost_at_target(const Item& x) {
  if (x.status() != Status::ok) throw Fault{x.status()};
  const Evaluation result = cost_of_estimate(x, true);
  const Number weight = x.job.formula.scale * x.gradient_at("cost")(0, 0);
  x.set_gradient("target_mean", weight * result.grad_mean);
  x.set_gradient("target_cov", weight * result.grad_cov);
  if (x.wants("params")) x.set_gradient("params", weight * result.parameter_gradients);
}

}  // namespace

Evaluation cost_against_target(const Item& item, const Gaussian& estimate, const Vector& remainder,
                               bool at_target) {
  const kernels::MapJob& job = item.job;
  const Gaussian target = item.gaussian("target_mean", "target_cov");
  const Vector error = wrap_angles(estimate.mean - target.mean + remainder, job.screen);
  const auto built_in = [&](const kernels::BuiltIn& cost) {
    const Gaussian own{target.mean, job.formula.target_cov_given
                                        ? target.cov
                                        : Matrix(cost.default_target_variance *
                                                 Matrix::Identity(job.sizes.d(), job.sizes.d()))};
    const Pair pair{estimate, own, error, cost.parameter, item.limits};
    const std::string_view name = costs()[cost.cost].name;
    return at_target ? evaluate_at_target(name, pair, item.wants("target_cov")) : evaluate(name, pair);
  };
  const kernels::Tape& tape = job.formula.tape;
  std::vector<Evaluation> parts;
  for (const kernels::BuiltIn& part : std::span(tape.parts, tape.part_count)) parts.push_back(built_in(part));
  const std::size_t gradient_count =
      at_target && item.wants("params") ? item.row_size_of_gradient("params") : 0;
  Evaluation result = job.formula.is_expression
                          ? interpret(tape, {estimate, target, error, 0, item.limits}, parts, gradient_count)
                          : built_in(job.formula.built_in);
  if (job.screen.gate > 0) {
    const Factors c =
        factorise(estimate.cov + (job.formula.target_cov_given ? 1 : 0) * target.cov, item.limits);
    if (times(c.inverse_lower, error).squaredNorm() > job.screen.gate) throw Fault{Status::gated};
  }
  return result;
}

void map(MappedOperation operation, const MapJob& job, Items items) {
  static const std::map<std::string_view, void (*)(const Item&)> kOperations{
      {"cost", cost},           {"cost at its target", cost_at_target},
      {"transform", transform}, {"update", update},
      {"invert", invert},       {"to_common", to_common},
      {"predict", predict}};
  kernels::MappedOperations::visit(operation.position, [&]<class Op>(Op) {
    for (Index at = 0; at < items.count; ++at) {
      check_for_interrupt();
      const Item item(job, Op::kPorts, operation.precision, items.list != nullptr ? items.list[at] : at);
      item.status() = attempt([&] { kOperations.at(Op::kInfo.name)(item); }, item.results());
    }
  });
}

}  // namespace fusegrad::engine::reference
