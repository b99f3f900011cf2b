#include "host/calibration/likelihood.hpp"

#include <cmath>
#include <limits>
#include <numeric>
#include <random>

#include <Eigen/Cholesky>

#include "host/arrays/array_rows.hpp"
#include "host/arrays/chi_squared.hpp"
#include "host/arrays/forms.hpp"

namespace fusegrad::host {
namespace {

Operation operation_of(const Problem& problem, Index senders, const Sample& sample) {
  const Operation& settings = problem.settings;
  Operation operation{.name = "track",
                      .sensors = {.angles = settings.sensors.angles},
                      .names = StateSpace(settings.names, settings.sensors).kept(),
                      .motion = settings.motion,
                      .correct = settings.correct,
                      .compares_rotations = true};
  std::vector<std::string>& models = operation.correct.models;
  if (models.size() > 1) {
    models.resize(std::max<std::size_t>(models.size(), senders));
    models = picked(models, 1, sample.sender);
    if (std::ranges::adjacent_find(models, std::not_equal_to()) == models.end() && !models.empty())
      models.resize(1);
    if (std::ranges::count(models, "") == std::ssize(models))
      models = settings.correct.models;  // The engine needs some.
  }
  if (problem.evidence == Evidence::innovation) {
    operation.motion.max_age = std::numeric_limits<double>::infinity();  // Each segment is a group already.
    operation.motion.smooth = false;
    operation.motion.restart_after = 0;  // The cost must be smooth, so the doubts see to outliers.
    operation.motion.outliers = Outliers::keep;
    return operation;
  }
  operation.motion = {};
  operation.name = problem.evidence == Evidence::targets ? "cost" : "through";
  operation.cost = Cost(problem.evidence == Evidence::targets ? "nll" : "disagreement");
  if (problem.evidence == Evidence::disagreement) operation.fusion = Rule::information;
  return operation;
}

/// An infinite variance counts 0.
double finite_part(double entry) { return std::isinf(entry) ? 0 : entry; }

}  // namespace

Likelihood::Likelihood(const Problem& problem, Unknowns unknowns, Sample sample)
    : problem_(problem),
      unknowns_(std::move(unknowns)),
      sample_(std::move(sample)),
      plan_(operation_of(problem, unknowns_.senders(), sample_)),
      group_sizes_(sample_.size()),
      numbers_(counting(sample_.size())),
      times_(sample_.time) {
  for (const Index group : sample_.group) ++group_sizes_[group];
  const auto first = std::ranges::find_if(sample_.time, [](double time) { return std::isfinite(time); });
  for (double& time : times_) time -= first != sample_.time.end() ? *first : 0;
}

Likelihood::Inputs Likelihood::inputs_at(const Point& point, bool smooth) {
  const std::size_t count = sample_.size();
  Inputs inputs{.tables = unknowns().at(point), .own = {}, .arrays = problem_.targets};
  ArrayViews& arrays = inputs.arrays;
  arrays["mean"] = {sample_.mean.values(), {count, sample_.dim()}};
  arrays["cov"] = sample_.cov.values();
  const bool drifts = problem_.models_drift && std::ranges::any_of(inputs.tables.at("drift").values,
                                                                   [](double share) { return share != 0; });
  for (const auto& [name, table] : inputs.tables) {
    if (name.starts_with("drift") && !drifts) continue;
    if (belongs_to_the_motion(name)) {
      if (problem_.evidence == Evidence::innovation) arrays[name] = {table.values, table.shape};
      continue;
    }
    std::vector<std::size_t> shape = table.shape;
    shape.front() = count;
    arrays[name] = {inputs.own.by_name[name].emplace<std::vector<double>>(
                        picked(table.values, width_of(table, name), sample_.sender)),
                    shape};
  }
  widen_outliers(inputs);
  if (drifts) arrays["drift_group"] = sample_.sender;
  if (!sample_.sighting_error.empty()) arrays["sighting_error"] = {sample_.sighting_error, {count, 3}};
  if (plan_.operation().correct.models.size() > 1) arrays["sender"] = numbers_;
  if (problem_.evidence == Evidence::innovation || drifts) arrays["time"] = {times_, {count}};
  poses_.move(inputs.tables.at("delay").values, smooth);
  if (sample_.pose_size() > 0) arrays["pose"] = {poses_.mean, {count, sample_.pose_size()}};
  if (!poses_.cov.empty()) arrays["pose_cov"] = poses_.cov;
  truth_.move(inputs.tables.at("delay").values, smooth);
  if (problem_.truth != nullptr) arrays["target_mean"] = {truth_.mean, {count, common_dim_}};
  if (!truth_.cov.empty()) arrays["target_cov"] = {truth_.cov, {count, common_dim_, common_dim_}};
  const auto is_one_for_each = [&](const auto& array) {
    return array.second.size > common_dim_ * (array.first == "target_cov" ? common_dim_ : 1);
  };
  if (problem_.evidence != Evidence::targets) arrays["group"] = sample_.group;
  if (std::ranges::any_of(problem_.targets, is_one_for_each)) arrays["target_index"] = sample_.object;
  return inputs;
}

/// A doubt widens only the white part.
void Likelihood::widen_outliers(Inputs& inputs) const {
  auto& scale = std::get<std::vector<double>>(inputs.own.by_name.at("scale"));
  auto& shares = std::get<std::vector<double>>(inputs.own.by_name["drift"]);
  for (std::size_t i = 0; i < sample_.size(); ++i) {
    const double factor = 1 + (sample_.doubt[i] - 1) * (shares.empty() ? 1 : 1 - shares[i]);
    for (double& own : std::span(scale).subspan(i * sample_.dim(), sample_.dim())) own *= factor;
    if (!shares.empty()) shares[i] /= factor;
  }
}

Results Likelihood::convert(const ArrayViews& arrays) const {
  const Operation& own = plan_.operation();
  return problem_.runtime.apply(
      {.name = "to_common", .sensors = own.sensors, .names = own.names, .correct = own.correct},
      only(arrays, {"mean", "cov", "sender", "bias", "scale", "mount", "lever", "pose", "pose_cov",
                    "correct_params", "sighting_error"}));
}

std::vector<std::string> Likelihood::wanted_of(const Inputs& inputs) const {
  std::vector<std::string> wanted{"log_det", "common_cov", "common_grad_mean", "common_grad_cov"};
  for (const char* name : {"bias", "scale", "delay", "mount", "lever", "correct_params", "pose", "pose_cov",
                           "process_noise", "motion_params"}) {
    if (inputs.arrays.contains(name)) wanted.emplace_back(name);
  }
  if (unknowns_.learns("drift")) wanted.insert(wanted.end(), {"drift", "drift_time"});
  if (plan_.space().orientation()) wanted.emplace_back("common_mean");
  for (const char* name : {"target_mean", "target_cov"}) {
    if (problem_.truth != nullptr && inputs.arrays.contains(name)) wanted.emplace_back(name);
  }
  return wanted;
}

Likelihood::Evaluation Likelihood::evaluate(const Point& point, Inputs inputs) {
  const std::vector<double> minus_one{-1};
  inputs.arrays["grad_log_det"] = minus_one;
  Evaluation found{.point = point,
                   .gradient = Eigen::VectorXd::Zero(point.size()),
                   .dim = common_dim_,
                   .results = plan_.run(problem_.runtime, inputs.arrays, wanted_of(inputs))};
  finish_gradients(inputs, found.results);
  if (unknowns_.learns("drift")) finish_gradients_of_drifts(inputs, found.results);
  found.shares = take<double>(inputs.own, "drift");

  const std::vector<double>& costs = found.results.get<double>("cost");
  const std::vector<double>& log_dets = found.results.get<double>("log_det");
  long double sum = 0;
  for (std::size_t i = 0; i < costs.size(); ++i)
    sum += costs[i] / (problem_.evidence == Evidence::disagreement ? members_with(i) : 1) - log_dets[i];
  const bool all_valid =
      std::ranges::count(found.results.get<Status>("status"), Status::ok) == std::ssize(costs);
  found.cost = all_valid ? static_cast<double>(sum) : std::numeric_limits<double>::infinity();
  each_gradient(found, [&](Index sender, const Eigen::VectorXd& gradients) {
    found.gradient.segment(unknowns().first_of(sender), gradients.size()) += gradients;
  });
  for (Eigen::Index k = 0; k < point.size(); ++k) {
    const Unknowns::Unknown& unknown = unknowns()[k];
    if (unknown.sender == kAllSenders) {
      std::span parts(found.results.get<double>("grad_" + unknown.input));
      const bool is_of_motion = belongs_to_the_motion(unknown.input);
      if (is_of_motion) parts = parts.subspan(unknown.column, unknown.count);
      for (const double part : parts) found.gradient[k] += std::isnan(part) ? 0 : part;
      if (is_of_motion && unknown.is_logarithm())
        found.gradient[k] *= inputs.tables.at(unknown.input).values[unknown.column];
    }
    if (unknown.is_logarithm() && std::abs(point[k]) > Unknowns::kLargestLogarithm) found.gradient[k] = 0;
  }
  problem_.on_evaluation(sample_.size(), found.cost);
  return found;
}

/// Adds to each delay's gradient what moves with the pose and the target, and takes each scale's gradient at
/// its logarithm.
void Likelihood::finish_gradients(const Inputs& inputs, Results& results) const {
  const std::vector<double> grad_pose = take<double>(results, "grad_pose");
  const std::vector<double> grad_pose_cov = take<double>(results, "grad_pose_cov");
  const std::vector<double> grad_target = take<double>(results, "grad_target_mean");
  const std::vector<double> grad_target_cov = take<double>(results, "grad_target_cov");
  for (std::size_t i = 0;
       double& gradient : std::get<std::vector<double>>(results.by_name.at("grad_delay"))) {
    gradient +=
        poses_.grad_delay(i, grad_pose, grad_pose_cov) + truth_.grad_delay(i, grad_target, grad_target_cov);
    ++i;
  }
  if (const auto& orientation = plan_.space().orientation(); orientation && orientation->is_vector()) {
    give_torques(*orientation, common_dim_, results.get<double>("common_mean"),
                 std::get<std::vector<double>>(results.by_name.at("common_grad_mean")));
  }
  auto& grad_scale = std::get<std::vector<double>>(results.by_name.at("grad_scale"));
  std::ranges::transform(grad_scale, inputs.own.get<double>("scale"), grad_scale.begin(), std::multiplies());
}

/// Takes those at the drifts to their unknowns, and leaves at a scale what belongs to its white part.
void Likelihood::finish_gradients_of_drifts(const Inputs& inputs, Results& results) const {
  auto& grad_scale = std::get<std::vector<double>>(results.by_name.at("grad_scale"));
  auto& grad_drift = std::get<std::vector<double>>(results.by_name.at("grad_drift"));
  auto& grad_time = std::get<std::vector<double>>(results.by_name.at("grad_drift_time"));
  const std::vector<double>& shares = inputs.own.get<double>("drift");
  const std::vector<double>& times = inputs.tables.at("drift_time").values;
  const std::vector<double>& of_senders = inputs.tables.at("drift").values;
  std::vector<bool> learns_scale(unknowns_.senders());
  for (Index sender = 0; sender < unknowns_.senders(); ++sender)
    learns_scale[sender] = unknowns_.learns_scale(sender);
  for (std::size_t i = 0; i < sample_.size(); ++i) {
    const Index sender = sample_.sender[i];
    if (!unknowns_.drift_of(sender)) {
      grad_drift[i] = grad_time[i] = 0;
      continue;
    }
    const std::span axes = std::span(grad_scale).subspan(i * sample_.dim(), sample_.dim());
    const double at_all = std::reduce(axes.begin(), axes.end());
    const double at_drift = shares[i] * (at_all + (1 - shares[i]) * grad_drift[i]);
    grad_drift[i] = at_drift - (learns_scale[sender] ? 0 : of_senders[sender] * at_all);
    grad_time[i] *= times[sender];
    for (double& own : axes) own -= at_drift / static_cast<double>(axes.size());
  }
}

void Likelihood::each_gradient(const Evaluation& found,
                               const std::function<void(Index, const Eigen::VectorXd&)>& visit) const {
  const std::size_t count = sample_.size();
  if (count == 0) return;
  std::vector<std::span<const double>> arrays(unknowns().first_of(unknowns().senders()));
  for (Eigen::Index k = 0; k < std::ssize(arrays); ++k)
    arrays[k] = found.results.get<double>("grad_" + unknowns()[k].input);
  const std::vector<Eigen::Matrix3d> slopes = unknowns().slopes_of_angles(found.point);
  Eigen::VectorXd gradients;
  for (std::size_t i = 0; i < count; ++i) {
    const Index sender = sample_.sender[i];
    const Eigen::Index first = unknowns().first_of(sender);
    gradients.resize(unknowns().first_of(sender + 1) - first);
    for (Eigen::Index k = 0; k < gradients.size(); ++k) {
      const Unknowns::Unknown& unknown = unknowns()[first + k];
      const auto own =
          arrays[first + k].subspan(i * (arrays[first + k].size() / count) + unknown.column, unknown.count);
      gradients[k] = std::reduce(own.begin(), own.end());
    }
    for (Eigen::Index k = 0; k < gradients.size() && !slopes.empty(); ++k) {
      if (unknowns().starts_a_rotation(first + k))
        gradients.segment<3>(k) = slopes[first + k].transpose() * gradients.segment<3>(k);
    }
    if (gradients.allFinite()) visit(sender, gradients);
  }
}

const Likelihood::Evaluation& Likelihood::at(const Point& point, bool smooth) {
  if (latest_.dim == 0 || latest_.point != point || (latest_is_smooth_ && !smooth)) {
    latest_ = evaluate(point, inputs_at(point, smooth));
    latest_is_smooth_ = smooth;
  }
  return latest_;
}

Eigen::VectorXd Likelihood::gradient_without(const std::vector<Index>& messages, const Point& point) {
  std::vector<double> covs = sample_.cov.values();
  const std::size_t dim = sample_.dim();
  for (const Index i : messages) {
    for (std::size_t axis = 0; axis < dim; ++axis) covs[(i * dim + axis) * dim + axis] = INFINITY;
  }
  Inputs inputs = inputs_at(point, true);
  inputs.arrays["cov"] = covs;
  return evaluate(point, std::move(inputs)).gradient;
}

Point Likelihood::change_unknowns(Unknowns others, const Point& point) {
  Point moved = Point::Zero(others.size());
  std::vector<bool> is_held(others.size());
  for (Eigen::Index k = 0; k < others.size(); ++k) {
    const std::optional<Eigen::Index> before =
        unknowns_.find(others[k].input, others[k].sender, others[k].column);
    moved[k] = before ? point[*before] : 0;
    is_held[k] = before && holds(*before);
  }
  unknowns_ = std::move(others);
  is_held_ = std::move(is_held);
  latest_ = {};
  return moved;
}

std::vector<Eigen::MatrixXd> Likelihood::information(const Point& point) {
  const auto dim = static_cast<Eigen::Index>(sample_.dim());
  Inputs inputs = inputs_at(point);
  std::vector<double> scale = inputs.tables.at("scale").values;
  for (std::size_t at = 0; problem_.models_drift && at < scale.size(); ++at)
    scale[at] *= 1 - inputs.tables.at("drift").values[at / dim];
  std::vector<double> means = sample_.mean.values();
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): the same data gives the same fit.
  std::normal_distribution<double> normal;
  Eigen::LDLT<Eigen::MatrixXd> factors(dim);
  Eigen::VectorXd noise(dim);
  for (std::size_t i = 0; i < sample_.size(); ++i) {
    factors.compute(Eigen::MatrixXd::Map(sample_.cov[i].data(), dim, dim).unaryExpr(&finite_part));
    for (Eigen::Index j = 0; j < dim; ++j)
      noise[j] = normal(random) * std::sqrt(std::abs(factors.vectorD()[j]));
    noise = factors.transpositionsP().transpose() * (factors.matrixL() * noise);
    for (Eigen::Index j = 0; j < dim; ++j)
      means[i * dim + j] += noise[j] * std::sqrt(scale[sample_.sender[i] * dim + j]);
  }
  std::vector<Eigen::MatrixXd> sums;
  for (Index sender = 0; sender < unknowns().senders(); ++sender) {
    const Eigen::Index size = unknowns().first_of(sender + 1) - unknowns().first_of(sender);
    sums.emplace_back(Eigen::MatrixXd::Zero(size, size));
  }
  inputs.arrays["mean"].data = means.data();
  each_gradient(evaluate(point, std::move(inputs)), [&](Index sender, const Eigen::VectorXd& gradients) {
    sums[sender].noalias() += gradients * gradients.transpose();
  });
  return sums;
}

Likelihood::Screening Likelihood::screen(const Point& point, double gate, bool restarts) {
  MovingRows poses = MovingRows::poses(problem_.settings.poses.get(), sample_);
  MovingRows truth = MovingRows::targets(problem_.truth, sample_);
  Inputs inputs = inputs_at(point);
  for (MovingRows* fresh : {&poses, &truth}) fresh->move(inputs.tables.at("delay").values, false);
  ArrayViews& arrays = inputs.arrays;
  if (sample_.pose_size() > 0) arrays["pose"].data = poses.mean.data();
  if (problem_.truth != nullptr) arrays["target_mean"].data = truth.mean.data();

  Screening found;
  if (problem_.evidence == Evidence::disagreement) {
    found.status = gate_groups(arrays, gate);
  } else {
    Operation gated = plan_.operation();
    gated.sensors.gate = gate;
    if (problem_.evidence == Evidence::innovation) {
      gated.motion = problem_.settings.motion;
      gated.motion.smooth = false;
      if (!restarts) gated.motion.restart_after = 0;
    }
    Results results = Plan(gated).run(problem_.runtime, arrays);
    found = {take<Status>(results, "status"), take<Index>(results, "segment")};
  }
  for (std::size_t i = 0; i < sample_.size(); ++i) {
    for (const Status earlier : {truth.lacks(i) ? Status::no_target : Status::ok,
                                 poses.lacks(i) ? Status::no_pose : Status::ok, sample_.status[i]}) {
      if (earlier != Status::ok) found.status[i] = earlier;
    }
  }
  return found;
}

/// The engine's gate leaves two members of each group. If those disagree too, neither can be trusted.
std::vector<Status> Likelihood::gate_groups(const ArrayViews& arrays, double gate) const {
  Operation fuse = plan_.operation();
  fuse.name = "fuse";
  fuse.cost.reset();
  fuse.sensors.gate = gate;
  Results fused = Plan(fuse).run(problem_.runtime, arrays, {"agreement", "freedom"});
  std::vector<Status> status = take<Status>(fused, "member_status");
  const std::vector<double> limits = gate_limits(gate, common_dim_);
  for (std::size_t i = 0; gate > 0 && i < status.size(); ++i) {
    const Index group = sample_.group[i];
    if (status[i] != Status::ok || fused.get<Index>("count")[group] != 2) continue;
    if (fused.get<double>("agreement")[group] > limits[fused.get<Index>("freedom")[group]])
      status[i] = Status::gated;
  }
  return status;
}

void Likelihood::Evaluation::residual(std::size_t message, double* to) const {
  const double* cov = &results.get<double>("common_cov")[message * dim * dim];
  const double* weighted = &results.get<double>("common_grad_mean")[message * dim];
  for (std::size_t i = 0; i < dim; ++i) {
    to[i] = 0;
    for (std::size_t j = 0; j < dim; ++j) to[i] += finite_part(cov[i * dim + j]) * weighted[j];
  }
}

double Likelihood::Evaluation::squared_residual(std::size_t message) const {
  const double* cov = &results.get<double>("common_cov")[message * dim * dim];
  const double* weighted = &results.get<double>("common_grad_mean")[message * dim];
  double sum = 0;
  for (std::size_t k = 0; k < dim * dim; ++k)
    sum += weighted[k / dim] * finite_part(cov[k]) * weighted[k % dim];
  return sum;
}

/// The gradient u at the mean has the covariance 2 ∂cost/∂S + u uᵀ.
void Likelihood::Evaluation::whitened_residual(std::size_t message, std::span<double> to) const {
  const auto size = static_cast<Eigen::Index>(dim);
  const auto u = Eigen::VectorXd::Map(&results.get<double>("common_grad_mean")[message * dim], size);
  Eigen::MatrixXd spread =
      2 * Eigen::MatrixXd::Map(&results.get<double>("common_grad_cov")[message * dim * dim], size, size);
  spread.noalias() += u * u.transpose();
  const double* cov = &results.get<double>("common_cov")[message * dim * dim];
  std::vector<Eigen::Index> tested;
  for (Eigen::Index axis = 0; axis < size; ++axis) {
    if (spread(axis, axis) * cov[axis * (size + 1)] > 1e-9) tested.push_back(axis);
  }
  std::ranges::fill(to, NAN);
  const Eigen::LLT<Eigen::MatrixXd> factors(spread(tested, tested));
  if (factors.info() == Eigen::Success)
    Eigen::VectorXd::Map(to.data(), size)(tested) =
        Eigen::VectorXd(factors.matrixL().solve(Eigen::VectorXd(u(tested))));
}

/// With S scaled by s, ∂cost/∂log s = (E[r²] − r²)/2.
double Likelihood::Evaluation::expected_square(std::size_t message) const {
  const double* cov = &results.get<double>("common_cov")[message * dim * dim];
  const double* grad_cov = &results.get<double>("common_grad_cov")[message * dim * dim];
  double sum = squared_residual(message);
  for (std::size_t k = 0; k < dim * dim; ++k) sum += 2 * grad_cov[k] * finite_part(cov[k]);
  return sum;
}

}  // namespace fusegrad::host
