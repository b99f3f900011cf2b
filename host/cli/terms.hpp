#pragma once

#include <optional>
#include <string>
#include <vector>

#include "host/batch/steps.hpp"
#include "host/cli/batch_flags.hpp"
#include "host/io/sender_files.hpp"

namespace fusegrad::cli {

/// What a run's flags mean for its messages. Axes may go by name, so most of it is known only once the files
/// have shown their names.
class Terms {
 public:
  /// Checks the flags, and reads the files of senders and poses.
  explicit Terms(const BatchOptions& options);

  [[nodiscard]] host::ReadOptions read_options();

  /// For the readers of the other files.
  [[nodiscard]] host::Reading& reading() { return reading_; }
  [[nodiscard]] std::vector<std::string> warnings() const;

  /// Only the first call counts. The functions below come after it.
  void settle(const host::MessageTable& messages);

  [[nodiscard]] const Sensors& sensors() const { return sensors_; }

  /// Null if the messages go to the engine as they are.
  [[nodiscard]] const host::Steps* steps() const { return steps_.any() ? &steps_ : nullptr; }
  [[nodiscard]] const host::Steps& all_steps() const { return steps_; }
  [[nodiscard]] host::Circumstances circumstances(const host::MessageTable& messages,
                                                  const host::MessageTable::Row& row);

  /// Of the axes after the steps. Empty if they have none.
  [[nodiscard]] std::vector<std::string> common_names(const Sensors& sensors) const;
  [[nodiscard]] std::optional<double> at() const { return at_; }

  /// Whether the file of senders has a row for this one.
  [[nodiscard]] bool describes(std::string_view sender) const { return senders_ && senders_->has(sender); }

  /// Those of --set that no model has. It may come before `settle`.
  [[nodiscard]] const Parameters& other_parameters() const { return other_parameters_; }

 private:
  void share_out_parameters();
  void start_learnt_parameters();

  const BatchOptions& options_;
  host::Reading reading_;
  std::optional<double> at_;
  std::optional<host::SenderFile> senders_;
  Sensors sensors_;
  host::Steps steps_;
  Parameters other_parameters_;
  bool is_settled_ = false;
};

/// Throws if the flags name an axis that estimates of this dimension lack.
void check_fit(const Sensors& sensors, int dim);

}  // namespace fusegrad::cli
