#include "host/calibration/unknowns.hpp"

#include <cmath>
#include <map>
#include <numbers>

#include <Eigen/LU>

#include "host/arrays/array_rows.hpp"
#include "host/pipeline/job.hpp"

namespace fusegrad::host {
namespace {

double factor_of(double logarithm) {
  return std::exp(std::clamp(logarithm, -Unknowns::kLargestLogarithm, Unknowns::kLargestLogarithm));
}

bool has_parameter(const Correction& correct, Index sender, std::size_t parameter) {
  const std::size_t own = correct.models.size() > 1 ? sender : 0;
  return own < correct.models.size() && names_in(correct.models[own]).contains(correct.parameters[parameter]);
}

}  // namespace

Unknowns::Unknowns(const Operation& settings, Learning learning, Tables start)
    : settings_(&settings), learning_(std::move(learning)), start_(std::move(start)) {
  std::map<std::string, std::vector<Unknown>> kinds;
  for (const std::string& word : learning_.words()) kinds[word] = named(word);
  const auto senders = static_cast<Index>(start_.at("delay").values.size());
  for (Index sender = 0; sender <= senders; ++sender) {
    firsts_.push_back(size());
    for (const auto& [word, own] : kinds) add_those_of(sender < senders ? sender : kAllSenders, word, own);
  }
  for (Index sender = 0; sender < senders; ++sender) {
    const std::optional<Eigen::Index> shared = find("drift", kAllSenders, 0);
    drifts_.push_back(shared && learning_.has("drift", sender) ? shared : find("drift", sender, 0));
  }
  std::ranges::copy_if(counting(all_.size()), std::back_inserter(rotations_),
                       [&](Index k) { return starts_a_rotation(k); });
  for (Eigen::Index k = firsts_.back(); k < size(); ++k) {
    if (all_[k].input == "process_noise" && !(start_of(k) > 0))
      throw std::invalid_argument("`process_noise` must start above 0 to be learnt");
  }
}

void Unknowns::add_those_of(Index sender, const std::string& word, const std::vector<Unknown>& kinds) {
  const bool is_shared = std::ranges::count(learning_.shared, word) > 0;
  for (Unknown unknown : kinds) {
    const bool is_of_all = is_shared || unknown.sender == kAllSenders;
    if (is_of_all && !is_shared && !learning_.has(word, kAllSenders))
      throw std::invalid_argument("`learn` has " + word + " for one sender, but it belongs to the motion");
    if (is_of_all ? sender != kAllSenders : sender == kAllSenders || !learning_.has(word, sender)) continue;
    if (learning_.anchor == sender && !unknown.is_logarithm()) continue;
    if (unknown.input == "correct_params" && !has_parameter(settings_->correct, sender, unknown.column))
      continue;
    if (is_shared && word == "scale") unknown.count = start_.at("scale").values.size();
    unknown.sender = sender;
    all_.push_back(unknown);
  }
}

/// What a word of `learn` stands for, with 0 for any sender.
std::vector<Unknowns::Unknown> Unknowns::named(const std::string& name) const {
  const Operation& settings = *settings_;
  const auto each_column = [&](const std::string& input, Index sender) {
    std::vector<Unknown> some;
    some.reserve(width_of(start_.at(input), input));
    while (some.size() < width_of(start_.at(input), input)) some.push_back({input, sender, some.size()});
    return some;
  };
  if (name == "scale") return {{"scale", 0, 0, start_.at("scale").shape.back()}};
  if (name == "drift") return {{"drift", 0, 0}, {"drift_time", 0, 0}};
  if (name == "axis-scale") return each_column("scale", 0);
  if (name == "bias" || name == "delay" || name == "mount" || name == "lever") return each_column(name, 0);
  if (name == "process-noise") {
    if (settings.motion.model.empty())
      throw std::invalid_argument("`learn` has process-noise, which needs a `motion`");
    std::vector<Unknown> densities = each_column("process_noise", kAllSenders);
    densities.erase(densities.begin() + 1,
                    densities.begin() + static_cast<std::ptrdiff_t>(learning_.tied_densities));
    densities.front().count = learning_.tied_densities;
    if (learning_.keeps_zeros)
      std::erase_if(densities,
                    [&](const Unknown& own) { return start_.at(own.input).values[own.column] == 0; });
    return densities;
  }
  std::vector<Unknown> found;
  const auto look_in = [&](const std::vector<std::string>& names, const std::string& input, Index sender) {
    const std::size_t column = std::ranges::find(names, name) - names.begin();
    if (column == names.size()) return;
    if (!start_.contains(input) || start_.at(input).shape.back() != names.size())
      throw std::invalid_argument(input + " must have a starting value for each parameter");
    found.push_back({input, sender, column});
  };
  look_in(settings.correct.parameters, "correct_params", 0);
  look_in(settings.motion.parameters, "motion_params", kAllSenders);
  if (found.size() == 1) return found;
  if (!found.empty())
    throw std::invalid_argument(name +
                                " is a parameter of both a correction and the motion; rename one of them");
  throw std::invalid_argument(
      "`learn` has '" + name +
      "'; choose from scale, axis-scale, drift, bias, delay, mount, lever, process-noise, "
      "and the parameters of a model");
}

bool Unknowns::learns(const std::string& input) const {
  return std::ranges::count(all_, input, &Unknown::input) > 0;
}

bool Unknowns::is_angle(const Unknown& unknown) const {
  return (unknown.input == "mount" || unknown.input == "lever") &&
         unknown.column >= (start_.at(unknown.input).shape.back() == 3 ? 2U : 3U);
}

std::optional<Eigen::Index> Unknowns::find(const std::string& input, Index sender, std::size_t column) const {
  const bool is_shared = sender == kAllSenders;
  for (Eigen::Index k = first_of(is_shared ? senders() : sender);
       k < (is_shared ? size() : first_of(sender + 1)); ++k) {
    if (all_[k].input == input && all_[k].column == column) return k;
  }
  return {};
}

double Unknowns::log_scale(const Point& point, Index sender) const {
  std::optional<Eigen::Index> first = find("scale", sender, 0);
  if (!first) first = find("scale", kAllSenders, 0);
  if (!first) return 0;
  const auto axes = static_cast<Eigen::Index>(all_[*first].count > 1 ? 1 : start_.at("scale").shape.back());
  return point.segment(*first, axes).cwiseMax(-kLargestLogarithm).cwiseMin(kLargestLogarithm).mean();
}

Rotation::Numbers Unknowns::angles_at(const Point& point, Eigen::Index k) const {
  const Rotation::Numbers start{start_of(k), start_of(k + 1), start_of(k + 2)};
  if (point.segment<3>(k).isZero(0)) return start;
  return Rotation(Rotation::Form::angles, start)
      .plus({point[k], point[k + 1], point[k + 2]})
      .as(Rotation::Form::angles);
}

std::vector<Eigen::Matrix3d> Unknowns::angle_jacobians(const Point& point) const {
  std::vector<Eigen::Matrix3d> jacobians(rotations_.empty() ? 0 : size());
  for (const Eigen::Index k : rotations_) {
    const Rotation::Matrix of_angles = Rotation::steps_at(Rotation::Form::angles, angles_at(point, k));
    const Rotation::Matrix of_step =
        Rotation::steps_at(Rotation::Form::vector, {point[k], point[k + 1], point[k + 2]});
    jacobians[k] = Eigen::Matrix3d(of_angles.data()).inverse() * Eigen::Matrix3d(of_step.data());
  }
  return jacobians;
}

std::size_t Unknowns::position_of(const Unknown& unknown) const {
  return std::max(unknown.sender, 0) * width_of(start_.at(unknown.input), unknown.input) + unknown.column;
}

Tables Unknowns::at(const Point& point) const {
  Tables tables = start_;
  for (Eigen::Index k = 0; k < size(); ++k) {
    const Unknown& unknown = all_[k];
    if (unknown.input.starts_with("drift")) continue;
    for (double& value :
         std::span(tables.at(unknown.input).values).subspan(position_of(unknown), unknown.count))
      value = unknown.is_logarithm() ? value * factor_of(point[k]) : value + point[k];
  }
  const std::size_t dim = start_.at("scale").shape.back();
  for (Index sender = 0; sender < senders(); ++sender) {
    const std::optional<Eigen::Index> k = drift_of(sender);
    if (!k) continue;
    const double odds = factor_of(point[*k]) / factor_of(log_scale(point, sender));
    tables.at("drift").values[sender] = odds / (1 + odds);
    tables.at("drift_time").values[sender] *= factor_of(point[*k + 1]);
    for (double& scale :
         std::span(tables.at("scale").values).subspan(sender * dim, learns_scale(sender) ? dim : 0))
      scale *= 1 + odds;
  }
  for (const Eigen::Index k : rotations_)
    std::ranges::copy(angles_at(point, k), &tables.at(all_[k].input).values[position_of(all_[k])]);
  return tables;
}

Tables Unknowns::results(const Point& point, const Eigen::VectorXd& errors) const {
  Tables tables = at(point);
  for (auto& [name, table] : tables) {
    table.errors.assign(table.values.size(), 0);
  }
  for (Eigen::Index k = 0; k < size(); ++k) {
    const Unknown& unknown = all_[k];
    if (unknown.input.starts_with("drift")) continue;
    CalibratedInput& table = tables.at(unknown.input);
    for (std::size_t at = position_of(unknown); at < position_of(unknown) + unknown.count; ++at) {
      table.errors[at] = errors[k] * (unknown.is_logarithm() ? table.values[at] : 1);
      if (is_angle(unknown) && point[k] != 0)
        table.values[at] = std::remainder(table.values[at], 2 * std::numbers::pi);
    }
  }
  for (Index sender = 0; sender < senders(); ++sender) give_errors_of_drift(errors, sender, tables);
  return tables;
}

/// The errors of the white part and of the drift count as independent. One that is too small to measure
/// beside the other is known to within its own size.
void Unknowns::give_errors_of_drift(const Eigen::VectorXd& errors, Index sender, Tables& tables) const {
  const std::optional<Eigen::Index> k = drift_of(sender);
  if (!k) return;
  const double share = tables.at("drift").values[sender];
  const double of_drift = std::isinf(errors[*k]) ? 1 : errors[*k];
  CalibratedInput& scale = tables.at("scale");
  const std::size_t dim = scale.shape.back();
  double of_white = 0;
  for (std::size_t at = sender * dim; learns_scale(sender) && at < (sender + 1) * dim; ++at) {
    of_white = std::isinf(scale.errors[at]) ? 1 : scale.errors[at] / scale.values[at];
    scale.errors[at] = scale.values[at] * std::hypot((1 - share) * of_white, share * of_drift);
  }
  tables.at("drift").errors[sender] = share * (1 - share) * std::hypot(of_white, of_drift);
  tables.at("drift_time").errors[sender] = tables.at("drift_time").values[sender] * errors[*k + 1];
}

}  // namespace fusegrad::host
