#include "host/io/sender_files.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include <fmt/ranges.h>

#include "fusegrad/plan.hpp"
#include "host/arrays/degrees.hpp"
#include "host/io/cells.hpp"
#include "host/io/covariance_columns.hpp"
#include "host/io/input_error.hpp"
#include "host/io/refusals.hpp"
#include "host/io/sender_table.hpp"
#include "host/pipeline/job.hpp"
#include "host/wire/digits.hpp"

namespace fusegrad::host {
namespace {

constexpr double kEmptyCell = std::numeric_limits<double>::quiet_NaN();

/// A column NAME_error, beside a calibrated value, is only for people.
bool is_setting(std::string_view name) {
  const auto is_one_of = [&](const char* stem) {
    return name == stem || name.starts_with(std::string(stem) + '_');
  };
  return !name.ends_with("_error") &&
         (std::ranges::any_of(std::array{"scale", "bias", "mount", "lever"}, is_one_of) || name == "delay" ||
          name == "drift" || name == "drift_time" || name == "process_noise" ||
          is_indexed(name, "process_noise_"));
}

std::string_view missing_from_senders(std::span<const std::string> names,
                                      const std::set<std::string>& parameters) {
  if (std::ranges::count(names, "sender") == 0) return "sender";
  const auto is_there = [&](const std::string& name) {
    return std::ranges::count(names, column_name(name)) > 0;
  };
  const bool has_any = std::ranges::any_of(names, is_setting) || is_there("correct") ||
                       std::ranges::any_of(parameters, is_there);
  return has_any ? "" : "scale, bias_0, delay, mount_0, correct or process_noise";
}

void check_range(const SenderTable& table, const std::string& name, double value) {
  if (name.starts_with("scale") && value <= 0) table.refuse(name + " must be above 0");
  if ((name.starts_with("process_noise") || name == "drift_time") && value < 0)
    table.refuse(name + " must be 0 or more");
  if (name == "drift" && (value < 0 || value > 1)) table.refuse("drift is a share, from 0 to 1");
}

}  // namespace

SenderFile::SenderFile(const Source& source, const std::set<std::string>& parameters, Reading& reading)
    : path_(source.name), units_(reading.options()) {
  SenderTable table(
      source, {[&](auto names) { return missing_from_senders(names, parameters); },
               "a line with the column sender, and scale, bias_0, delay, mount_0 or correct", &reading});
  const Header::Column sender = table.header().require("sender");
  names_.assign(table.header().names().begin(), table.header().names().end());
  header_ = std::make_unique<Header>(names_, path_, table.line());
  const auto correct = header_->find("correct");
  while (table.next()) {
    if (std::cmp_less(senders_.number(table.id(sender)), rows_.size()))
      table.refuse(fmt::format("sender {} already has a row", excerpt(table.id(sender))));
    Row& row = rows_.emplace_back(table.line(), std::string(correct ? read_id(table.cell(*correct)) : ""));
    for (Header::Column column = 0; column < names_.size(); ++column) {
      row.is_empty.push_back(table.is_empty(column));
      const double value = row.numbers.emplace_back(is_setting(names_[column]) && !row.is_empty.back()
                                                        ? table.number(column)
                                                        : table.number_if_any(column));
      if (is_setting(names_[column])) check_range(table, names_[column], value);
    }
    if (number_in(row, "drift") > 0 && number_in(row, "drift_time") == 0)
      table.refuse("a drift needs its drift_time, in seconds");
  }
  check_columns(parameters);
}

/// A column with a NAME_error beside it was learnt, perhaps for a motion that this run does not have.
void SenderFile::check_columns(const std::set<std::string>& parameters) const {
  std::set<std::string> known{"", "unnamed:_0", "sender", "correct"};
  for (const auto& names : {parameters, names_in_models()}) {
    for (const std::string& name : names) known.insert(column_name(name));
  }
  for (const std::string& name : names_) {
    if (known.contains(name) || is_setting(name) || name.ends_with("_error") || name.starts_with("former_") ||
        header_->has(name + "_error"))
      continue;
    header_->refuse(
        fmt::format("the column {0} is not known, so it would change nothing; a file of senders has scale, "
                    "drift, drift_time, bias, delay, mount, lever, "
                    "correct, process_noise and a model's parameters. Give it such a name with `rename` "
                    "{0}=NAME, or pass over "
                    "it with `rename` {0}=",
                    name));
  }
}

std::vector<double> SenderFile::pose_in(const Row& row, const std::string& stem) const {
  const bool spatial = std::ranges::any_of(std::array{"_3", "_4", "_5", "_z", "_roll", "_pitch"},
                                           [&](const char* axis) { return header_->has(stem + axis); });
  const std::vector<std::string> axes = pose_axes(spatial ? 6 : 3);
  const auto columns = columns_of(stem, axes.size(), axes, {});
  std::vector<double> pose = filled(row, columns.empty() ? 0 : axes.size(), 0, columns);
  for (const int axis : pose_angles(pose.size())) {
    if (!units_.states_angles() && looks_like_degrees(pose[axis]))
      refuse_angle({path_, row.line}, fmt::format("the {}'s {}", stem, axes[axis]), pose[axis]);
    if (units_.degrees) pose[axis] *= kDegree;
  }
  return pose;
}

std::vector<double> SenderFile::filled(const Row& row, std::size_t size, double neutral,
                                       const Places& columns) const {
  std::vector<double> values(size, neutral);
  for (const auto& [column, position] : columns) {
    if (!row.is_empty[column]) values[position] = parameter_in(row, column);
  }
  return values;
}

bool SenderFile::has_columns(std::string_view prefix) const {
  return std::ranges::any_of(names_, [&](const std::string& name) { return name.starts_with(prefix); });
}

int SenderFile::stated_dim() const {
  return static_cast<int>(std::max(header_->count("bias_"), header_->count("scale_")));
}

double SenderFile::number_in(const Row& row, const char* name) const {
  const auto column = header_->find(name);
  return column && !row.is_empty[*column] ? row.numbers[*column] : 0;
}

double SenderFile::delay_of(std::string_view sender) const {
  const auto row = senders_.find(sender);
  return row ? number_in(rows_[*row], "delay") : 0;
}

SenderFile::Places SenderFile::columns_of(const std::string& prefix, std::size_t count,
                                          std::span<const std::string> names,
                                          std::span<const std::string> dropped) const {
  Places found;
  for (const std::string& name : names_) {
    if (!is_setting(name) || !name.starts_with(prefix) ||
        (name == prefix && (prefix == "scale" || count == 1)))
      continue;
    const std::string axis = name.substr(std::min(prefix.size() + 1, name.size()));
    if (std::ranges::count(dropped, axis) > 0) continue;
    const auto named = std::ranges::find(names, axis);
    const std::size_t position =
        named != names.end() ? named - names.begin() : wire::parse_count(axis).value_or(count);
    if (position >= count) {
      header_->refuse(
          fmt::format("the column {} fits no axis; those here are {}_0 to {}_{}{}", name, prefix, prefix,
                      count - 1, names.empty() ? "" : fmt::format(", or by name {}", fmt::join(names, ","))));
    }
    if (std::ranges::count(found, position, &std::pair<Header::Column, std::size_t>::second) > 0)
      header_->refuse(fmt::format("the column {} is the second for its axis", name));
    found.emplace_back(header_->require(name), position);
  }
  return found;
}

std::vector<double> SenderFile::process_noise() const {
  std::vector<Header::Column> columns(header_->count("process_noise_"));
  for (std::size_t i = 0; i < columns.size(); ++i)
    columns[i] = header_->require(fmt::format("process_noise_{}", i));
  if (columns.empty() && header_->has("process_noise")) columns = {header_->require("process_noise")};
  std::vector<double> densities(columns.size());
  std::ranges::transform(columns, densities.begin(),
                         [&](Header::Column column) { return common_value(column); });
  return std::ranges::any_of(densities, [](double density) { return std::isnan(density); })
             ? std::vector<double>()
             : densities;
}

double SenderFile::parameter_in(const Row& row, Header::Column column) const {
  if (row.is_empty[column] || !std::isnan(row.numbers[column])) return row.numbers[column];
  throw InputError(path_, row.line,
                   names_[column] + " is not a finite number written like the file's others");
}

double SenderFile::common_value(Header::Column column) const {
  double common = kEmptyCell;
  for (const Row& row : rows_) {
    const double own = parameter_in(row, column);
    if (std::isnan(common)) common = own;
    if (!std::isnan(own) && own != common)
      throw InputError(path_, row.line,
                       names_[column] + " belongs to the objects, so it must be the same in every row");
  }
  return common;
}

std::set<std::string> SenderFile::names_in_models() const {
  std::set<std::string> names;
  for (const Row& row : rows_) names.merge(names_in(row.correct));
  return names;
}

std::map<std::string, Header::Column> SenderFile::parameters_among(const std::set<std::string>& names,
                                                                   const ChannelSteps& steps) const {
  std::map<std::string, Header::Column> found;
  for (const std::string& name : names) {
    if (std::ranges::count(steps.names, name) + std::ranges::count(steps.motion.state, name) > 0) continue;
    const auto column = header_->find(column_name(name));
    if (!column) continue;
    if (is_setting(names_[*column]))
      header_->refuse(fmt::format(
          "a model has the parameter {}, but that column means something else here; rename it", name));
    found[name] = *column;
  }
  return found;
}

/// Each sender's model is compiled here, so that a mistake gets its line.
void SenderFile::check_models(const ChannelSteps& steps, const std::vector<std::string>& kept,
                              std::size_t dim) const {
  const std::vector<double> none;
  std::set<std::string> checked;
  for (const Row& row : rows_) {
    if (row.correct.empty() || !checked.insert(row.correct).second) continue;
    Operation convert{.name = "to_common", .names = kept, .correct = {{row.correct}}};
    std::vector<std::string>& parameters = convert.correct.parameters;
    for (const std::string& name : names_in(row.correct)) {
      if (steps.parameters.contains(name)) parameters.push_back(name);
    }
    ArrayViews arrays{{"mean", {none, {0, dim}}}, {"cov", none}};
    if (!parameters.empty()) arrays["correct_params"] = {none, {0, parameters.size()}};
    try {
      static_cast<void>(Plan(convert).shapes(arrays));
    } catch (const CompileError& mistake) {
      throw InputError(path_, row.line, fmt::format("in correct: {}", mistake.what()));
    }
  }
}

void SenderFile::apply_to(ChannelSteps& steps, const Sensors& sensors, std::size_t dim) const {
  const std::vector<std::string> kept = StateSpace(steps.names, sensors).kept();
  std::vector<std::string> dropped = steps.names;
  std::erase_if(dropped, [&](const std::string& name) { return std::ranges::count(kept, name) > 0; });
  auto bias = columns_of("bias", dim, kept, dropped);
  if (dim == 1 && header_->has("bias")) bias.emplace_back(header_->require("bias"), 0);
  auto scale = columns_of("scale", dim, kept, dropped);
  const auto common_scale = header_->find("scale");
  const double angle_unit = units_.degrees ? kDegree : 1;

  std::set<std::string> in_corrections = names_in_models();
  in_corrections.merge(names_in(steps.correct));
  const auto parameters = parameters_among(in_corrections, steps);
  for (const auto& [name, column] : parameters) steps.parameters.try_emplace(name, kEmptyCell);

  for (Index number = 0; const Row& row : rows_) {
    const std::string_view id = senders_[number++];
    SenderCalibration& own = steps.senders[Id(id)] = {.bias = filled(row, dim, 0, bias),
                                                      .scale = filled(row, dim, 1, scale),
                                                      .delay = delay_of(id),
                                                      .mount = pose_in(row, "mount"),
                                                      .correct = row.correct,
                                                      .lever = pose_in(row, "lever"),
                                                      .drift = number_in(row, "drift"),
                                                      .drift_time = number_in(row, "drift_time")};
    scale_axes(own.bias, {}, dim, angular_axes(kept, sensors.angles), angle_unit);
    for (const auto& [name, column] : parameters) {
      if (!row.is_empty[column]) own.parameters[name] = parameter_in(row, column);
    }
    if (!common_scale || row.is_empty[*common_scale]) continue;
    for (double& factor : own.scale) factor *= row.numbers[*common_scale];
  }
  check_models(steps, kept, dim);
  apply_to_the_motion(steps);
}

void SenderFile::apply_to_the_motion(ChannelSteps& steps) const {
  if (steps.process_noise.empty()) steps.process_noise = process_noise();
  for (const auto& [name, column] : parameters_among(names_in(steps.motion), steps)) {
    const double value = common_value(column);
    if (std::isnan(value) || std::ranges::count(steps.motion.parameters, name) > 0) continue;
    steps.motion.parameters.push_back(name);
    steps.parameters[name] = value;
  }
}

}  // namespace fusegrad::host
