#pragma once

#include <map>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace fusegrad::host {

/// What holds for all the files of one run: how their columns are read, and what their readers have noticed.
class Reading {
 public:
  struct Options {
    std::vector<std::string> renames{};  ///< Each is OLD=NEW.
    std::vector<std::string> axes{};     ///< Those that will be kept, by name or number. Empty for all.
    bool zero_is_unmeasured = false;     ///< Of a message's variance
  };

  Reading() = default;

  /// Throws `std::invalid_argument` for a rename that cannot be read.
  explicit Reading(Options options);

  [[nodiscard]] const Options& options() const { return options_; }

  /// A column that already has the new name gives way. The files beside the messages keep each heading that
  /// means something as it is, so that `sender=object` does not break a file of senders.
  void rename(std::span<std::string> names, bool of_messages);

  /// The frame of a ROS pose.
  void note_frame(std::string_view frame, const std::string& file);
  void warn(std::string text);

  /// `has_transforms` is whether mounts or poses will bring the files into one frame.
  [[nodiscard]] std::vector<std::string> warnings(bool has_transforms) const;

 private:
  Options options_;
  std::map<std::string, std::string> renames_;
  std::set<std::string> renamed_;
  std::map<std::string, std::string, std::less<>> file_of_frame_;  ///< The first
  std::map<std::string, std::string> frame_of_file_;               ///< The first
  bool a_file_changes_frame_ = false;
  std::vector<std::string> warnings_;
};

}  // namespace fusegrad::host
