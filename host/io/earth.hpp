#pragma once

#include <array>
#include <cmath>
#include <memory>
#include <optional>
#include <span>

namespace GeographicLib {  // NOLINT(readability-identifier-naming)
class LocalCartesian;
}

namespace fusegrad::host {

/// A place on WGS 84, in degrees and metres.
struct Fix {
  double latitude;
  double longitude;
  double altitude = NAN;  ///< If it is not known, that of the origin stands in.
};

/// Metres east, north and up from an origin.
class LocalFrame {
 public:
  /// With no altitude, x and y are the view from above the origin. This far out, lengths in it are 1.2%
  /// short.
  static constexpr double kFarthestWithoutAltitude = 1e6;

  /// Throws `std::invalid_argument` unless these are a latitude, a longitude and perhaps a height.
  explicit LocalFrame(std::span<const double> origin);

  [[nodiscard]] Fix origin() const;

  struct Place {
    std::array<double, 3> position;
    std::array<double, 9> axes;  ///< Row by row. Its columns are east, north and up at the fix.
  };

  [[nodiscard]] Place place_of(const Fix& fix) const;
  /// With no z, it is the fix at the origin's altitude that has this x and y.
  [[nodiscard]] Fix fix_at(double x, double y, std::optional<double> z) const;

 private:
  std::shared_ptr<const GeographicLib::LocalCartesian> frame_;
};

/// Takes a covariance from a fix's own east, north and up to the frame's. `at` has the positions of x, y and
/// z, and z may be −1. An axis that is not measured, or has no variance, stays out of it.
void turn_covariance(const LocalFrame::Place& place, const std::array<int, 3>& at, std::span<double> cov);

}  // namespace fusegrad::host
