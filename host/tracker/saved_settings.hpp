/// A tracker's settings in its file. Each has a name, so that a refusal can say which one differs.
#pragma once

#include <map>
#include <string>

#include "fusegrad/tracker.hpp"

namespace fusegrad::host {

using SavedSettings = std::map<std::string, std::string>;

SavedSettings save_settings(const TrackerOptions& options);
TrackerOptions load_settings(const SavedSettings& saved);

/// Returns the name of a setting that gives the tracks another meaning, or nothing.
std::string first_difference(const SavedSettings& one, const SavedSettings& other);

}  // namespace fusegrad::host
