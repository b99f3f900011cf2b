/// What the engine needs to take messages out of their senders' terms, and to bring them to one time.
#pragma once

#include <cstddef>
#include <limits>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "fusegrad/runtime.hpp"
#include "host/batch/columns.hpp"
#include "host/batch/numbering.hpp"

namespace fusegrad::host {

/// What a message says beside its estimate.
struct Circumstances {
  Index sender = 0;
  double time = std::numeric_limits<double>::quiet_NaN();
  EstimateView pose{};  ///< Empty if it has none, and NaN if it has lost it. Its covariance may be empty.
};

/// Each sender's calibration.
struct SenderColumns {
  std::size_t dim = 0;  ///< 0 if there is none
  std::size_t mount_size = 0;
  std::vector<double> bias{};
  std::vector<double> scale{};
  std::vector<double> delay{};
  std::vector<double> mount{};
  std::vector<std::string> correct{};  ///< Empty unless some sender has a model of its own
  std::vector<double> parameters{};
};

/// Those of a whole run.
struct Steps {
  std::vector<std::string> names;  ///< Of the messages' axes, before any are picked
  int dim = 0;                     ///< That of every message once they are, or 0 if any will do
  Motion motion;
  std::vector<double> process_noise;
  std::vector<double> motion_parameters;  ///< Of `motion.parameters`
  std::string correct;                    ///< The model of a sender that has none of its own
  Parameters parameters;                  ///< Those of every correction, with their defaults or NaN
  std::shared_ptr<const PoseTable> poses;
  Numbering senders;
  SenderColumns calibration;

  /// For one that has a message. A sender that is new gets the defaults.
  Index number(std::string_view sender);

  /// Gives every sender so far a row of `calibration`.
  void add_rows();

  /// Throws if the sender's model has a parameter that is still NaN. The sender's other NaNs become 0.
  void settle_parameters(Index sender);

  [[nodiscard]] bool any() const {
    return !names.empty() || calibration.dim > 0 || uses_time() || !correct.empty();
  }
  [[nodiscard]] bool uses_time() const { return !motion.model.empty() || poses != nullptr; }
  [[nodiscard]] double corrected_time(const Circumstances& message) const;

  /// The names of the axes that are kept, and the dimension that a message of those has in the common terms.
  [[nodiscard]] std::vector<std::string> kept_names(const Sensors& sensors) const;
  [[nodiscard]] int common_dim(const Sensors& sensors, int kept_dim) const;
};

/// The names and the angles for an operation on what `to_common` has given.
Operation after_conversion(const Operation& conversion);

/// `ok`, or why this message cannot join any batch. `steps` may be null.
Status admit(EstimateView estimate, const Sensors& sensors, const Steps* steps, const Circumstances& message);

/// The host's float64 arrays that go to the engine in its own precision. An empty one is left out.
using RealArrays = std::map<std::string, const std::vector<double>*>;

/// Messages of one dimension, with their circumstances.
class MessageColumns {
 public:
  /// Only `axes` of the estimate, unless that is empty. The circumstances count only if `timed`.
  void append(EstimateView estimate, const std::vector<int>& axes, const Circumstances& message, bool timed);

  void clear();

  [[nodiscard]] const EstimateColumns& estimates() const& { return estimates_; }
  [[nodiscard]] EstimateColumns estimates() && { return std::move(estimates_); }
  [[nodiscard]] std::size_t size() const { return count_; }

  /// A call on these messages and on further arrays. `steps` may be null. The operation's `axes` have been
  /// applied already.
  struct Call {
    Operation operation;
    ArrayViews arrays;
    Results own;  ///< What some of the arrays point into
  };

  [[nodiscard]] Call call(Operation operation, const Steps* steps, Precision precision,
                          ArrayViews arrays = {}, RealArrays reals = {}) const;

 private:
  void add_steps(const Steps& steps, Call& call, RealArrays& reals) const;
  static void add_correction(const Steps& steps, Call& call);
  void add_poses(const Steps& steps, Call& call, RealArrays& reals) const;

  std::size_t count_ = 0;
  std::size_t dim_ = 1;
  EstimateColumns estimates_;
  std::vector<Index> sender_;
  std::vector<double> time_;
  EstimateColumns poses_;
  std::vector<std::pair<std::uint8_t, bool>> pose_forms_;  ///< Each size, and whether it has a covariance
};

/// One of a call's results, with floats as doubles. It is empty if there is no such result.
template <class T>
std::vector<T> take(Results& results, const std::string& name) {
  Results::Values& values = results.by_name[name];
  if (auto* own = std::get_if<std::vector<T>>(&values)) return std::move(*own);
  if constexpr (std::is_same_v<T, double>) {
    const auto& narrow = std::get<std::vector<float>>(values);
    return {narrow.begin(), narrow.end()};
  }
  return {};
}

/// A call's costs and gradients.
struct TimedGradients : Gradients<double> {
  std::vector<double> grad_time{};  ///< Empty unless the steps use the times

  TimedGradients() = default;
  explicit TimedGradients(Gradients<double> plain) : Gradients(std::move(plain)) {}
  explicit TimedGradients(Results results, const std::string& status_name = "status");

  [[nodiscard]] GradientView row(std::size_t number, std::size_t dim) const;
};

/// The gradients that a message's sender gets.
std::vector<std::string> wanted_gradients(const Steps* steps);

}  // namespace fusegrad::host
