#include "host/io/reading.hpp"

#include <algorithm>
#include <stdexcept>
#include <utility>

#include <boost/algorithm/string/replace.hpp>
#include <fmt/ranges.h>

#include "host/io/header.hpp"
#include "host/io/input_error.hpp"
#include "host/io/refusals.hpp"
#include "host/wire/digits.hpp"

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
  for (const std::string& word : options_.spreads) {
    const std::size_t start = word.rfind('=') + 1;
    const std::string axis = column_name(word.substr(0, std::max<std::size_t>(start, 1) - 1));
    const double value = wire::parse_number(word.substr(start)).value_or(0);
    if (!(value > 0) || std::isinf(value * value))
      throw std::invalid_argument(
          fmt::format("`std` takes a number above 0, or NAME=NUMBER, not '{}'", word));
    spreads_[axis] = value;
    if (!axis.empty()) unused_spreads_.insert(axis);
  }
  if (!options_.origin.empty()) frame_->emplace(options_.origin);
}

std::optional<double> Reading::spread_of(const std::string& name, bool is_an_axis) {
  unused_spreads_.erase(name);
  const auto found = spreads_.find(spreads_.contains(name) || !is_an_axis ? name : "");
  return found != spreads_.end() ? std::optional(found->second) : std::nullopt;
}

std::vector<double> Reading::covariance_of(std::span<const std::string> names, std::size_t dim) {
  std::vector<double> cov(options_.has_spreads() ? dim * dim : 0);
  for (std::size_t axis = 0; axis < dim && !cov.empty(); ++axis) {
    const auto spread = spread_of(axis < names.size() ? names[axis] : std::to_string(axis), true);
    if (!spread) return {};
    cov[axis * (dim + 1)] = *spread * *spread;
  }
  return cov;
}

LocalFrame::Place Reading::locate(const Fix& fix, bool may_be_origin, Place place) {
  if (std::abs(fix.latitude) > 90)
    throw MalformedRow(fmt::format("the latitude is {}, which is beyond 90°", fix.latitude));
  if (std::abs(fix.longitude) > 360)
    throw MalformedRow(fmt::format("the longitude is {}, which is beyond 360°", fix.longitude));
  std::optional<LocalFrame>& local = *frame_;
  if (!local && !may_be_origin) {
    throw InputError(place.file, place.line,
                     "this has latitudes and longitudes, but the messages do not; say where their x and y "
                     "start with `origin`");
  }
  if (!local)
    local.emplace(std::array{fix.latitude, fix.longitude, std::isnan(fix.altitude) ? 0 : fix.altitude});
  const LocalFrame::Place found = local->place_of(fix);
  const double distance = std::hypot(found.position[0], found.position[1], found.position[2]);
  if (std::isnan(fix.altitude) && distance > LocalFrame::kFarthestWithoutAltitude) {
    throw MalformedRow(
        fmt::format("the fix is {:.0f} km from the origin {},{}, and with no altitude the limit is {:.0f} "
                    "km; see `origin`",
                    distance / 1000, local->origin().latitude, local->origin().longitude,
                    LocalFrame::kFarthestWithoutAltitude / 1000));
  }
  return found;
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
  for (const std::string& axis : unused_spreads_)
    all.push_back(fmt::format("No message has an axis {} to give a spread to.", excerpt(axis)));
  return all;
}

}  // namespace fusegrad::host
