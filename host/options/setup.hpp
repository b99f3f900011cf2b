#pragma once

#include <optional>
#include <string>
#include <vector>

#include "host/io/message_table.hpp"
#include "host/io/sender_files.hpp"
#include "host/options/options.hpp"

namespace fusegrad::host {

/// Turns options into a `Job`. Axes may go by name, so that takes two moves: the options say how to read the
/// messages, and the messages then show the names.
class Setup {
 public:
  /// Checks the options, compiles the cost, and reads the tables of senders and poses. `reading`, if given,
  /// serves all the tables and must outlive the setup. Throws `std::invalid_argument` or `InputError`.
  explicit Setup(Options options, Reading* reading = nullptr);

  [[nodiscard]] const Options& options() const { return options_; }
  [[nodiscard]] const SenderFile* senders() const { return senders_ ? &*senders_ : nullptr; }
  [[nodiscard]] bool uses_time() const {
    return !options_.steps.motion.model.empty() || options_.steps.poses;
  }
  [[nodiscard]] Reading& reading() const { return *reading_; }
  /// Whether a message meets another, or a target, so that their frames must agree.
  [[nodiscard]] bool compares_poses() const;
  /// Whether poses or mounts bring the messages into one frame.
  [[nodiscard]] bool has_transforms() const {
    return options_.steps.poses || (senders_ && senders_->has_mounts());
  }

  /// The result must not outlive the setup.
  [[nodiscard]] ReadOptions read_options() const;

  /// Returns the job for these messages, with its targets read. Throws if an option does not fit the largest
  /// dimension among the messages and `unread_dim`, which is the option's fault and not the rows'.
  [[nodiscard]] Job job_for(const MessageTable& messages, int unread_dim = 0) const;

  /// Returns the job of a node's channel, without the targets of its file. `dim` is that of the messages, if
  /// they have no names and it is known.
  [[nodiscard]] Job live_job(int dim = 0) const;

  /// Reads the targets of a node's channel. Throws `InputError` if there are none, or its cost cannot use
  /// one.
  [[nodiscard]] std::shared_ptr<const TargetTable> live_targets(const ChannelCost& channel) const;

 private:
  void share_out_parameters();
  void make_cost(Parameters parameters);
  void check_together() const;
  void check_gradients() const;
  void check_finding_tracks() const;
  [[nodiscard]] Job job_with(const std::vector<std::string>& names, int dim) const;
  void read_targets_of(Job& job, const MessageTable& messages) const;
  [[nodiscard]] Content target_content(const ChannelCost& channel) const;
  [[nodiscard]] bool keeps_sightings() const;

  Options options_;
  std::shared_ptr<Reading> own_reading_;  ///< Null if the run has one
  Reading* reading_;
  std::optional<SenderFile> senders_;
};

/// Returns how the options want every table of a run to be read.
Reading reading_of(const Options& options);

}  // namespace fusegrad::host
