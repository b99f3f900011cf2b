#include "host/io/reading.hpp"

#include <algorithm>
#include <stdexcept>
#include <utility>

#include <fmt/ranges.h>

#include "host/io/header.hpp"
#include "host/io/input_error.hpp"

namespace fusegrad::host {
namespace {

constexpr std::size_t kMostFramesNamed = 6;

}  // namespace

Reading::Reading(Options options) : options_(std::move(options)) {
  for (std::string& axis : options_.axes) axis = column_name(axis);
  for (const std::string& pair : options_.renames) {
    const std::size_t equals = pair.rfind('=');
    const std::string from = column_name(pair.substr(0, equals));
    const std::string to = equals == std::string::npos ? "" : column_name(pair.substr(equals + 1));
    if (from.empty() || to.empty())
      throw std::invalid_argument(fmt::format("`rename` takes OLD=NEW, not '{}'", pair));
    if (renames_.try_emplace(from, to).first->second != to)
      throw std::invalid_argument(fmt::format("`rename` gives the column {} two names", from));
  }
}

void Reading::rename(std::span<std::string> names, bool of_messages) {
  std::map<std::string*, std::string> changes;
  std::set<std::string> taken;
  for (std::string& name : renames_.empty() ? names.first(0) : names) {
    const auto found = renames_.find(name);
    if (found == renames_.end() || (!of_messages && is_label(name))) continue;
    renamed_.insert(name);
    taken.insert(changes[&name] = found->second);
  }
  if (changes.empty()) return;
  for (std::string& name : names) {
    if (taken.contains(name)) name.insert(0, "former_");
  }
  for (const auto& [name, to] : changes) *name = to;
}

void Reading::note_frame(std::string_view frame, const std::string& file) {
  if (frame.starts_with('/')) frame.remove_prefix(1);  // ROS 1 took "/map" for "map".
  if (frame.empty()) return;
  if (file_of_frame_.size() < kMostFramesNamed && !file_of_frame_.contains(frame))
    file_of_frame_.emplace(frame, file);
  if (frame_of_file_.try_emplace(file, frame).first->second != frame) a_file_changes_frame_ = true;
}

void Reading::warn(std::string text) {
  if (std::ranges::count(warnings_, text) == 0) warnings_.push_back(std::move(text));
}

std::vector<std::string> Reading::warnings(bool has_transforms) const {
  std::vector<std::string> all = warnings_;
  for (const auto& [from, to] : renames_) {
    if (!renamed_.contains(from))
      all.push_back(fmt::format("No table has a column {} to rename to {}.", excerpt(from), to));
  }
  if (file_of_frame_.size() < 2 || (has_transforms && !a_file_changes_frame_)) return all;
  std::vector<std::string> frames;
  frames.reserve(file_of_frame_.size());
  for (const auto& [frame, file] : file_of_frame_)
    frames.push_back(fmt::format("{} in {}", excerpt(frame), file));
  all.push_back(fmt::format(
      "The poses are in different frames, so the results mix them: {}. To bring them together, give each "
      "sender its frame's place in the common one, as a mount in --senders or over time in --poses.{}",
      fmt::join(frames, ", "),
      a_file_changes_frame_ ? " --rename header.frame_id=sender makes each frame a sender." : ""));
  return all;
}

}  // namespace fusegrad::host
