#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "fusegrad/state_space.hpp"
#include "host/arrays/estimate_view.hpp"
#include "host/pipeline/job.hpp"

namespace fusegrad::host {

/// Holds what the engine needs to bring a job's messages into the common frame and to one time: the axes'
/// names, the motion, and a table with a row for each sender.
class Preprocessor {
 public:
  /// Throws `std::invalid_argument` for settings that do not fit each other. With `has_table`, there is a row
  /// for each sender even if the job describes none. The job must outlive the preprocessor.
  explicit Preprocessor(const Job& job, bool has_table = false);

  [[nodiscard]] const Job& job() const { return job_; }
  [[nodiscard]] const ChannelSteps& steps() const { return steps_; }
  /// The kept axes that the messages have in degrees.
  [[nodiscard]] const std::vector<int>& axes_in_degrees() const { return axes_in_degrees_; }
  [[nodiscard]] const StateSpace& space() const { return space_; }
  [[nodiscard]] const Numbering& senders() const { return senders_; }

  /// Whether the messages go to the engine as they are.
  [[nodiscard]] bool is_plain() const { return is_plain_; }
  /// The d that every message must have once its axes are picked, or 0 if any will do.
  [[nodiscard]] int dim() const { return dim_; }

  /// Returns `ok`, or why this message cannot go to the engine.
  [[nodiscard]] Status admit(const MessageBatch& messages, Index row) const {
    const Status fit = view_of(messages, row).fit(job_.sensors);
    return is_plain_ && dim_ == 0 ? fit : admit_to_preprocessing(messages, row, fit);
  }

  /// Whether the engine looks anything up by the sender.
  [[nodiscard]] bool tells_senders() const { return has_table_ || steps_.poses; }
  /// Whether some sender's errors persist, and the job can allow for that.
  [[nodiscard]] bool drifts() const { return drifts_; }
  /// Returns the number by which the engine knows a sender. A new sender gets the defaults.
  Index number(std::string_view sender);
  Index sender_of(const MessageBatch& messages, Index row) {
    return tells_senders() ? number(messages.senders[messages.sender[row]]) : messages.sender[row];
  }
  /// Returns a message's time, less its sender's delay.
  double time_of(const MessageBatch& messages, Index row);

  /// Returns an operation with the job's sensors and preprocessing. The host has picked the axes by then.
  [[nodiscard]] Operation operation(std::string name) const;
  /// How many models `operation` lists. The count grows with the senders if some have a model of their own.
  [[nodiscard]] std::size_t model_count() const { return models_.size(); }
  /// Adds the inputs that have no row for each message. They last until a sender is next numbered.
  void add_tables(ArrayViews& arrays) const;
  void set_process_noise(std::vector<double> densities) { process_noise_ = std::move(densities); }

 private:
  [[nodiscard]] Status admit_to_preprocessing(const MessageBatch& messages, Index row, Status fit) const;
  [[nodiscard]] Status admit_live(const InfoView& message) const;
  [[nodiscard]] bool takes_pose(int size) const { return size == 3 ? takes_planar_ : takes_spatial_; }
  void find_dim();
  void share_out_parameters();
  void add_senders();
  void add_rows();
  void describe(Index sender);
  void require_parameters(Index sender);

  const Job& job_;
  const ChannelSteps& steps_;
  StateSpace space_;
  bool has_table_;
  bool is_plain_;
  bool takes_planar_;
  bool takes_spatial_;
  int dim_ = 0;
  int range_axis_ = -1;  ///< Among a message's own axes
  std::vector<int> axes_in_degrees_;

  bool drifts_;
  Motion motion_;
  std::vector<double> process_noise_ = steps_.process_noise;
  std::vector<double> motion_values_;
  std::vector<std::string> parameters_;  ///< The corrections' parameters
  std::vector<double> defaults_;         ///< NaN for a parameter that each sender must set
  bool needs_own_row_ = false;           ///< Whether the common model has such a parameter

  // The table of senders
  Numbering senders_;
  std::size_t mount_size_ = 0;
  std::size_t lever_size_ = 0;
  std::vector<double> bias_;
  std::vector<double> scale_;
  std::vector<double> delay_;
  std::vector<double> drift_;
  std::vector<double> drift_time_;
  std::vector<double> mount_;
  std::vector<double> lever_;
  std::vector<double> values_;
  std::vector<std::string> models_;  ///< Empty unless some sender has a model of its own
};

}  // namespace fusegrad::host
