#include "host/calibration/learning.hpp"

#include <algorithm>
#include <charconv>
#include <set>

#include "fusegrad/plan.hpp"
#include "fusegrad/state_space.hpp"
#include "host/arrays/array_rows.hpp"
#include "host/arrays/forms.hpp"

namespace fusegrad::host {
namespace {

/// 0 if there is no such array, or it is one row for all.
std::size_t rows_in(const ArrayViews& inputs, const std::string& name, std::size_t width) {
  const std::size_t size = values_of<double>(inputs, name).size();
  return size > width && width > 0 ? size / width : 0;
}

/// How many numbers a mount or a lever has.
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
                      rows_in(inputs, "delay", 1), rows_in(inputs, "drift", 1)});
  if (senders > sample.size() &&
      (senders - sample.size()) * sizeof(double) * (8 + sample.dim()) > kMostEmptyBytes)
    throw std::invalid_argument("sender has too many unused numbers; number the senders from 0 without gaps");
  return senders;
}

/// A word, or SENDER.WORD with the sender's number.
Learning::Item item_of(const std::string& text, std::size_t senders) {
  const std::size_t dot = text.rfind('.');
  if (dot == std::string::npos) return {text};
  Learning::Item item{text.substr(dot + 1)};
  const char* end = std::from_chars(text.data(), &text[dot], item.sender).ptr;
  if (end != &text[dot] || item.sender < 0 || std::cmp_greater_equal(item.sender, senders))
    throw std::invalid_argument("`learn` has '" + text + "', but there is no such sender");
  return item;
}

std::vector<Learning::Item> usual_items(const Operation& settings, const CalibrationOptions& options,
                                        std::size_t senders) {
  const bool moves = !settings.motion.model.empty();
  std::vector<Learning::Item> items{{"scale"}, {"bias"}};
  if (settings.poses || options.truth || (moves && senders > 1)) items.push_back({"delay"});
  if (moves) items.push_back({"process-noise"});
  return items;
}

}  // namespace

bool Learning::has(std::string_view word) const { return std::ranges::count(items, word, &Item::word) > 0; }

bool Learning::has(std::string_view word, Index sender) const {
  return std::ranges::any_of(items, [&](const Item& item) {
    return item.word == word && (item.sender == kAllSenders || item.sender == sender);
  });
}

Learning Learning::without(std::string_view word) const {
  Learning rest = *this;
  std::erase_if(rest.items, [&](const Item& item) { return item.word == word; });
  return rest;
}

std::vector<std::string> Learning::words() const {
  std::set<std::string> distinct;
  for (const Item& item : items) distinct.insert(item.word);
  return {distinct.begin(), distinct.end()};
}

Learning learning_of(const Operation& settings, const ArrayViews& inputs, const CalibrationOptions& options,
                     const Sample& sample) {
  const std::size_t senders = count_senders(inputs, sample);
  if (options.anchor && (*options.anchor < 0 || std::cmp_greater_equal(*options.anchor, senders)))
    throw std::invalid_argument("`anchor` must be one of the " + std::to_string(senders) + " senders");
  Learning learning{.items = {}, .anchor = options.anchor, .keeps_zeros = options.learn.empty()};
  for (const std::string& text : options.learn) learning.items.push_back(item_of(text, senders));
  if (options.learn.empty()) learning.items = usual_items(settings, options, senders);
  if (learning.has("scale") && learning.has("axis-scale"))
    throw std::invalid_argument("`learn` takes one of scale and axis-scale");
  if (learning.has("drift") && !sample.has_times())
    throw std::invalid_argument("`learn` has drift, which needs the time of each message");
  for (const Learning::Item& item : std::vector(learning.items)) {
    if (sample.has_times() && (item.word == "scale" || item.word == "axis-scale"))
      learning.items.push_back({"drift", item.sender});
  }
  if (!settings.motion.model.empty() && !inputs.contains("process_noise"))
    learning.items.push_back({"process-noise"});
  return learning;
}

Tables start_of(const Operation& settings, const ArrayViews& inputs, const Sample& sample,
                const Learning& learning, std::size_t densities) {
  const std::size_t senders = count_senders(inputs, sample);
  Tables start;
  const auto of_senders = [&](const std::string& name, std::size_t width, double otherwise) {
    CalibratedInput& table = start[name] = {{senders, width}, row_for_each(inputs, name, senders, width)};
    table.values.resize(senders * width, otherwise);
  };
  of_senders("bias", sample.dim(), 0);
  of_senders("scale", sample.dim(), 1);
  for (const char* name : {"delay", "drift", "drift_time"}) {
    of_senders(name, 1, 0);
    start[name].shape.pop_back();
  }
  for (Index sender = 0; std::cmp_less(sender, senders); ++sender) {
    if (learning.has("drift", sender)) start["drift"].values[sender] = start["drift_time"].values[sender] = 0;
  }
  for (const char* name : {"mount", "lever"}) {
    if (learning.has(name) || inputs.contains(name))
      of_senders(name, pose_size_of(name, settings, inputs, sample), 0);
  }
  if (inputs.contains("correct_params")) of_senders("correct_params", settings.correct.parameters.size(), 0);
  for (const char* name : {"process_noise", "motion_params"}) {
    const auto given = values_of<double>(inputs, name);
    if (!given.empty()) start[name] = {{given.size()}, {given.begin(), given.end()}};
    if (!given.empty() && settings.motion.model.empty())
      throw std::invalid_argument(name + std::string(" was given, but no `motion`"));
  }
  if (!settings.motion.model.empty())
    start.try_emplace("process_noise", CalibratedInput{{densities}, std::vector<double>(densities, 1)});
  return start;
}

std::vector<std::string> base_axes(const Operation& settings, const Sample& sample) {
  const std::string& model = settings.motion.model;
  std::vector<std::string> names = result_names(
      {.name = "track", .sensors = settings.sensors, .names = settings.names, .motion = settings.motion});
  std::size_t levels = 1;
  if (model == "constant-velocity") levels = 2;
  if (model == "constant-acceleration") levels = 3;
  names.resize(names.empty() ? sample.dim() : names.size() / levels);
  return names;
}

}  // namespace fusegrad::host
