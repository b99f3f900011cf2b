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

/// An error for each message, as its covariance states.
std::vector<double> draw_noise(const Sample& sample) {
  const auto dim = static_cast<Eigen::Index>(sample.dim());
  std::vector<double> all(sample.size() * dim);
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): the same data gives the same fit.
  std::normal_distribution<double> normal;
  Eigen::LDLT<Eigen::MatrixXd> factors(dim);
  Eigen::VectorXd white(dim);
  Eigen::VectorXd mixed(dim);
  for (std::size_t i = 0; i < sample.size(); ++i) {
    factors.compute(Eigen::MatrixXd::Map(sample.cov[i].data(), dim, dim).unaryExpr(&finite_part));
    for (Eigen::Index j = 0; j < dim; ++j)
      white[j] = normal(random) * std::sqrt(std::abs(factors.vectorD()[j]));
    mixed.noalias() = factors.matrixL() * white;
    Eigen::VectorXd::Map(&all[i * dim], dim) = factors.transpositionsP().transpose() * mixed;
  }
  return all;
}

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
  Inputs inputs{.tables = unknowns().at(point), .arrays = problem_.targets};
  ArrayViews& arrays = inputs.arrays;
  arrays["mean"] = {sample_.mean.values(), {count, sample_.dim()}};
  arrays["cov"] = sample_.cov.values();
  const bool drifts = problem_.models_drift && std::ranges::any_of(inputs.tables.at("drift").values,
                                                                   [](double share) { return share != 0; });
  if (!drifts) rows_["drift"].clear();
  for (const auto& [name, table] : inputs.tables) {
    if (name.starts_with("drift") && !drifts) continue;
    if (belongs_to_the_motion(name)) {
      if (problem_.evidence == Evidence::innovation) arrays[name] = {table.values, table.shape};
      continue;
    }
    std::vector<std::size_t> shape = table.shape;
    shape.front() = count;
    pick_into(rows_[name], table.values, width_of(table, name), sample_.sender);
    arrays[name] = {rows_[name], shape};
  }
  widen_outliers();
  if (drifts) arrays["drift_group"] = sample_.sender;
  if (!sample_.sighting_error.empty()) arrays["sighting_error"] = {sample_.sighting_error, {count, 3}};
  if (const auto& [mean, cov, dim] = sample_.starts; dim > 0)
    arrays.insert({{"prior_mean", {mean, {mean.size() / dim, dim}}}, {"prior_cov", cov}});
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
void Likelihood::widen_outliers() {
  std::vector<double>& scale = rows_.at("scale");
  std::vector<double>& shares = rows_.at("drift");
  for (std::size_t i = 0; i < sample_.size(); ++i) {
    if (sample_.doubt[i] == 1) continue;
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
  const auto want = [&](const char* name, bool has_use) {
    if (has_use && inputs.arrays.contains(name)) wanted.emplace_back(name);
  };
  for (const char* name :
       {"bias", "delay", "mount", "lever", "correct_params", "process_noise", "motion_params"})
    want(name, unknowns_.learns(name));
  want("scale", unknowns_.learns("scale") || unknowns_.learns("drift"));
  for (const char* name : {"pose", "pose_cov"}) want(name, unknowns_.learns("delay"));
  for (const char* name : {"target_mean", "target_cov"})
    want(name, unknowns_.learns("delay") && problem_.truth != nullptr);
  if (unknowns_.learns("drift")) wanted.insert(wanted.end(), {"drift", "drift_time"});
  if (plan_.space().orientation()) wanted.emplace_back("common_mean");
  return wanted;
}

/// A track's states are not computed.
void Likelihood::run_plan(const Inputs& inputs, Results& results) const {
  const std::vector<double> minus_one{-1};
  ArrayViews arrays = inputs.arrays;
  arrays["grad_log_det"] = minus_one;
  std::map<std::string, VarMeta> shapes = plan_.shapes(arrays, wanted_of(inputs));
  for (const char* name : {"new_mean", "new_cov", "segment"}) shapes.erase(name);
  std::erase_if(results.by_name, [&](const auto& result) { return !shapes.contains(result.first); });
  for (const auto& [name, meta] : shapes) {
    Results::Values& values = results.by_name[name];
    if (meta.precision == VarType::status && !std::holds_alternative<std::vector<Status>>(values))
      values = std::vector<Status>();
    const std::size_t size =
        std::reduce(meta.shape.begin(), meta.shape.end(), std::size_t{1}, std::multiplies());
    arrays[name] =
        std::visit([size](auto& own) { return resize_columns(size, own), ArrayView(own); }, values);
  }
  plan_.run_into(problem_.runtime, arrays);
}

void Likelihood::each_gradient(const Evaluation& found, const auto& visit) const {
  struct Source {
    const double* first;
    std::size_t stride;
    std::size_t count;
  };
  const std::size_t count = sample_.size();
  if (count == 0) return;
  std::vector<Source> sources;
  for (Eigen::Index k = 0; k < unknowns().first_of(unknowns().senders()); ++k) {
    const std::vector<double>& all = found.results.get<double>("grad_" + unknowns()[k].input);
    sources.push_back({&all[unknowns()[k].column], all.size() / count, unknowns()[k].count});
  }
  const std::vector<Eigen::Matrix3d> jacobians = unknowns().angle_jacobians(found.point);
  std::vector<double> room(sources.size());
  for (std::size_t i = 0; i < count; ++i) {
    const Eigen::Index first = unknowns().first_of(sample_.sender[i]);
    const std::span gradients = std::span(room).first(unknowns().first_of(sample_.sender[i] + 1) - first);
    double total = 0;
    for (const Source* source = sources.data() + first; double& gradient : gradients) {
      const double* own = source->first + i * source->stride;
      gradient = std::accumulate(own + 1, own + source->count, own[0]);
      total += gradient;
      ++source;
    }
    for (Eigen::Index k = 0; !jacobians.empty() && k < std::ssize(gradients); ++k) {
      if (!unknowns().starts_a_rotation(first + k)) continue;
      auto turn = Eigen::Vector3d::Map(&gradients[k]);
      turn = jacobians[first + k].transpose() * turn;
    }
    if (std::isfinite(total)) visit(i, first, gradients);
  }
}

/// Returns the total cost, which is infinite if any message was set aside.
double Likelihood::cost_in(const Results& results) const {
  const std::vector<double>& costs = results.get<double>("cost");
  const std::vector<double>& log_dets = results.get<double>("log_det");
  if (std::ranges::count(results.get<Status>("status"), Status::ok) != std::ssize(costs))
    return std::numeric_limits<double>::infinity();
  constexpr std::size_t kSummedAtOnce = 16;  // A `long double` is slow.
  long double sum = 0;
  for (std::size_t first = 0; first < costs.size(); first += kSummedAtOnce) {
    double part = 0;
    for (std::size_t i = first; i < std::min(first + kSummedAtOnce, costs.size()); ++i)
      part += costs[i] / (problem_.evidence == Evidence::disagreement ? members_with(i) : 1) - log_dets[i];
    sum += part;
  }
  return static_cast<double>(sum);
}

void Likelihood::evaluate(const Point& point, const Inputs& inputs, Evaluation& found) {
  found.point = point;
  found.gradient.setZero(point.size());
  found.dim = common_dim_;
  found.shares = rows_.at("drift");
  run_plan(inputs, found.results);
  found.cov = found.results.get<double>("common_cov").data();
  found.grad_mean = found.results.get<double>("common_grad_mean").data();
  found.grad_cov = found.results.get<double>("common_grad_cov").data();
  finish_gradients(found.results);
  if (unknowns_.learns("drift")) finish_gradients_of_drifts(inputs, found.results);

  found.cost = cost_in(found.results);
  each_gradient(found, [&](std::size_t /*message*/, Eigen::Index k, std::span<const double> gradients) {
    for (const double gradient : gradients) found.gradient[k++] += gradient;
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
}

/// Adds to each delay's gradient what moves with the pose and the target, and takes each scale's gradient at
/// its logarithm.
void Likelihood::finish_gradients(Results& results) const {
  const auto values = [&](const char* name) -> std::vector<double>& {
    return std::get<std::vector<double>>(results.by_name[name]);
  };
  const std::vector<double>& grad_pose = values("grad_pose");
  const std::vector<double>& grad_pose_cov = values("grad_pose_cov");
  const std::vector<double>& grad_target = values("grad_target_mean");
  const std::vector<double>& grad_target_cov = values("grad_target_cov");
  for (std::size_t i = 0; double& gradient : values("grad_delay")) {
    gradient +=
        poses_.grad_delay(i, grad_pose, grad_pose_cov) + truth_.grad_delay(i, grad_target, grad_target_cov);
    ++i;
  }
  if (const auto& orientation = plan_.space().orientation(); orientation && orientation->is_vector())
    give_torques(*orientation, common_dim_, values("common_mean"), values("common_grad_mean"));
  std::vector<double>& grad_scale = values("grad_scale");
  std::ranges::transform(grad_scale, rows_.at("scale"), grad_scale.begin(), std::multiplies());
}

/// Takes those at the drifts to their unknowns, and leaves at a scale what belongs to its white part.
void Likelihood::finish_gradients_of_drifts(const Inputs& inputs, Results& results) const {
  auto& grad_scale = std::get<std::vector<double>>(results.by_name.at("grad_scale"));
  auto& grad_drift = std::get<std::vector<double>>(results.by_name.at("grad_drift"));
  auto& grad_time = std::get<std::vector<double>>(results.by_name.at("grad_drift_time"));
  const std::vector<double>& shares = rows_.at("drift");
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

const Likelihood::Evaluation& Likelihood::at(const Point& point, bool smooth) {
  if (!has_latest_ || latest_.point != point || (latest_is_smooth_ && !smooth)) {
    has_latest_ = false;
    evaluate(point, inputs_at(point, smooth), latest_);
    has_latest_ = true;
    latest_is_smooth_ = smooth;
  }
  return latest_;
}

/// Whether each message's part of the gradient depends on no message of another block.
bool Likelihood::has_whole_groups(const std::vector<Index>& blocks) const {
  if (problem_.evidence == Evidence::innovation ||
      unknowns().first_of(unknowns().senders()) < unknowns().size())
    return false;
  if (problem_.evidence == Evidence::targets) return true;
  std::vector<Index> block_of(sample_.size());
  for (std::size_t i = 0; i < blocks.size(); ++i) block_of[sample_.group[i]] = blocks[i];
  return picked(block_of, 1, sample_.group) == blocks;
}

Eigen::MatrixXd Likelihood::gradients_without(const std::vector<Index>& blocks, const Point& point) {
  const Index count = std::ranges::max(blocks) + 1;
  Eigen::MatrixXd rests(point.size(), count);
  if (has_whole_groups(blocks)) {
    const Evaluation& found = at(point, true);
    rests.colwise() = found.gradient;
    each_gradient(found, [&](std::size_t message, Eigen::Index k, std::span<const double> gradients) {
      for (const double gradient : gradients) rests(k++, blocks[message]) -= gradient;
    });
    return rests;
  }
  const std::size_t dim = sample_.dim();
  Inputs inputs = inputs_at(point, true);
  Evaluation found;
  std::vector<double> covs;
  for (Index block = 0; block < count; ++block) {
    covs = sample_.cov.values();
    for (std::size_t i = 0; i < blocks.size(); ++i) {
      for (std::size_t axis = 0; blocks[i] == block && axis < dim; ++axis)
        covs[(i * dim + axis) * dim + axis] = INFINITY;
    }
    inputs.arrays["cov"] = covs;
    evaluate(point, inputs, found);
    rests.col(block) = found.gradient;
  }
  return rests;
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
  has_latest_ = false;
  return moved;
}

std::vector<Eigen::MatrixXd> Likelihood::information(const Point& point) {
  const auto dim = static_cast<Eigen::Index>(sample_.dim());
  Inputs inputs = inputs_at(point);
  std::vector<double> scale = inputs.tables.at("scale").values;
  for (std::size_t at = 0; problem_.models_drift && at < scale.size(); ++at)
    scale[at] *= 1 - inputs.tables.at("drift").values[at / dim];
  std::vector<double> means = sample_.mean.values();
  if (noise_.empty()) noise_ = draw_noise(sample_);
  for (double& factor : scale) factor = std::sqrt(factor);
  for (std::size_t i = 0; i < sample_.size(); ++i) {
    for (Eigen::Index j = 0; j < dim; ++j)
      means[i * dim + j] += noise_[i * dim + j] * scale[sample_.sender[i] * dim + j];
  }
  std::vector<Eigen::MatrixXd> sums;
  for (Index sender = 0; sender < unknowns().senders(); ++sender) {
    const Eigen::Index size = unknowns().first_of(sender + 1) - unknowns().first_of(sender);
    sums.emplace_back(Eigen::MatrixXd::Zero(size, size));
  }
  inputs.arrays["mean"].data = means.data();
  evaluate(point, inputs, noisy_);
  each_gradient(noisy_, [&](std::size_t message, Eigen::Index /*first*/, std::span<const double> gradients) {
    double* sum = sums[sample_.sender[message]].data();
    for (const double left : gradients) {
      for (const double right : gradients) *sum++ += left * right;
    }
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
  for (std::size_t i = 0, at = message * dim * dim; i < dim; ++i) {
    to[i] = 0;
    for (std::size_t j = 0; j < dim; ++j) to[i] += finite_part(cov[at++]) * grad_mean[message * dim + j];
  }
}

double Likelihood::Evaluation::squared_residual(std::size_t message) const {
  const double* weighted = grad_mean + message * dim;
  double sum = 0;
  for (std::size_t i = 0, at = message * dim * dim; i < dim; ++i) {
    for (std::size_t j = 0; j < dim; ++j) sum += weighted[i] * finite_part(cov[at++]) * weighted[j];
  }
  return sum;
}

/// The gradient u at the mean has the covariance C = 2 ∂cost/∂S + u uᵀ. The result is L⁻¹u, with C = L Lᵀ
/// over the axes that are tested.
void Likelihood::Evaluation::whitened_residual(std::size_t message, std::span<double> to,
                                               Eigen::MatrixXd& spread) const {
  const auto size = static_cast<Eigen::Index>(dim);
  const auto u = Eigen::VectorXd::Map(grad_mean + message * dim, size);
  const auto is_tested = [&](Eigen::Index axis) {
    const std::size_t at = message * dim * dim + axis * (size + 1);
    return (2 * grad_cov[at] + u[axis] * u[axis]) * cov[at] > 1e-9;
  };
  spread =
      2 * Eigen::MatrixXd::Map(grad_cov + message * dim * dim, size, size) + u.lazyProduct(u.transpose());
  for (Eigen::Index axis = 0; axis < size; ++axis) {
    to[axis] = is_tested(axis) ? u[axis] : 0;
    if (!is_tested(axis)) spread.row(axis) = spread.col(axis) = Eigen::VectorXd::Unit(size, axis);
  }
  const Eigen::LLT<Eigen::Ref<Eigen::MatrixXd>> factors(spread);
  auto whitened = Eigen::VectorXd::Map(to.data(), size);
  factors.matrixL().solveInPlace(whitened);
  for (Eigen::Index axis = 0; axis < size; ++axis) {
    if (factors.info() != Eigen::Success || !is_tested(axis)) to[axis] = NAN;
  }
}

/// With S scaled by s, ∂cost/∂log s = (E[r²] − r²)/2.
double Likelihood::Evaluation::expected_square(std::size_t message) const {
  double sum = squared_residual(message);
  for (std::size_t at = message * dim * dim; at < (message + 1) * dim * dim; ++at)
    sum += 2 * grad_cov[at] * finite_part(cov[at]);
  return sum;
}

}  // namespace fusegrad::host
