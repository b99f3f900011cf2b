/// Additive secret shares. A number x becomes N integers that sum to x · 2¹²⁸ modulo 2²⁵⁶, of which any N − 1
/// are uniformly random. Each party can add what it holds, and only the sum need ever be seen:
///
///     const fusegrad::Io io(3);
///     auto sums = io.make_shares(ours);
///     const auto more = io.make_shares(theirs);
///     for (int party = 0; party < 3; ++party) sums[party] += more[party];
///     const std::vector<double> total = io.reconstruct(sums);
///
/// Link `fusegrad::shares`. docs/private-fusion.md says what is hidden from whom.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

namespace fusegrad {

enum class Visibility : std::uint8_t {
  secret,  ///< Only all parties together can learn anything about the values.
  open,    ///< Public: each party holds the values themselves.
};

/// An integer modulo 2²⁵⁶, least significant byte first.
using RingElement = std::array<std::uint8_t, 32>;

/// What one party holds of some values. It is plain data, to be sent in any way.
struct Share {
  int party = 0;
  int world_size = 0;
  Visibility visibility = Visibility::secret;
  RingElement origin{};     ///< Random for each call of `make_shares`, and summed like a value
  std::uint32_t terms = 1;  ///< How many such calls it sums
  std::vector<RingElement> values{};

  /// Makes this a share of the sum, which is secret if either is. Throws `std::invalid_argument` for another
  /// party's share, or another length.
  Share& operator+=(const Share& other);
};

/// Takes numbers into and out of a world of parties.
class Io {
 public:
  static constexpr int kMostParties = 256;

  /// Throws `std::invalid_argument` unless there are 2 to `kMostParties`.
  explicit Io(int world_size);

  /// One share for each party. Values are rounded to multiples of 2⁻¹²⁸. Throws `std::range_error` for one
  /// that is not below 2⁹⁵ in size, which leaves room to sum 2³² − 1 of them.
  [[nodiscard]] std::vector<Share> make_shares(std::span<const double> values,
                                               Visibility visibility = Visibility::secret) const;

  /// Takes every party's share, in any order. Throws `std::invalid_argument` if a party is missing or
  /// repeated, or if the shares are not of the same values.
  [[nodiscard]] std::vector<double> reconstruct(std::span<const Share> shares) const;

 private:
  int world_size_;
};

}  // namespace fusegrad
