#include "host/cli/calibration_table.hpp"

#include <algorithm>
#include <cmath>
#include <map>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "host/calibration/learning.hpp"
#include "host/io/csv_writer.hpp"

namespace fusegrad::cli {
namespace {

std::vector<std::string> column_names(const std::string& stem, std::size_t count,
                                      std::span<const std::string> axes = {}) {
  std::vector<std::string> names;
  names.reserve(count);
  for (std::size_t i = 0; i < count; ++i)
    names.push_back(stem + '_' + (axes.empty() ? std::to_string(i) : axes[i]));
  return names;
}

bool is_one_for_each_row(const CalibratedInput& table) {
  const std::size_t width = table.shape.back();
  for (std::size_t at = 0; at < table.values.size(); ++at) {
    if (table.values[at] != table.values[at - at % width]) return false;
  }
  return true;
}

}  // namespace

CalibrationTable::CalibrationTable(const Calibration& found, const Operation& settings,
                                   std::span<const std::string> learnt, std::span<const std::string> axes)
    : found_(found), models_(settings.correct.models), learnt_(learnt) {
  const auto width = [&](const std::string& input) {
    return found.inputs.contains(input) ? found.inputs.at(input).shape.back() : 0;
  };
  const bool by_axis = std::ranges::count(learnt, "axis-scale") > 0;
  add("scale",
      by_axis || !is_one_for_each_row(found.inputs.at("scale")) ? column_names("scale", width("scale"), axes)
                                                                : std::vector<std::string>{"scale"},
      by_axis ? "axis-scale" : "scale", 1);
  for (const char* name : {"drift", "drift_time"}) {
    if (found.inputs.contains(name)) add(name, std::vector<std::string>{name}, "drift", 0);
  }
  add("bias", column_names("bias", width("bias"), axes), "bias", 0);
  add("delay", std::vector<std::string>{"delay"}, "delay", 0);
  add("mount", column_names("mount", width("mount")), "mount", {});
  add("lever", column_names("lever", width("lever")), "lever", {});
  add("correct_params", settings.correct.parameters, "", {});
  add("motion_params", settings.motion.parameters, "", {});
  add("process_noise",
      width("process_noise") == 1 ? std::vector<std::string>{"process_noise"}
                                  : column_names("process_noise", width("process_noise")),
      "process-noise", {});
}

void CalibrationTable::add(const std::string& input, std::span<const std::string> names,
                           const std::string& word, std::optional<double> neutral) {
  if (names.empty()) return;
  const CalibratedInput& table = found_.inputs.at(input);
  const std::size_t stride = host::belongs_to_the_motion(input) ? 0 : host::width_of(table, input);
  const bool is_neutral = std::ranges::all_of(table.values, [&](double value) { return value == neutral; });
  for (std::size_t position = 0; position < names.size(); ++position) {
    const bool is_learnt = std::ranges::count(learnt_, word.empty() ? names[position] : word) > 0;
    if (is_learnt || !is_neutral) columns_.push_back({names[position], &table, position, stride, is_learnt});
  }
}

void CalibrationTable::write(const host::TextSink& sink, const Numbering& ids,
                             std::span<const Index> senders) const {
  host::CsvWriter table(sink);
  table.text("sender");
  for (const Column& column : columns_) {
    table.text(column.name);
    if (column.is_learnt) table.text(column.name + "_error");
  }
  if (!models_.empty()) table.text("correct");
  table.end_row();
  for (const Index sender : senders) {
    table.text(ids[sender]);
    for (const Column& column : columns_) {
      const double value = column.input->values[column.of(sender)];
      std::isnan(value) ? table.text("") : table.number(value, Precision::f64);
      if (column.is_learnt) table.number(column.input->errors[column.of(sender)], Precision::f64);
    }
    if (!models_.empty()) table.text(models_[models_.size() > 1 ? sender : 0]);
    table.end_row();
  }
}

std::string CalibrationTable::undetermined(const Numbering& ids, std::span<const Index> senders) const {
  constexpr std::size_t kMostNamed = 8;
  std::map<std::vector<std::string_view>, std::vector<std::string_view>> names_by_senders;
  for (const Column& column : columns_) {
    std::vector<std::string_view> whose;
    for (const Index sender : senders) {
      if (std::isinf(column.input->errors[column.of(sender)])) whose.emplace_back(ids[sender]);
    }
    if (!whose.empty())
      names_by_senders[column.stride > 0 ? whose : decltype(whose)()].emplace_back(column.name);
  }
  std::vector<std::string> parts;
  for (const auto& [whose, names] : names_by_senders) {
    std::string& part = parts.emplace_back(fmt::format("{}", fmt::join(names, ", ")));
    if (!whose.empty())
      part +=
          fmt::format(" of {}", fmt::join(std::span(whose).first(std::min(whose.size(), kMostNamed)), ", "));
    if (whose.size() > kMostNamed) part += fmt::format(" and {} more", whose.size() - kMostNamed);
  }
  return fmt::format("{}", fmt::join(parts, "; "));
}

}  // namespace fusegrad::cli
