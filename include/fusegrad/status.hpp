#pragma once

#include <cstdint>
#include <string_view>

namespace fusegrad {

/// Why an item was set aside. Bad data never throws and never stops a batch: it gets one of these,
/// and NaN in place of its results. Misuse throws `std::invalid_argument`, and a failure of the
/// machine (no driver, no memory) throws `std::runtime_error`.
enum class Status : std::uint8_t {
  ok,
  malformed,              ///< The row or message cannot be read.
  not_finite,             ///< NaN or infinity in the input, or the result overflows.
  negative_variance,      ///< A diagonal entry is below 0.
  asymmetric,             ///< Some |Sᵢⱼ − Sⱼᵢ| > 1e-4 √(Sᵢᵢ Sⱼⱼ).
  not_positive_definite,  ///< A squared Cholesky pivot is at most 100 u times its diagonal entry.
  dimension_mismatch,     ///< d differs from the target's, or from the group's first member's.
  no_target,              ///< The targets have neither this object nor a default.
  too_few,                ///< The group has no usable member, or `sample` has only one.
  unobserved,             ///< No member of the group measured some axis.
  gated,                  ///< An outlier by `Sensors::gate`.
  unknown_sender,         ///< The sender is not a neighbour.
  superseded,             ///< A node remembers a newer estimate of this sender and object.
  no_pose,                ///< The sender's pose at the message's time is not known.
  expired,                ///< Older than `max_age` at its group's common time, or later than that time.
  masked,                 ///< Left out by the keyword `mask`, which only Python has.
  unconfirmed,            ///< The message's track, which has no id of the sender's, is too short to count.
  over_limit,             ///< The message would start a track, and a tracker holds `max_tracks` already.
};

/// The reason as files and messages spell it, such as "not-finite".
std::string_view to_string(Status status);

}  // namespace fusegrad
