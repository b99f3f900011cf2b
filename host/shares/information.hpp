/// An estimate's information form is Y = S⁻¹ and y = Y m. The sum of a group's is that of its `information`
/// fusion.
///
/// In float64, y would lose the mean's last digits κ times over, and an Earth-centred position has none to
/// spare. So y is the ring's exact product of the rounded Y and m, and the way back refines the mean against
/// exact residuals.
#pragma once

#include <algorithm>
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
  Elements values{};  ///< The lower triangle of Y row by row, then y, and then how many messages measured
                      ///< each axis

  static std::size_t size_for(std::size_t dim) { return dim * (dim + 5) / 2; }

  /// The position of Yᵢⱼ among the values. Those of yᵢ and of axis i's count follow.
  static std::size_t matrix_at(std::size_t i, std::size_t j) {
    return std::max(i, j) * (std::max(i, j) + 1) / 2 + std::min(i, j);
  }
  [[nodiscard]] std::size_t vector_at(std::size_t i) const { return matrix_at(dim, 0) + i; }
  [[nodiscard]] std::size_t count_at(std::size_t i) const { return vector_at(dim) + i; }

  /// Returns the form on `wider` axes, of which its own axis i is `place[i]`. Zeros fill the rest, and are a
  /// share of 0 for every party.
  [[nodiscard]] InformationForm on_axes(std::span<const std::size_t> place, std::size_t wider) const;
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
  std::vector<std::size_t> withheld{};  ///< Axes
};

/// An axis that fewer than `min_count` messages measured is withheld: it comes back as unmeasured. A form
/// with no other axis is `too_few`.
std::vector<Revealed> from_information(const Runtime& runtime, std::span<const InformationForm> forms,
                                       int min_count);

}  // namespace fusegrad::shares
