#include "host/io/reading.hpp"

#include <algorithm>
#include <stdexcept>
#include <utility>

#include <boost/algorithm/string/replace.hpp>
#include <fmt/ranges.h>

#include "host/io/header.hpp"
#include "host/io/input_error.hpp"
#include "host/io/refusals.hpp"

namespace fusegrad::host {

Reading::Reading(Options options) : options_(std::move(options)), frames_(std::make_shared<RosFrames>()) {
  for (std::string& axis : options_.axes) axis = column_name(axis);
  for (const std::string& pair : options_.renames) {
    const std::size_t equals = pair.rfind('=');
    const std::string from = column_name(pair.substr(0, equals));
    const std::string to = equals == std::string::npos ? "" : column_name(pair.substr(equals + 1));
    if (from.empty() || equals == std::string::npos)
      throw std::invalid_argument(fmt::format("`rename` takes OLD=NEW, not '{}'", pair));
    if (renames_.try_emplace(from, to).first->second != to)
      throw std::invalid_argument(fmt::format("`rename` gives the column {} two names", from));
  }
}

void Reading::rename(std::span<std::string> names, bool of_messages) {
  std::map<std::string*, std::string> changes;
  std::set<std::string> taken;
  for (std::string& name : renames_.empty() ? names.first(0) : names) {
    auto found = renames_.find(name);
    // Each tool puts something of its own before the fields of a ROS message.
    for (const char* field : {"header.frame_id", "child_frame_id"}) {
      if (found == renames_.end() && boost::replace_all_copy(name, "/", ".").ends_with(field))
        found = renames_.find(field);
    }
    if (found == renames_.end() || (!of_messages && is_label(name))) continue;
    renamed_->insert(found->first);
    taken.insert(changes[&name] = found->second);
  }
  taken.erase("");
  if (changes.empty()) return;
  for (std::string& name : names) {
    if (taken.contains(name)) name.insert(0, "former_");
  }
  for (const auto& [name, to] : changes) *name = to;
}

std::string_view Reading::renamed(std::string_view key) {
  const auto found = renames_.find(column_name(key));
  if (found == renames_.end()) return key;
  renamed_->insert(found->first);
  return found->second;
}

std::vector<std::string> Reading::warnings() const {
  std::vector<std::string> all;
  for (const auto& [from, to] : renames_) {
    if (!renamed_->contains(from))
      all.push_back(fmt::format("No table has a column {} to {}.", excerpt(from),
                                to.empty() ? "pass over" : "rename to " + to));
  }
  return all;
}

}  // namespace fusegrad::host
