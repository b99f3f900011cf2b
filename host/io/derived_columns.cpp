#include "host/io/derived_columns.hpp"

#include <algorithm>

#include <boost/algorithm/string.hpp>
#include <fmt/format.h>

#include "fusegrad/state_space.hpp"
#include "host/io/covariance_columns.hpp"
#include "host/io/ros_layout.hpp"
#include "host/wire/digits.hpp"

namespace fusegrad::host {
namespace {

constexpr std::array kLocalAxes{std::pair{"east", "x"}, std::pair{"north", "y"}, std::pair{"up", "z"}};

/// The words of a column such as `cov_x_y`, or none if it is no spread.
std::vector<std::string> words_of_spread(const std::string& name) {
  std::vector<std::string> words;
  boost::split(words, name, boost::is_any_of("_"));
  const bool of_one = words.size() == 2 && (words[0] == "std" || words[0] == "var");
  return of_one || (words.size() == 3 && (words[0] == "cov" || words[0] == "corr")) ? words
                                                                                    : decltype(words)();
}

}  // namespace

DerivedColumns::DerivedColumns(std::span<const std::string> given, const HeaderRule& rule)
    : names(given.begin(), given.end()), rule_(rule) {
  if (is_ros_header(names)) return;
  name_trajectory();
  for (const char* prefix : {"pose_", "mount_", "lever_"}) derive_orientation(prefix);
  if (!find("mean_0") && (rule.use != TableUse::senders || !find("pose_x"))) {
    derive_orientation("");
    derive_position();
  }
  if (rule.use == TableUse::messages && rule.reading != nullptr) derive_spreads();
}

std::optional<Header::Column> DerivedColumns::find(std::string_view name) const {
  const auto found = std::ranges::find(names, name);
  return found != names.end() ? std::optional<Column>(found - names.begin()) : std::nullopt;
}

bool DerivedColumns::has_spread_of(std::string_view axis, std::string_view prefix) const {
  return has_spread(Header(names), axis, prefix);
}

/// An axis that is asked for by its number may be any.
bool DerivedColumns::wants(std::string_view axis) const {
  return rule_.axes.empty() || std::ranges::any_of(rule_.axes, [&](const std::string& word) {
           return word == axis || wire::parse_count(word);
         });
}

std::optional<Header::Column> DerivedColumns::use_up(std::initializer_list<std::string> spellings) {
  for (const std::string& name : spellings) {
    const auto column = find(name);
    if (!column) continue;
    names[*column].clear();
    if (find(name)) fault = fmt::format("the header has the column {} twice", name);
    return column;
  }
  return {};
}

Header::Column DerivedColumns::add(std::initializer_list<std::string> more) {
  for (const std::string& name : more) use_up({name});
  names.insert(names.end(), more);
  return names.size() - more.size();
}

void DerivedColumns::name_trajectory() {
  const auto rename = [&](const std::string& from, const std::string& to) {
    if (const auto column = find(from); column && !find(to)) names[*column] = to;
  };
  if (find("p_rs_r_x_[m]")) {
    for (const char axis : {'x', 'y', 'z', 'w'}) {
      rename(fmt::format("p_rs_r_{}_[m]", axis), {axis});
      rename(fmt::format("q_rs_{}_[]", axis), {'q', axis});
      if (std::ranges::count(rule_.axes, std::string{'v', axis}) > 0)
        rename(fmt::format("v_rs_r_{}_[m_s^_1]", axis), {'v', axis});
    }
    if (const auto column = use_up({"timestamp", "timestamp_[ns]"})) stamp = {*column, add({"time"})};
  }
  if (!find("qw")) return;
  for (const char* spelling : {"timestamp", "timestamp(s)", "timestamp[s]", "timestamp_[s]"})
    rename(spelling, "time");
  for (const char axis : {'x', 'y', 'z'}) rename({'t', axis}, {axis});
}

void DerivedColumns::derive_orientation(const std::string& prefix) {
  constexpr std::array kAngles{"roll", "pitch", "yaw"};
  const auto has = [&](const char* name) { return find(prefix + name).has_value(); };
  const auto is_spread = [&](const char* name) { return has_spread_of(name, prefix); };
  const auto is_named = [&](const char* name) { return std::ranges::count(rule_.axes, name) > 0; };
  const auto parts = std::ranges::count_if(std::array{"qx", "qy", "qz", "qw"}, has);
  const bool names_angles = prefix.empty() ? std::ranges::any_of(kAngles, is_named) : true;
  const bool as_angles = !is_spread("rx") && (names_angles || std::ranges::any_of(kAngles, is_spread));
  if (parts < 2 || !(names_angles || wants("rx") || wants("ry") || wants("rz"))) return;
  if (std::ranges::any_of(kAngles, has)) {
    if (as_angles) return;
    if (!is_spread("rx") && rule_.use == TableUse::messages) {
      fault =
          "the orientation is there both as a quaternion and as angles; pass over one form with `rename`, as "
          "in "
          "roll=,pitch=,yaw= or qx=,qy=,qz=,qw=";
    }
    for (const char* angle : kAngles) use_up({prefix + angle});
  }
  if (is_spread("qx") || is_spread("qw"))
    fault = fmt::format(
        "a quaternion's spreads are those of small rotations: {0}std_rx, {0}std_ry and {0}std_rz", prefix);
  Quaternion found{
      .parts = {}, .form = as_angles ? Rotation::Form::angles : Rotation::Form::vector, .first = 0};
  for (std::size_t k = 0; const char* part : {"qx", "qy", "qz", "qw"}) {
    const auto column = use_up({prefix + part});
    if (!column) fault = fmt::format("the quaternion has no column {}{}", prefix, part);
    found.parts[k++] = column.value_or(0);
  }
  found.first = as_angles ? add({prefix + "roll", prefix + "pitch", prefix + "yaw"})
                          : add({prefix + "rx", prefix + "ry", prefix + "rz"});
  quaternions.push_back(found);
}

void DerivedColumns::derive_position() {
  if (!(find("latitude") || find("lat")) || !(find("longitude") || find("lon")) || rule_.reading == nullptr)
    return;
  for (const char* axis : {"latitude", "lat", "longitude", "lon"}) {
    if (!has_spread_of(axis) || (!wants("x") && !wants(axis))) continue;
    fault = fmt::format(
        "a spread of {} may be in degrees or in metres; give it in metres, as std_east and std_north. "
        "If it is in metres already, add `rename` std_lon=std_east,std_lat=std_north or the like",
        axis);
  }
  if (!wants("x") && !wants("y") && !wants("z")) return;
  Fix& found = fix.emplace(
      Fix{use_up({"latitude", "lat"}).value_or(0), use_up({"longitude", "lon"}).value_or(0), {}, {}, 0});
  const bool is_planar_pose = rule_.use == TableUse::senders && !find("roll") && !find("rx");
  if (const auto altitude = use_up({"altitude", "alt"}); wants("z") && !is_planar_pose)
    found.altitude = altitude;
  found.has_local_spreads = rename_local_spreads() || !has_spread_of("x");
  if (!has_spread_of("x") && rule_.use != TableUse::senders) found.accuracy = use_up({"accuracy"});
  found.first = found.altitude ? add({"x", "y", "z"}) : add({"x", "y"});
  if (found.accuracy) add({"std_x", "std_y"});
  if (found.altitude || find("z")) return;
  for (std::string& name : names) {
    if (std::ranges::count(words_of_spread(name), "z") > 0) name.clear();
  }
}

/// Returns whether there are any. Those of x and y then give way.
bool DerivedColumns::rename_local_spreads() {
  const bool has_any = has_spread_of("east") || has_spread_of("north");
  for (std::string& name : names) {
    std::vector<std::string> words = words_of_spread(name);
    if (has_any && std::ranges::count(words, "x") + std::ranges::count(words, "y") > 0) words = {""};
    for (const auto& [local, axis] : kLocalAxes)
      std::ranges::replace(words, std::string(local), std::string(axis));
    if (!words.empty()) name = boost::join(words, "_");
  }
  return has_any;
}

void DerivedColumns::derive_spreads() {
  if (!rule_.reading->options().has_spreads()) return;
  const bool is_numbered = find("mean_0").has_value();
  const bool has_vector = find("rx") && find("ry") && find("rz");
  for (Column column = 0, end = names.size(); column < end; ++column) {
    const std::string name = names[column];
    if (name.empty() || is_label(name) || is_numbered != is_indexed(name, "mean_")) continue;
    const std::string axis = is_numbered ? name.substr(name.find('_') + 1) : name;
    const bool is_an_axis =
        is_numbered || StateSpace::has_meaning(axis) || (has_vector && StateSpace::is_angular(axis));
    std::optional<double> value = rule_.reading->spread_of(axis, is_an_axis);
    for (const auto& [local, own] : kLocalAxes) {
      if (const auto named = fix && axis == own ? rule_.reading->spread_of(local, false) : std::nullopt)
        value = named;
    }
    if (value && !has_spread_of(axis)) spreads.push_back({column, *value, add({"std_" + axis})});
  }
}

HeaderRule before_derivation(const HeaderRule& rule) {
  HeaderRule wrapped = rule;
  wrapped.missing = [rule](std::span<const std::string> names) {
    const DerivedColumns derived(names, rule);
    return derived.fault.empty() ? rule.missing(derived.names) : std::string_view();
  };
  return wrapped;
}

}  // namespace fusegrad::host
