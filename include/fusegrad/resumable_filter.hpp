/// The filter of a `track`, a stretch of messages at a time. A `Tracker` is built on it, and most programs
/// want that.
#pragma once

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "fusegrad/runtime.hpp"

namespace fusegrad {

/// What the filter makes of some messages, with a row for each. The gradients are those of each row's cost.
struct Filtered {
  Status* status = nullptr;
  double* cost = nullptr;
  double* mean = nullptr;  ///< The state's mean after the message
  double* cov = nullptr;
  double* grad_mean = nullptr;
  double* grad_cov = nullptr;
  double* grad_time = nullptr;
};

/// The filter works on the CPU, in float64. A message is a row of numbers in the common frame, and a state is
/// another. Only one thread at a time may use it.
class ResumableFilter {
 public:
  /// A message's row starts with these, and its covariance follows its mean.
  enum Field : std::uint8_t { kTime, kSender, kDrift, kDriftTime, kMean };

  /// `example` has the inputs of any run of the plan. Those that are for all messages are copied.
  /// The state has room for the drifts of so many senders.
  ResumableFilter(const Runtime& runtime, const Plan& plan, const ArrayViews& example, int drifting_senders);
  ResumableFilter(ResumableFilter&&) noexcept;
  ResumableFilter& operator=(ResumableFilter&&) noexcept;
  ~ResumableFilter();

  struct Sizes {
    std::size_t d;        ///< A message's axes in the common frame
    std::size_t k;        ///< The axes of the motion
    std::size_t message;  ///< The numbers in a message's row
    std::size_t state;
  };

  [[nodiscard]] const Sizes& sizes() const { return sizes_; }
  /// Returns the axis of the state that each common axis measures outright and that does not wrap, or −1.
  [[nodiscard]] const std::vector<int>& places() const { return places_; }
  /// Whether messages with no frame can skip `around`, since no axis is an angle.
  [[nodiscard]] bool is_plain() const;

  /// The state of a track that has had no message.
  [[nodiscard]] const double* fresh() const;
  /// What decides whether a track has ended.
  struct Age {
    double last_used = -INFINITY;
    /// The longest gap that the track survives, or −∞ once it has refused too many messages
    double most = 0;

    /// Whether a message of this time would start the track afresh.
    [[nodiscard]] bool has_ended(double time) const { return time - last_used > most; }
    /// Returns a time at which the track has not ended, and which is about the last.
    [[nodiscard]] double end() const { return last_used + most - 1e-9 * (std::abs(last_used) / 1e6 + most); }
  };

  [[nodiscard]] Age age_of(const double* state) const;
  /// How many later messages the filter looked at to reach this state. It counts one that had not come yet.
  [[nodiscard]] static double pending(const double* state);
  /// Copies a state of a filter that differs from this one only in having room for fewer drifts.
  void adopt(const ResumableFilter& narrower, const double* state, double* into) const;

  [[nodiscard]] std::size_t measured_axes(const double* row) const;
  /// Writes the row of a message that measures nothing, and so only predicts.
  void write_blank(double time, double* row) const;

  using Filtering = std::function<void(std::span<const double> rows, const Filtered& out)>;

  /// Runs a plan like this filter's as `Plan::run_into` does, but has `filtering` do the filter's part. It
  /// gets the messages' rows, and the arrays to fill, of which some may be null.
  void around(const Plan& plan, const ArrayViews& arrays, const Filtering& filtering) const;
  /// Like `around`, for `count` states that need no message.
  void show(std::size_t count, double* mean, double* cov, Status* status, const Filtering& filtering) const;

  // A run takes any number of stretches.
  void clear();
  void begin_stretch(const double* state);
  void add_message(const double* row);

  enum class Mode : std::uint8_t {
    update,   ///< Gives everything
    predict,  ///< Gives the statuses and the estimates
    trial,    ///< Gives the statuses, the costs and `nis`, with no regard for outliers
  };

  /// The results have a row for each message, in the order in which they were added.
  const Filtered& run(Mode mode);

  // For a message of the latest run
  [[nodiscard]] const double* state_after(std::size_t message) const;
  [[nodiscard]] bool has_own_fault(std::size_t message) const;
  [[nodiscard]] double nis(std::size_t message) const;

 private:
  struct State;

  Sizes sizes_{};
  std::vector<int> places_;
  std::shared_ptr<State> state_;
};

}  // namespace fusegrad
