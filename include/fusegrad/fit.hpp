/// How well each sender fits its tracks. docs/tracks.md says how to read the numbers.
///
///     const auto tracked = runtime.track(options, inputs, {.innovation = true, .doubt = true});
///     for (const fusegrad::SenderFit& fit : fusegrad::sender_fits(inputs, tracked)) std::cout << fit.nis;
#pragma once

#include <cstddef>
#include <limits>
#include <vector>

#include "fusegrad/runtime.hpp"

namespace fusegrad {

/// A number is NaN if the sender has too few messages for it.
struct SenderFit {
  std::size_t count = 0;  ///< The messages that were compared with a prediction
  /// The median NIS over its honest value. Far above 1, the stated noise is too small.
  double nis = std::numeric_limits<double>::quiet_NaN();
  /// The correlation of the sender's successive innovations about one object. Far above 0, its errors
  /// persist.
  double correlation = std::numeric_limits<double>::quiet_NaN();
  double outliers = std::numeric_limits<double>::quiet_NaN();  ///< The share that was softened or gated
  std::size_t restarts = 0;  ///< How often one of its messages started a track again
};

/// Returns a row for each sender. `inputs` are those of a call of `track` on the host, and `tracked` its
/// results, with `innovation` and `doubt`. With no input `sender`, there is one.
std::vector<SenderFit> sender_fits(const ArrayViews& inputs, const Results& tracked);

/// Returns the likeliest `process_noise` for a call of `track` that has none, with one number for each base
/// axis, or one for all if those are equal. x and y share theirs. The inputs are in float64, on the host.
std::vector<double> learn_process_noise(const Runtime& runtime, const Operation& track,
                                        const ArrayViews& inputs);

/// Learns the process noise of messages that have no ids. It takes the arguments of `find_tracks`, and
/// alternates with that.
std::vector<double> learn_process_noise(const Runtime& runtime, const Operation& track,
                                        const ArrayViews& inputs, double gate, const Tracking& tracking = {});

// The functions above, with the arrays by field

inline std::vector<SenderFit> sender_fits(const Inputs<>& inputs, const Outputs<>& tracked) {
  return sender_fits(NamedInputs(inputs).arrays(), {{{"innovation", tracked.innovation},
                                                     {"doubt", tracked.doubt},
                                                     {"status", tracked.status},
                                                     {"segment", tracked.segment}}});
}

inline std::vector<double> learn_process_noise(const Runtime& runtime, const Operation& options,
                                               const Inputs<>& inputs) {
  return learn_process_noise(runtime, Plan::track(options).operation(), NamedInputs(inputs).arrays());
}

inline std::vector<double> learn_process_noise(const Runtime& runtime, const Operation& options,
                                               const Inputs<>& inputs, double gate,
                                               const Tracking& tracking = {}) {
  return learn_process_noise(runtime, Plan::track(options).operation(), NamedInputs(inputs).arrays(), gate,
                             tracking);
}

}  // namespace fusegrad
