#pragma once

#include <map>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "host/io/earth.hpp"

namespace fusegrad::host {

class RosFrames;

/// A place in a file, for an error.
struct Place {
  std::string_view file;
  std::size_t line;
};

/// What holds for all the files of one run: how their columns are read, and what their readers have noticed.
class Reading {
 public:
  struct Options {
    std::vector<std::string> renames{};  ///< Each is OLD=NEW, or OLD= to pass over a column.
    std::vector<std::string> axes{};     ///< The axes to keep, by name or number. Empty for all.
    bool zero_is_unmeasured = false;     ///< Whether a variance of 0 marks an unmeasured axis
    bool degrees = false;
    bool radians = false;
    double ticks_in_a_second = 0;        ///< The unit of times that are plain numbers, or 0 if unstated
    std::optional<double> max_gap{};     ///< As in `PoseTable`
    std::vector<std::string> spreads{};  ///< Each is a standard deviation, for all axes or as NAME=V.
    std::vector<double> origin{};

    [[nodiscard]] bool has_spreads() const { return !spreads.empty(); }

    /// Whether an angle of any size is to be believed.
    [[nodiscard]] bool states_angles() const { return degrees || radians; }
  };

  Reading() : Reading(Options()) {}

  /// Throws `std::invalid_argument` for a rename, a spread or an origin that cannot be read.
  explicit Reading(Options options);

  [[nodiscard]] const Options& options() const { return options_; }

  /// A column that already has the new name gives way. The files beside the messages keep each heading that
  /// means something as it is, so that `sender=object` does not break a file of senders.
  void rename(std::span<std::string> names, bool of_messages);

  /// Applies the renames to one key of JSON.
  [[nodiscard]] std::string_view renamed(std::string_view key);

  /// Returns a time that is a plain number in seconds.
  [[nodiscard]] double seconds_of(double ticks) const {
    return options_.ticks_in_a_second > 0 ? ticks / options_.ticks_in_a_second : ticks;
  }

  /// The standard deviation that stands in for a message's axis of this name. The one for all axes serves
  /// only if the name is known to be that of an axis.
  [[nodiscard]] std::optional<double> spread_of(const std::string& name, bool is_an_axis);
  /// A whole covariance from those, or nothing if some axis has none. Numbered axes have no names.
  [[nodiscard]] std::vector<double> covariance_of(std::span<const std::string> names, std::size_t dim);

  /// Null until the run has an origin.
  [[nodiscard]] const LocalFrame* frame() const { return *frame_ ? &**frame_ : nullptr; }
  /// Throws `MalformedRow` for a fix that is none, or is too far off. The first that `may_be_origin` becomes
  /// it, and any other before that throws `InputError`.
  LocalFrame::Place locate(const Fix& fix, bool may_be_origin, Place place);

  [[nodiscard]] RosFrames& frames() { return *frames_; }

  /// For a channel that reads its own tables in its own units. What either reading notices then counts for
  /// both.
  void join(const Reading& run) {
    run.renamed_->merge(*renamed_);
    renamed_ = run.renamed_;
    frames_ = run.frames_;
    if (frame() != nullptr && run.frame() == nullptr) *run.frame_ = *frame_;
    frame_ = run.frame_;
  }

  /// Returns a line for each rename and spread that no table had a use for.
  [[nodiscard]] std::vector<std::string> warnings() const;

 private:
  Options options_;
  std::map<std::string, std::string> renames_;
  std::shared_ptr<std::set<std::string>> renamed_ = std::make_shared<std::set<std::string>>();
  std::shared_ptr<RosFrames> frames_;
  std::map<std::string, double> spreads_;  ///< The spread for all axes has no name.
  std::set<std::string> unused_spreads_;
  std::shared_ptr<std::optional<LocalFrame>> frame_ = std::make_shared<std::optional<LocalFrame>>();
};

}  // namespace fusegrad::host
