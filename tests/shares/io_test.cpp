#include <cmath>
#include <limits>
#include <stdexcept>
#include <utility>

#include <gtest/gtest.h>

#include "fusegrad/shares.hpp"

namespace fusegrad {
namespace {

using Values = std::vector<double>;

std::vector<Share> sum(std::vector<Share> sums, const std::vector<Share>& summands) {
  for (std::size_t party = 0; party < sums.size(); ++party) sums[party] += summands[party];
  return sums;
}

TEST(Io, GivesBackEveryBitOfAValueInRange) {
  const Values values{0, 1, -1, 0.1, -6378137.001, 0x1p-128, -0x1.fffffffffffffp-76, 0x1.fffffffffffffp94};
  for (const int parties : {2, 5, Io::kMostParties}) {
    for (const Visibility visibility : {Visibility::secret, Visibility::open}) {
      std::vector<Share> shares = Io(parties).make_shares(values, visibility);
      std::swap(shares.front(), shares.back());
      EXPECT_EQ(Io(parties).reconstruct(shares), values);
    }
  }
}

TEST(Io, SecretSharesAreFreshAndOpenOnesAreTheValue) {
  const Io io(3);
  const Values one{1};
  const RingElement plain = [] {
    RingElement bytes{};
    bytes[16] = 1;
    return bytes;
  }();
  for (int party = 0; party < 3; ++party) {
    EXPECT_NE(io.make_shares(one)[party].values, io.make_shares(one)[party].values);
    EXPECT_EQ(io.make_shares(one, Visibility::open)[party].values[0], plain);
  }
}

TEST(Io, PartiesAddSharesOfEitherVisibility) {
  const Io io(3);
  for (const Visibility first : {Visibility::secret, Visibility::open}) {
    for (const Visibility second : {Visibility::secret, Visibility::open}) {
      const auto sums =
          sum(io.make_shares(Values{1.5, -0x1.8p94}, first), io.make_shares(Values{-4, -0x1.8p94}, second));
      EXPECT_EQ(io.reconstruct(sums), (Values{-2.5, -0x1.8p95}));
      EXPECT_EQ(sums[1].visibility == Visibility::open,
                first == Visibility::open && second == Visibility::open);
    }
  }
}

TEST(Io, RefusesAValueOutOfRange) {
  for (const double value : {0x1p95, -0x1p95, std::numeric_limits<double>::infinity(), std::nan("")})
    EXPECT_THROW((void)Io(2).make_shares(Values{1, value}), std::range_error);
}

TEST(Io, RefusesSharesThatDoNotBelongTogether) {
  const Io io(2);
  auto ours = io.make_shares(Values{1});
  const auto theirs = io.make_shares(Values{1});
  EXPECT_THROW(Io(1), std::invalid_argument);
  EXPECT_THROW((void)io.reconstruct({}), std::invalid_argument);
  EXPECT_THROW((void)io.reconstruct(std::vector{ours[0]}), std::invalid_argument);
  EXPECT_THROW((void)io.reconstruct(std::vector{ours[0], ours[0]}), std::invalid_argument);
  EXPECT_THROW((void)io.reconstruct(std::vector{ours[0], theirs[1]}), std::invalid_argument);
  EXPECT_THROW((void)io.reconstruct(std::vector{ours[0], sum(ours, theirs)[1]}), std::invalid_argument);
  EXPECT_THROW((void)Io(3).reconstruct(ours), std::invalid_argument);
  EXPECT_THROW(ours[0] += theirs[1], std::invalid_argument);
  EXPECT_THROW(ours[0] += io.make_shares(Values{1, 2})[0], std::invalid_argument);
  ours[1].values[0].back() ^= 0x40;
  EXPECT_THROW((void)io.reconstruct(ours), std::invalid_argument);
}

}  // namespace
}  // namespace fusegrad
