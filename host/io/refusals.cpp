#include "host/io/refusals.hpp"

#include <algorithm>
#include <array>
#include <cctype>
#include <set>

#include <boost/algorithm/string.hpp>

#include "fusegrad/state_space.hpp"
#include "host/io/input_error.hpp"
#include "host/wire/digits.hpp"

namespace fusegrad::host {
namespace {

constexpr std::array<std::string_view, 16> kSpreadWords{
    "cov",      "covar", "covariance", "covariances", "corr", "correlation", "rho", "var",
    "variance", "std",   "stdev",      "stddev",      "sd",   "sigma",       "sig", "deviation"};

/// Says whether a word of a heading stands for axes of this table.
class AxisWords {
 public:
  AxisWords(const Header& header, const Content& content, const TableLayout& layout)
      : header_(header), layout_(layout) {
    if (content.reading != nullptr) kept_ = content.reading->options().axes;
  }

  /// Whether the option `axes` leaves out the axis of this name.
  [[nodiscard]] bool is_dropped(std::string_view name) const {
    return !kept_.empty() && header_.has(name) && std::ranges::count(kept_, name) == 0 &&
           std::ranges::count(layout_.axes.names, name) == 0;
  }

  /// As `x`, `xy`, `0`, `east` and the name of any axis do.
  [[nodiscard]] bool stands_for_axes(std::string_view word) const {
    if (word.empty()) return false;
    const bool is_letters = word.size() <= 2 && word.find_first_not_of("xyzenu") == std::string_view::npos;
    return is_letters || wire::parse_count(word) || StateSpace::has_meaning(word) || word == "east" ||
           word == "north" || word == "up" || std::ranges::count(layout_.axes.names, word) > 0;
  }

  /// As `sigma_0`, `x_std` and `covxy` do. A bare `rho` does only if the covariance may lack something.
  [[nodiscard]] bool looks_like_a_spread(const std::string& heading, bool is_whole) const {
    std::vector<std::string> words;
    boost::split(words, heading, !boost::is_alnum(), boost::token_compress_on);
    std::erase(words, "");
    if (std::ranges::any_of(words, [&](const std::string& word) { return is_dropped(word); })) return false;
    bool has_spread = false;
    bool has_axis = std::ranges::any_of(layout_.axes.names, [&](const std::string& axis) {
      return heading.starts_with(axis + '_') || heading.ends_with('_' + axis);
    });
    for (const std::string_view word : words) {
      has_axis = has_axis || stands_for_axes(word);
      for (const std::string_view spread : kSpreadWords) {
        const bool with_axes = word.starts_with(spread) && stands_for_axes(word.substr(spread.size()));
        has_spread = has_spread || word == spread || with_axes;
        has_axis = has_axis || with_axes;
      }
    }
    return has_spread && (has_axis || (words.size() == 1 && !is_whole));
  }

 private:
  const Header& header_;
  const TableLayout& layout_;
  std::vector<std::string> kept_;
};

/// The names of the parts of one robot's base, such as base_link and base_footprint, all stand for that
/// robot.
std::string_view robot_of(std::string_view child) {
  const std::size_t leaf = child.rfind('/') + 1;
  return child.substr(leaf) == "base_link" || child.substr(leaf) == "base_footprint" ? child.substr(0, leaf)
                                                                                     : child;
}

}  // namespace

void check_unread_columns(const Header& header, const Content& content, const TableLayout& layout) {
  if (content.truth) return;
  const AxisWords words(header, content, layout);
  std::size_t given = 0;
  for (const CovarianceEntry& entry : layout.cov) given += entry.mirrored ? 2 : 1;
  std::vector<std::string> spreads;
  std::string bare_axis;
  for (const Header::Column column : layout.unread) {
    const std::string& name = header.names()[column];
    if (name.starts_with("grad_") || name.starts_with("pose_") || name.starts_with("former_")) continue;
    if (words.looks_like_a_spread(name, given == layout.dim() * layout.dim())) spreads.push_back(name);
    const bool is_bare = layout.axes.source == FileAxes::Source::columns && !content.targets &&
                         (StateSpace::has_meaning(name) || (name == "rx" && header.has("rz"))) &&
                         !words.is_dropped(name);
    if (is_bare && bare_axis.empty()) bare_axis = name;
  }
  if (!spreads.empty()) {
    const bool has_names = layout.axes.source == FileAxes::Source::columns;
    const std::string axis = !bare_axis.empty() || !has_names ? bare_axis : layout.axes.names.front();
    header.refuse(fmt::format(
        "{} looks like part of the covariance, but is not read; give it a name such as std_{} or {} with "
        "`rename` {}=NAME, or pass over it with `rename` {}=",
        listed_columns(spreads), has_names ? axis : "0", has_names ? "corr_x_y" : "cov_0_1", spreads[0],
        spreads[0]));
  }
  if (!bare_axis.empty()) {
    header.refuse(fmt::format(
        "the axis {0} has no spread, so it would be left out; add a column std_{0}, give `std`, or "
        "choose the other axes with `axes` {1}",
        bare_axis, fmt::join(layout.axes.names, ",")));
  }
}

void refuse_pose_without_names(Place place) {
  throw InputError(
      place.file, place.line,
      "there is a pose, but the axes are only numbered, so it has nothing to move; name them with "
      "`names`, such as x,y");
}

void refuse_unheard_senders(std::string_view file, std::string_view listed, std::string_view heard) {
  throw InputError(
      file, fmt::format("none of these senders has sent anything, so nothing would be corrected; this has "
                        "{}, and the messages are from {}",
                        excerpt(listed), excerpt(heard)));
}

bool looks_like_a_time(std::string_view heading) {
  return boost::icontains(heading, "time") || boost::icontains(heading, "stamp") ||
         boost::icontains(heading, "date");
}

void refuse_unread_time(Place place, std::string_view heading) {
  throw InputError(
      place.file, place.line,
      fmt::format("there is no time to say which row is the newest, but there is {0}; add `rename` "
                  "{0}=time, or pass over it with `rename` {0}=",
                  heading));
}

void refuse_angle(Place place, std::string_view name, double angle) {
  throw InputError(
      place.file, place.line,
      fmt::format("{} is {}, which is more than a whole turn in radians; add `degrees`, or `radians` "
                  "if that is meant",
                  name, angle));
}

void refuse_time(Place place, double time) {
  throw InputError(
      place.file, place.line,
      fmt::format("the time {} is too large to be seconds since 1970; give `time_unit` ms, us or ns, "
                  "or s if that is meant",
                  time));
}

void HiddenIds::check(Place place, std::string key, std::span<const UnreadCell> cells,
                      std::span<const Key> lacking) {
  constexpr std::size_t kMostRows = 1 << 14;
  if (recent_.size() == kMostRows) recent_.clear();
  Rows& rows = early_.size() < kMostRows || early_.contains(key) ? early_ : recent_;
  auto& earlier = rows[std::move(key)];
  for (const auto& [heading, text] : cells) {
    if (text.empty()) continue;
    const std::string& first = earlier.try_emplace(std::string(heading), text).first->second;
    if (first == text) continue;
    std::vector<std::string> names;
    std::vector<std::string> remedies;
    for (const Key id : lacking)
      remedies.push_back(fmt::format("{}={}", heading, names.emplace_back(name_of(id))));
    throw InputError(
        place.file, place.line,
        fmt::format(
            "there is no {}, so this row and an earlier one count as one thing at the same time, but their "
            "{} is {} and {}; add `rename` {}, or pass over it with `rename` {}=",
            fmt::join(names, " or "), heading, excerpt(text), excerpt(first), fmt::join(remedies, " or "),
            heading));
  }
}

void RosFrames::check_frame(Place place, std::string_view topic, std::string_view object,
                            std::string_view frame) {
  if (frame.empty() || is_ignored_) return;
  const std::string key =
      has_transforms_ ? fmt::format("{}\n{}\n{}", place.file, topic, object) : std::string(object);
  auto first = frames_.find(key);
  if (first == frames_.end())
    first = frames_.emplace(key, Seen{std::string(frame), std::string(place.file)}).first;
  if (first->second.frame == frame) return;
  throw InputError(
      place.file, place.line,
      fmt::format(
          "this pose is in the frame {}, and one in {} is in {}; give each sender its frame's place in the "
          "common one, as a mount in `senders` or over time in `poses`.{} If the frames are the same, pass "
          "over them with `rename` header.frame_id=",
          excerpt(frame), first->second.file, excerpt(first->second.frame),
          first->second.file == place.file ? " `rename` header.frame_id=sender makes each frame a sender."
                                           : ""));
}

void RosFrames::check_child(Place place, std::string_view child) {
  if (child.empty() || is_ignored_) return;
  if (child_.frame.empty()) child_ = {std::string(child), std::string(place.file)};
  if (robot_of(child) == robot_of(child_.frame)) return;
  throw InputError(
      place.file, place.line,
      fmt::format("this pose is of {}, and those in {} are of {}; add `rename` child_frame_id=object to "
                  "keep them apart, or `rename` child_frame_id= if they are one thing",
                  excerpt(child), child_.file, excerpt(child_.frame)));
}

/// Far is more than the median step from one time to the next. Where few times repeat, a clock has only
/// stumbled, so there it must also be well beyond the steps to the rows before and after.
std::optional<std::size_t> first_clash(std::span<const double> times,
                                       const std::function<double(std::size_t, std::size_t)>& distance) {
  std::vector<double> steps;
  std::vector<std::size_t> repeats;
  for (std::size_t row = 1, first_of_time = 0; row < times.size(); ++row) {
    if (times[row] == times[row - 1]) {
      repeats.push_back(row);
    } else {
      steps.push_back(distance(std::exchange(first_of_time, row), row));
    }
  }
  if (repeats.empty()) return {};
  if (steps.empty()) steps.push_back(0);
  const auto usual = steps.begin() + std::ssize(steps) / 2;
  std::ranges::nth_element(steps, usual);
  const bool are_rare = 20 * repeats.size() < times.size();
  const auto clash = std::ranges::find_if(repeats, [&](std::size_t row) {
    const double before = row > 1 ? distance(row - 2, row - 1) : 0;
    const double after = row + 1 < times.size() ? distance(row, row + 1) : 0;
    const double nearby = std::min(before > 0 ? before : after, after > 0 ? after : before);
    return distance(row - 1, row) > (are_rare ? 4 * std::max(*usual, nearby) : *usual);
  });
  return clash != repeats.end() ? std::optional(*clash) : std::nullopt;
}

}  // namespace fusegrad::host
