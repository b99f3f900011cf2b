#include "host/calibration/unknowns.hpp"

#include <cmath>
#include <numbers>
#include <set>

#include <Eigen/LU>

#include "fusegrad/state_space.hpp"
#include "host/arrays/array_rows.hpp"
#include "host/arrays/forms.hpp"
#include "host/pipeline/job.hpp"

namespace fusegrad::host {
namespace {

/// 0 if there is no such array, or it is one row for all.
std::size_t rows_in(const ArrayViews& inputs, const std::string& name, std::size_t width) {
  const std::size_t size = values_of<double>(inputs, name).size();
  return size > width && width > 0 ? size / width : 0;
}

/// Of a mount or a lever.
std::size_t pose_size_of(const std::string& input, const Operation& settings, const ArrayViews& inputs,
                         const Sample& sample) {
  if (const auto given = inputs.find(input); given != inputs.end()) {
    const std::vector<std::size_t> shape = given->second.shape.value_or(std::vector<std::size_t>());
    if (shape.empty()) throw std::invalid_argument(input + " needs its shape");
    return shape.back();
  }
  std::vector<std::string> names = StateSpace(settings.names, settings.sensors).common();
  names.insert(names.end(), settings.motion.state.begin(), settings.motion.state.end());
  if (orientation_among(names)) return 6;
  return input == "mount" && (sample.pose_size() == 6 || std::ranges::count(names, "z") > 0) ? 6 : 3;
}

std::size_t count_senders(const ArrayViews& inputs, const Sample& sample) {
  std::size_t senders = sample.size() > 0 ? std::size_t{1} + std::ranges::max(sample.sender) : 0;
  senders = std::max({senders, rows_in(inputs, "bias", sample.dim()), rows_in(inputs, "scale", sample.dim()),
                      rows_in(inputs, "delay", 1)});
  if (senders > sample.size() &&
      (senders - sample.size()) * sizeof(double) * (8 + sample.dim()) > kMostEmptyBytes)
    throw std::invalid_argument("sender has too many unused numbers; number the senders from 0 without gaps");
  return senders;
}

bool has_parameter(const Correction& correct, Index sender, std::size_t parameter) {
  const std::size_t own = correct.models.size() > 1 ? sender : 0;
  return own < correct.models.size() && names_in(correct.models[own]).contains(correct.parameters[parameter]);
}

}  // namespace

Unknowns::Unknowns(const Operation& settings, const ArrayViews& inputs, const CalibrationOptions& options,
                   const Sample& sample) {
  const std::set<std::string> learn(options.learn.begin(), options.learn.end());
  if (learn.empty()) throw std::invalid_argument("`learn` must name something, such as scale");
  if (learn.contains("scale") && learn.contains("axis-scale"))
    throw std::invalid_argument("`learn` takes one of scale and axis-scale");
  const std::size_t senders = count_senders(inputs, sample);
  if (options.anchor && (*options.anchor < 0 || std::cmp_greater_equal(*options.anchor, senders)))
    throw std::invalid_argument("`anchor` must be one of the " + std::to_string(senders) + " senders");
  read_start(settings, inputs, sample, static_cast<Index>(senders), learn);
  if (learn.contains("process-noise") && !settings.motion.model.empty())
    start_.try_emplace("process_noise", CalibratedInput{{1}, {1}});

  std::vector<Unknown> kinds;
  for (const std::string& name : learn) std::ranges::copy(named(name, settings), std::back_inserter(kinds));
  for (Index sender = 0; std::cmp_less(sender, senders); ++sender) {
    firsts_.push_back(size());
    for (const Unknown& kind : kinds) {
      const bool is_held =
          (options.anchor == sender && kind.input != "scale") ||
          (kind.input == "correct_params" && !has_parameter(settings.correct, sender, kind.column));
      if (kind.sender != kNoSender && !is_held) all_.push_back({kind.input, sender, kind.column, kind.count});
    }
  }
  firsts_.push_back(size());
  std::ranges::copy_if(counting(all_.size()), std::back_inserter(rotations_),
                       [&](Index k) { return starts_a_rotation(k); });
  std::ranges::copy_if(kinds, std::back_inserter(all_),
                       [](const Unknown& kind) { return kind.sender == kNoSender; });
  for (Eigen::Index k = firsts_.back(); k < size(); ++k) {
    if (all_[k].is_logarithm() && !(start_of(k) > 0))
      throw std::invalid_argument("`process_noise` must start above 0 to be learnt");
  }
}

void Unknowns::read_start(const Operation& settings, const ArrayViews& inputs, const Sample& sample,
                          Index senders, const std::set<std::string>& learn) {
  const auto of_senders = [&](const std::string& name, std::size_t width, double otherwise) {
    const std::size_t rows = senders;
    CalibratedInput& table = start_[name] = {{rows, width}, row_for_each(inputs, name, rows, width)};
    table.values.resize(rows * width, otherwise);
  };
  of_senders("bias", sample.dim(), 0);
  of_senders("scale", sample.dim(), 1);
  of_senders("delay", 1, 0);
  start_["delay"].shape.pop_back();
  for (const char* name : {"mount", "lever"}) {
    if (learn.contains(name) || inputs.contains(name))
      of_senders(name, pose_size_of(name, settings, inputs, sample), 0);
  }
  if (inputs.contains("correct_params")) of_senders("correct_params", settings.correct.parameters.size(), 0);
  for (const char* name : {"process_noise", "motion_params"}) {
    const auto given = values_of<double>(inputs, name);
    if (!given.empty()) start_[name] = {{given.size()}, {given.begin(), given.end()}};
    if (!given.empty() && settings.motion.model.empty())
      throw std::invalid_argument(name + std::string(" was given, but no `motion`"));
  }
}

/// What a word of `learn` stands for, with 0 for any sender.
std::vector<Unknowns::Unknown> Unknowns::named(const std::string& name, const Operation& settings) const {
  const auto each_column = [&](const std::string& input, Index sender) {
    std::vector<Unknown> some;
    some.reserve(width_of(start_.at(input), input));
    while (some.size() < width_of(start_.at(input), input)) some.push_back({input, sender, some.size()});
    return some;
  };
  if (name == "scale") return {{"scale", 0, 0, start_.at("scale").shape.back()}};
  if (name == "axis-scale") return each_column("scale", 0);
  if (name == "bias" || name == "delay" || name == "mount" || name == "lever") return each_column(name, 0);
  if (name == "process-noise") {
    if (settings.motion.model.empty())
      throw std::invalid_argument("`learn` has process-noise, which needs a `motion`");
    return each_column("process_noise", kNoSender);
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
  look_in(settings.motion.parameters, "motion_params", kNoSender);
  if (found.size() == 1) return found;
  if (!found.empty())
    throw std::invalid_argument(name +
                                " is a parameter of both a correction and the motion; rename one of them");
  throw std::invalid_argument("`learn` has '" + name +
                              "'; choose from scale, axis-scale, bias, delay, mount, lever, process-noise, "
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
  for (Eigen::Index k = first_of(sender); k < first_of(sender + 1); ++k) {
    if (all_[k].input == input && all_[k].column == column) return k;
  }
  return {};
}

Rotation::Numbers Unknowns::angles_at(const Point& point, Eigen::Index k) const {
  const Rotation::Numbers start{start_of(k), start_of(k + 1), start_of(k + 2)};
  if (point.segment<3>(k).isZero(0)) return start;
  return Rotation(Rotation::Form::angles, start)
      .plus({point[k], point[k + 1], point[k + 2]})
      .as(Rotation::Form::angles);
}

std::vector<Eigen::Matrix3d> Unknowns::slopes_of_angles(const Point& point) const {
  std::vector<Eigen::Matrix3d> slopes(rotations_.empty() ? 0 : size());
  for (const Eigen::Index k : rotations_) {
    const Rotation::Matrix of_angles = Rotation::steps_at(Rotation::Form::angles, angles_at(point, k));
    const Rotation::Matrix of_step =
        Rotation::steps_at(Rotation::Form::vector, {point[k], point[k + 1], point[k + 2]});
    slopes[k] = Eigen::Matrix3d(of_angles.data()).inverse() * Eigen::Matrix3d(of_step.data());
  }
  return slopes;
}

std::size_t Unknowns::position_of(const Unknown& unknown) const {
  return std::max(unknown.sender, 0) * width_of(start_.at(unknown.input), unknown.input) + unknown.column;
}

Tables Unknowns::at(const Point& point) const {
  Tables tables = start_;
  for (Eigen::Index k = 0; k < size(); ++k) {
    const Unknown& unknown = all_[k];
    for (double& value :
         std::span(tables.at(unknown.input).values).subspan(position_of(unknown), unknown.count))
      value = unknown.is_logarithm()
                  ? value * std::exp(std::clamp(point[k], -kLargestLogarithm, kLargestLogarithm))
                  : value + point[k];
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
    CalibratedInput& table = tables.at(unknown.input);
    for (std::size_t at = position_of(unknown); at < position_of(unknown) + unknown.count; ++at) {
      table.errors[at] = errors[k] * (unknown.is_logarithm() ? table.values[at] : 1);
      if (is_angle(unknown) && point[k] != 0)
        table.values[at] = std::remainder(table.values[at], 2 * std::numbers::pi);
    }
  }
  return tables;
}

}  // namespace fusegrad::host
