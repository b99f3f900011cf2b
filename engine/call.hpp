#pragma once

#include <cstddef>
#include <vector>

#include "engine/chunks.hpp"
#include "engine/recipe.hpp"
#include "engine/sensors.hpp"
#include "engine/targets.hpp"

namespace fusegrad::engine {

/// One chunk of a call to the runtime. Its estimates go to the back end once, and what each stage makes stays
/// there for the next: fuse, evaluate, pull back.
template <class Real>
class Call {
 public:
  using Results = kernels::GradientRows<Real>;

  Call(const Backend& backend, Workspace& workspace, const Chunk& chunk, const Estimates<Real>& estimates)
      : backend_(backend), workspace_(workspace), chunk_(chunk), given_dim_(estimates.dim) {
    given_ = {.mean = workspace.input(estimates.mean, given_dim_, chunk.members),
              .cov = workspace.input(estimates.cov, given_dim_ * given_dim_, chunk.members),
              .mean_stride = given_dim_,
              .cov_stride = given_dim_ * given_dim_};
  }

  /// Says how the stages that follow are to take the estimates.
  void sense(const Sensors& sensors) {
    dim_ = sensors.kept_dim(static_cast<int>(given_dim_));
    screen_ = screen_of(sensors, static_cast<int>(dim_), workspace_);
    estimates_ = given_;
    if (sensors.axes.empty() && sensors.min_variance == 0) return;
    const kernels::ChooseAxes<Real> choice{.from = given_,
                                           .from_dim = given_dim_,
                                           .axes = workspace_.constant(sensors.axes),
                                           .dim = dim_,
                                           .min_variance = static_cast<Real>(sensors.min_variance),
                                           .mean = workspace_.scratch<double>(members() * dim_),
                                           .cov = workspace_.scratch<Real>(members() * dim_ * dim_)};
    backend_.each_row(choice, members(), workspace_);
    estimates_ = {choice.mean, choice.cov, dim_, dim_ * dim_};
  }

  Results results(const GradientSpans<Real>& out) {
    return {.value = workspace_.output(out.cost, 1, chunk_.members),
            .grad_mean = workspace_.output(out.grad_mean, dim_, chunk_.members),
            .grad_cov = workspace_.output(out.grad_cov, dim_ * dim_, chunk_.members),
            .status = workspace_.output(out.status, 1, chunk_.members)};
  }

  void fuse(const Fusion& fusion, const FusedSpans<Real>& out) {
    fuse(fusion, {.mean = workspace_.output(out.mean, dim_, chunk_.group_rows),
                  .cov = workspace_.output(out.cov, dim_ * dim_, chunk_.group_rows),
                  .count = workspace_.output(out.count, 1, chunk_.group_rows),
                  .status = workspace_.output(out.status, 1, chunk_.group_rows),
                  .member_status = workspace_.output(out.member_status, 1, chunk_.members),
                  .weight = workspace_.output(out.weight, 1, chunk_.members),
                  .remainder = nullptr});
  }

  /// For a later stage only.
  FuseJob<Real> fuse(const Fusion& fusion) {
    return fuse(fusion,
                {.mean = workspace_.scratch<double>(groups() * dim_),
                 .cov = workspace_.scratch<Real>(groups() * dim_ * dim_),
                 .count = workspace_.scratch<Index>(groups()),
                 .status = workspace_.scratch<Status>(groups()),
                 .member_status = workspace_.scratch<Status>(members()),
                 .weight = workspace_.scratch<double>(fusion.rule == Rule::intersection ? members() : 0),
                 .remainder = workspace_.scratch<double>(groups() * dim_)});
  }

  /// The cost of each estimate.
  void evaluate(const Cost& cost, const CheckedTargets<Real>& targets, const Results& out) {
    CostJob<Real> job = targets.place(workspace_, chunk_.members);
    job.estimates = estimates_;
    job.screen = screen_;
    job.out = out;
    evaluate(cost, job);
  }

  /// The cost of each fused estimate. The gate has done its work in the groups.
  kernels::Adjoints<Real> evaluate(const Cost& cost, const CheckedTargets<Real>& targets,
                                   const FuseJob<Real>& fused) {
    CostJob<Real> job = targets.place(workspace_, chunk_.group_rows);
    job.estimates = {fused.fused.mean, fused.fused.cov, dim_, dim_ * dim_};
    job.remainder = fused.fused.remainder;
    job.screen = {.is_angle = screen_.is_angle, .gate = 0};
    job.out = scratch_results(groups());
    evaluate(cost, job);
    return {job.out.value, job.out.grad_mean, job.out.grad_cov, job.out.status};
  }

  kernels::Adjoints<Real> adjoints(const FusedGradients<Real>& given) {
    return {.value = nullptr,
            .grad_mean = workspace_.input(given.grad_mean, dim_, chunk_.group_rows),
            .grad_cov = workspace_.input(given.grad_cov, dim_ * dim_, chunk_.group_rows),
            .status = nullptr};
  }

  void pull_back(const PullBackJob<Real>& job) { backend_.pull_back(job, workspace_); }

  /// Wrappers act on what each estimate's sender gets.
  void apply_wrappers(const Cost& cost, const Results& out) {
    const Recipe::Wrapper all = Recipe::of(cost).combined();
    if (all == Recipe::Wrapper()) return;
    backend_.each_row(kernels::Rescale<Real>{out, dim_, all.scale, all.limit}, members(), workspace_);
  }

 private:
  [[nodiscard]] Index members() const { return chunk_.members.count; }
  [[nodiscard]] Index groups() const { return chunk_.group_rows.count; }

  Results scratch_results(std::size_t rows) {
    return {.value = workspace_.scratch<Real>(rows),
            .grad_mean = workspace_.scratch<Real>(rows * dim_),
            .grad_cov = workspace_.scratch<Real>(rows * dim_ * dim_),
            .status = workspace_.scratch<Status>(rows)};
  }

  FuseJob<Real> fuse(const Fusion& fusion, const kernels::FusedRows<Real>& out) {
    FuseJob<Real> job{.rule = fusion.rule,
                      .weights = fusion.weights,
                      .smoothing = fusion.smoothing,
                      .dim = static_cast<int>(dim_),
                      .members = estimates_,
                      .groups = chunk_.groups,
                      .screen = screen_,
                      .fused = out,
                      .slack = nullptr,
                      .unwrapped = nullptr};
    if (job.optimal_weights()) job.slack = workspace_.scratch<double>(members());
    if (job.screen.is_angle != nullptr) job.unwrapped = workspace_.scratch<double>(members() * dim_);
    backend_.fuse(job, workspace_);
    return job;
  }

  /// `job` lacks only what the cost decides.
  void evaluate(const Cost& cost, CostJob<Real> job) {
    const Recipe& recipe = Recipe::of(cost);
    if (cost.is_expression()) return interpret(recipe, job);
    job.cost = recipe.index;
    job.parameter = recipe.parameters.front();
    job.offset = recipe.offset(job.dim);
    complete_targets(job, cost.info().default_target_variance, workspace_);
    backend_.evaluate(job, workspace_);
  }

  /// The built-in costs that an expression names run first, by their own kernels and with their own default
  /// T.
  void interpret(const Recipe& recipe, CostJob<Real> job) {
    const Program& program = *recipe.program;
    const Results parts = scratch_results(program.parts.size() * job.count);
    for (std::size_t part = 0; part < program.parts.size(); ++part) {
      const std::size_t row = part * job.count;
      CostJob<Real> own = job;
      own.screen.gate = 0;
      own.out = {parts.value + row, parts.grad_mean + row * dim_, parts.grad_cov + row * dim_ * dim_,
                 parts.status + row};
      evaluate(recipe.part(part), own);
    }
    std::vector<double> numbers = recipe.parameters;
    numbers.insert(numbers.end(), program.literals.begin(), program.literals.end());
    const kernels::Tape tape{.code = workspace_.constant(program.code),
                             .length = static_cast<int>(program.code.size()),
                             .numbers = workspace_.constant(numbers),
                             .counts = program.counts,
                             .results = program.results};
    complete_targets(job, 0, workspace_);
    backend_.interpret(TapeJob<Real>{job, tape, parts}, workspace_);
  }

  const Backend& backend_;
  Workspace& workspace_;
  const Chunk& chunk_;
  std::size_t given_dim_;
  kernels::EstimateRows<Real> given_;
  std::size_t dim_ = 0;
  kernels::EstimateRows<Real> estimates_{};
  kernels::Screen screen_{};
};

}  // namespace fusegrad::engine
