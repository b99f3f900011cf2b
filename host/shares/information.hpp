/// An estimate's information form is Y = S⁻¹ and y = Y m. The sum of a group's is that of its `information`
/// fusion.
///
/// In float64, y would lose the mean's last digits κ times over, and an Earth-centred position has none to
/// spare. So y is the ring's exact product of the rounded Y and m, and the way back refines the mean against
/// exact residuals.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "fusegrad/runtime.hpp"
#include "host/arrays/estimate_view.hpp"
#include "host/shares/ring.hpp"

namespace fusegrad::shares {

/// A smaller Yᵢᵢ, but for the 0 of an unmeasured axis, would keep too few digits.
inline constexpr double kLeastInformation = 0x1p-80;

struct InformationForm {
  std::uint32_t dim = 0;
  Elements values{};  ///< The lower triangle of Y row by row, and then y

  static std::size_t size_for(std::size_t dim) { return dim * (dim + 3) / 2; }
};

struct ScreenedForm {
  Status status = Status::ok;
  bool in_range = true;
  InformationForm form{};  ///< Only if it is ok and in range
};

/// Screens the estimates as `information` does its members. Of `sensors`, it takes `axes` and `min_variance`.
std::vector<ScreenedForm> to_information(const Runtime& runtime,
                                         std::span<const host::EstimateView> estimates,
                                         const Sensors& sensors);

struct Revealed {
  Status status = Status::ok;
  Estimate estimate{};
};

std::vector<Revealed> from_information(const Runtime& runtime, std::span<const InformationForm> forms);

}  // namespace fusegrad::shares
