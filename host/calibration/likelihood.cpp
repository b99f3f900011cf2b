#include "host/calibration/likelihood.hpp"

#include <cmath>
#include <limits>
#include <numeric>
#include <random>

#include <Eigen/Cholesky>

#include "host/batch/array_rows.hpp"
#include "host/batch/chi_squared.hpp"
#include "host/batch/steps.hpp"

namespace fusegrad::host {
namespace {

bool belongs_to_the_motion(const std::string& input) {
  return input == "process_noise" || input == "motion_params";
}

bool is_sound(const Results& results) {
  return std::ranges::all_of(results.get<Status>("status"),
                             [](Status status) { return status == Status::ok; });
}

/// An infinite variance counts 0.
double finite_part(double entry) { return std::isinf(entry) ? 0 : entry; }

}  // namespace

Likelihood::Likelihood(const Problem& problem, Sightings sightings)
    : problem_(problem), sightings_(std::move(sightings)), times_(sightings_.time) {
  const Operation& settings = problem.settings;
  Steps steps;
  steps.names = settings.names;
  conversion_ = {.name = "to_common",
                 .sensors = {.angles = settings.sensors.angles},
                 .names = steps.kept_names(settings.sensors),
                 .motion = {.measure = settings.motion.measure},
                 .correct = settings.correct};
  std::vector<std::string>& models = conversion_.correct.models;
  if (models.size() > 1) {
    models.resize(std::max<std::size_t>(models.size(), unknowns().senders()));
    models = picked(models, 1, sightings_.sender);
    if (std::ranges::adjacent_find(models, std::not_equal_to()) == models.end() && !models.empty())
      models.resize(1);
    if (std::ranges::count(models, "") == std::ssize(models))
      models = settings.correct.models;  // The engine needs some.
  }
  scoring_ = after_conversion(conversion_);
  common_dim_ = scoring_.names.empty() ? sightings_.dim : scoring_.names.size();
  if (problem.evidence == Evidence::innovation) {
    scoring_.name = "track";
    scoring_.motion = settings.motion;
    scoring_.motion.max_age = std::numeric_limits<double>::infinity();  // Each segment is a group already.
    scoring_.motion.smooth = false;
  } else {
    scoring_.name = problem.evidence == Evidence::targets ? "cost" : "through";
    scoring_.cost = Cost(problem.evidence == Evidence::targets ? "nll" : "disagreement");
    if (problem.evidence == Evidence::disagreement) scoring_.fusion = Rule::information;
  }

  group_sizes_.resize(sightings_.size());
  for (const Index group : sightings_.group) ++group_sizes_[group];
  numbers_.resize(sightings_.size());
  std::iota(numbers_.begin(), numbers_.end(), 0);
  const auto first = std::ranges::find_if(sightings_.time, [](double time) { return std::isfinite(time); });
  for (double& time : times_) time -= first != sightings_.time.end() ? *first : 0;
}

Likelihood::Inputs Likelihood::inputs_at(const Point& point, const std::vector<double>& means, bool smooth) {
  const std::size_t count = sightings_.size();
  Inputs inputs{.tables = unknowns().at(point),
                .own = {},
                .of_conversion = {{"mean", {means, {count, sightings_.dim}}}, {"cov", sightings_.cov}}};
  ArrayViews& arrays = inputs.of_conversion;
  for (const auto& [name, table] : inputs.tables) {
    if (belongs_to_the_motion(name)) continue;
    std::vector<std::size_t> shape = table.shape;
    shape.front() = count;
    arrays[name] = {inputs.own.by_name[name].emplace<std::vector<double>>(
                        picked(table.values, width_of(table, name), sightings_.sender)),
                    shape};
  }
  if (conversion_.correct.models.size() > 1) arrays["sender"] = numbers_;
  if (problem_.evidence == Evidence::innovation) arrays["time"] = {times_, {count}};
  poses_.move(inputs.tables.at("delay").values, smooth);
  if (sightings_.pose_size > 0) arrays["pose"] = {poses_.pose, {count, sightings_.pose_size}};
  if (!poses_.cov.empty()) arrays["pose_cov"] = poses_.cov;
  return inputs;
}

Results Likelihood::convert(const Inputs& inputs) const {
  std::vector<std::string> wanted{"log_det"};
  if (!conversion_.motion.measure.empty()) wanted.emplace_back("new_frame");
  return problem_.runtime.apply(conversion_, inputs.of_conversion, wanted);
}

ArrayViews Likelihood::scoring_inputs(const Inputs& inputs, const Results& common) const {
  const std::size_t count = sightings_.size();
  ArrayViews arrays = problem_.targets;
  arrays["mean"] = {common.get<double>("new_mean"), {count, common_dim_}};
  arrays["cov"] = common.get<double>("new_cov");
  if (problem_.evidence != Evidence::targets) {
    arrays["group"] = sightings_.group;
  } else if (std::ranges::any_of(problem_.targets, [&](const auto& array) {
               return array.second.size > common_dim_ * (array.first == "target_cov" ? common_dim_ : 1);
             })) {
    arrays["target_index"] = sightings_.object;
  }
  if (problem_.evidence != Evidence::innovation) return arrays;
  arrays["time"] = {common.get<double>("new_time"), {count}};
  if (common.by_name.contains("new_frame")) arrays["frame"] = common.get<double>("new_frame");
  for (const auto& [name, table] : inputs.tables) {
    if (belongs_to_the_motion(name)) arrays[name] = {table.values, table.shape};
  }
  return arrays;
}

Likelihood::Evaluation Likelihood::evaluate(const Point& point, const std::vector<double>& means,
                                            bool smooth) {
  Inputs inputs = inputs_at(point, means, smooth);
  Evaluation found{.point = point,
                   .gradient = Eigen::VectorXd::Zero(point.size()),
                   .dim = common_dim_,
                   .common = convert(inputs),
                   .scored = {},
                   .pulled = {}};
  const ArrayViews arrays = scoring_inputs(inputs, found.common);
  std::vector<std::string> wanted{"mean", "cov"};
  for (const char* name : {"time", "frame", "process_noise", "motion_params"}) {
    if (arrays.contains(name)) wanted.emplace_back(name);
  }
  found.scored = problem_.runtime.apply(scoring_, arrays, wanted);
  pull_back(inputs, found);

  const std::vector<double>& costs = found.scored.get<double>("cost");
  const std::vector<double>& log_dets = found.common.get<double>("log_det");
  long double sum = 0;
  for (std::size_t i = 0; i < costs.size(); ++i)
    sum += costs[i] / (problem_.evidence == Evidence::disagreement ? members_with(i) : 1) - log_dets[i];
  found.cost = is_sound(found.scored) && is_sound(found.pulled) ? static_cast<double>(sum)
                                                                : std::numeric_limits<double>::infinity();
  each_gradient(found, [&](Index sender, const Eigen::VectorXd& slopes) {
    found.gradient.segment(unknowns().first_of(sender), slopes.size()) += slopes;
  });
  for (Eigen::Index k = 0; k < point.size(); ++k) {
    const Unknowns::Unknown& unknown = unknowns()[k];
    if (unknown.sender == Unknowns::kNoSender) {
      found.gradient[k] =
          found.scored.get<double>("grad_" + unknown.input)[unknown.column] *
          (unknown.is_logarithm() ? inputs.tables.at(unknown.input).values[unknown.column] : 1);
    }
    if (unknown.is_logarithm() && std::abs(point[k]) > Unknowns::kLargestLogarithm) found.gradient[k] = 0;
  }
  problem_.on_evaluation(sightings_.size(), found.cost);
  return found;
}

/// A factor's gradient is left as that at its logarithm.
void Likelihood::pull_back(Inputs& inputs, Evaluation& found) const {
  ArrayViews& arrays = inputs.of_conversion;
  for (const std::string name : {"mean", "cov", "time", "frame"}) {
    if (found.scored.by_name.contains("grad_" + name))
      arrays["grad_new_" + name] = found.scored.get<double>("grad_" + name);
  }
  const std::vector<double> minus_one{-1};
  arrays["grad_log_det"] = minus_one;
  std::vector<std::string> wanted;
  for (const char* name : {"bias", "scale", "delay", "mount", "correct_params", "pose", "pose_cov"}) {
    if (arrays.contains(name)) wanted.emplace_back(name);
  }
  found.pulled = problem_.runtime.apply(conversion_, arrays, wanted);
  const std::vector<double> grad_pose = take<double>(found.pulled, "grad_pose");
  const std::vector<double> grad_pose_cov = take<double>(found.pulled, "grad_pose_cov");
  for (std::size_t i = 0;
       double& slope : std::get<std::vector<double>>(found.pulled.by_name.at("grad_delay")))
    slope += poses_.grad_delay(i++, grad_pose, grad_pose_cov);
  auto& grad_scale = std::get<std::vector<double>>(found.pulled.by_name.at("grad_scale"));
  std::ranges::transform(grad_scale, inputs.own.get<double>("scale"), grad_scale.begin(), std::multiplies());
}

void Likelihood::each_gradient(const Evaluation& found,
                               const std::function<void(Index, const Eigen::VectorXd&)>& visit) const {
  const std::size_t count = sightings_.size();
  if (count == 0) return;
  std::vector<std::span<const double>> arrays(unknowns().first_of(unknowns().senders()));
  for (Eigen::Index k = 0; k < std::ssize(arrays); ++k)
    arrays[k] = found.pulled.get<double>("grad_" + unknowns()[k].input);
  Eigen::VectorXd slopes;
  for (std::size_t i = 0; i < count; ++i) {
    const Index sender = sightings_.sender[i];
    const Eigen::Index first = unknowns().first_of(sender);
    slopes.resize(unknowns().first_of(sender + 1) - first);
    for (Eigen::Index k = 0; k < slopes.size(); ++k) {
      const Unknowns::Unknown& unknown = unknowns()[first + k];
      const auto own =
          arrays[first + k].subspan(i * (arrays[first + k].size() / count) + unknown.column, unknown.count);
      slopes[k] = std::reduce(own.begin(), own.end());
    }
    if (slopes.allFinite()) visit(sender, slopes);
  }
}

const Likelihood::Evaluation& Likelihood::at(const Point& point, bool smooth) {
  if (latest_.dim == 0 || latest_.point != point || (latest_is_smooth_ && !smooth)) {
    latest_ = evaluate(point, sightings_.mean, smooth);
    latest_is_smooth_ = smooth;
  }
  return latest_;
}

std::vector<Eigen::MatrixXd> Likelihood::information(const Point& point) {
  const auto dim = static_cast<Eigen::Index>(sightings_.dim);
  const std::vector<double> scale = unknowns().at(point).at("scale").values;
  std::vector<double> means = sightings_.mean;
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): the same data gives the same fit.
  std::normal_distribution<double> normal;
  Eigen::LDLT<Eigen::MatrixXd> factors(dim);
  Eigen::VectorXd noise(dim);
  for (std::size_t i = 0; i < sightings_.size(); ++i) {
    factors.compute(Eigen::MatrixXd::Map(&sightings_.cov[i * dim * dim], dim, dim).unaryExpr(&finite_part));
    for (Eigen::Index j = 0; j < dim; ++j)
      noise[j] = normal(random) * std::sqrt(std::abs(factors.vectorD()[j]));
    noise = factors.transpositionsP().transpose() * (factors.matrixL() * noise);
    for (Eigen::Index j = 0; j < dim; ++j)
      means[i * dim + j] += noise[j] * std::sqrt(scale[sightings_.sender[i] * dim + j]);
  }
  std::vector<Eigen::MatrixXd> sums;
  for (Index sender = 0; sender < unknowns().senders(); ++sender) {
    const Eigen::Index size = unknowns().first_of(sender + 1) - unknowns().first_of(sender);
    sums.emplace_back(Eigen::MatrixXd::Zero(size, size));
  }
  each_gradient(evaluate(point, means, false), [&](Index sender, const Eigen::VectorXd& slopes) {
    sums[sender].noalias() += slopes * slopes.transpose();
  });
  return sums;
}

Likelihood::Screening Likelihood::screen(const Point& point, double gate) {
  MovingPoses fresh(problem_.settings.poses.get(), sightings_);
  Inputs inputs = inputs_at(point, sightings_.mean, false);
  fresh.move(inputs.tables.at("delay").values, false);
  if (sightings_.pose_size > 0) inputs.of_conversion["pose"].data = fresh.pose.data();
  const Results common = convert(inputs);
  const ArrayViews arrays = scoring_inputs(inputs, common);

  Screening found;
  if (problem_.evidence == Evidence::disagreement) {
    found.status = gate_groups(arrays, gate);
  } else {
    Operation gated = scoring_;
    gated.sensors.gate = gate;
    if (problem_.evidence == Evidence::innovation) gated.motion.max_age = problem_.settings.motion.max_age;
    Results results = problem_.runtime.apply(gated, arrays);
    found = {take<Status>(results, "status"), take<Index>(results, "segment")};
  }
  for (std::size_t i = 0; i < sightings_.size(); ++i) {
    const bool lacks_a_pose = problem_.settings.poses && std::isnan(fresh.pose[i * sightings_.pose_size]) &&
                              std::isfinite(times_[i]);
    for (const Status earlier : {common.get<Status>("status")[i], lacks_a_pose ? Status::no_pose : Status::ok,
                                 sightings_.status[i]}) {
      if (earlier != Status::ok) found.status[i] = earlier;
    }
  }
  return found;
}

std::vector<Status> Likelihood::faults(const Point& point) {
  const Evaluation& found = at(point);
  std::vector<Status> status = found.common.get<Status>("status");
  for (const Results* later : {&found.scored, &found.pulled}) {
    std::ranges::transform(status, later->get<Status>("status"), status.begin(),
                           [](Status first, Status next) { return first != Status::ok ? first : next; });
  }
  return status;
}

/// The engine's gate leaves two members of each group. If those disagree too, neither can be trusted.
std::vector<Status> Likelihood::gate_groups(const ArrayViews& arrays, double gate) const {
  const Operation fuse{.name = "fuse",
                       .fusion = Rule::information,
                       .sensors = {.angles = scoring_.sensors.angles, .gate = gate},
                       .names = scoring_.names};
  Results fused = problem_.runtime.apply(fuse, arrays, {"agreement", "freedom"});
  std::vector<Status> status = take<Status>(fused, "member_status");
  const std::vector<double> limits = gate_limits(gate, common_dim_);
  for (std::size_t i = 0; gate > 0 && i < status.size(); ++i) {
    const Index group = sightings_.group[i];
    if (status[i] != Status::ok || fused.get<Index>("count")[group] != 2) continue;
    if (fused.get<double>("agreement")[group] > limits[fused.get<Index>("freedom")[group]])
      status[i] = Status::gated;
  }
  return status;
}

void Likelihood::Evaluation::residual(std::size_t message, double* to) const {
  const double* cov = &common.get<double>("new_cov")[message * dim * dim];
  const double* pull = &scored.get<double>("grad_mean")[message * dim];
  for (std::size_t i = 0; i < dim; ++i) {
    to[i] = 0;
    for (std::size_t j = 0; j < dim; ++j) to[i] += finite_part(cov[i * dim + j]) * pull[j];
  }
}

double Likelihood::Evaluation::squared_residual(std::size_t message) const {
  const double* cov = &common.get<double>("new_cov")[message * dim * dim];
  const double* pull = &scored.get<double>("grad_mean")[message * dim];
  double sum = 0;
  for (std::size_t k = 0; k < dim * dim; ++k) sum += pull[k / dim] * finite_part(cov[k]) * pull[k % dim];
  return sum;
}

/// Half of its excess over the square is the gradient at the logarithm of a factor on the covariance.
double Likelihood::Evaluation::expected_square(std::size_t message) const {
  const double* cov = &common.get<double>("new_cov")[message * dim * dim];
  const double* slope = &scored.get<double>("grad_cov")[message * dim * dim];
  double sum = squared_residual(message);
  for (std::size_t k = 0; k < dim * dim; ++k) sum += 2 * slope[k] * finite_part(cov[k]);
  return sum;
}

}  // namespace fusegrad::host
