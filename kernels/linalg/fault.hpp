/// Inside a kernel a `Status` is a number in a lane, so that it can be selected like any other.
#pragma once

#include "fusegrad/status.hpp"
#include "kernels/linalg/lane.hpp"

namespace fusegrad::kernels {

static_assert(static_cast<int>(Status::ok) == 0, "`Lane{}` must mean no fault");

/// For initialising a struct of arrays. Given a constant such as `Lane{}` for one member, GCC first clears
/// the whole struct, which can take longer than the maths.
template <class Lane>
FUSEGRAD_KERNEL Lane no_fault() {
  return Lane{};
}

template <class Lane>
FUSEGRAD_KERNEL Lane fault_unless(Mask<Lane> fine, Status reason) {
  return select(fine, Lane{}, constant<Lane>(static_cast<int>(reason)));
}

template <class Lane>
FUSEGRAD_KERNEL Mask<Lane> is_ok(Lane status) {
  return status == Lane{};
}

/// An item gets one reason: the first of these that applies.
template <class Lane, class... Rest>
FUSEGRAD_KERNEL Lane first_fault(Lane status, Rest... rest) {
  ((status = select(is_ok(status), rest, status)), ...);
  return status;
}

template <class Lane>
FUSEGRAD_KERNEL Status status_of(Lane status, int lane) {
  return static_cast<Status>(static_cast<int>(Lanes<Lane>::get(status, lane)));
}

/// 0 for a finite number, and NaN for any other. A sum of these tests many numbers with one comparison.
template <class Lane>
FUSEGRAD_KERNEL Lane nan_unless_finite(Lane x) {
  return x * Lane{};
}

/// `not_finite` in the lanes where a sum of `nan_unless_finite` is NaN.
template <class Lane>
FUSEGRAD_KERNEL Lane fault_if_nan(Lane probe) {
  return fault_unless<Lane>(probe == Lane{}, Status::not_finite);
}

}  // namespace fusegrad::kernels
