#include "fusegrad/poses.hpp"

#include <cmath>
#include <numbers>

#include "tests/api/support.hpp"

namespace fusegrad::test {
namespace {

PoseTable::Sample sample_of(const PoseTable& table, Index sender, double time) {
  return table.at(sender, time).value_or(PoseTable::Sample());
}

TEST(PoseTable, GoesStraightBetweenRowsThatCameInAnyOrder) {
  const PoseTable table(3, Indices{0, 1, 0, 0}, Values{6, 3, 0, 2},
                        Values{0, 8, 1, 9, 9, 0, 0, 0, 0, 4, 0, 1});
  EXPECT_THAT(sample_of(table, 0, 0.5).values, is_near({1, 0, 0.25}));
  EXPECT_THAT(sample_of(table, 0, 0.5).rates, is_near({2, 0, 0.5}));
  EXPECT_THAT(sample_of(table, 0, 5).values, is_near({1, 6, 1}));
  EXPECT_THAT(sample_of(table, 0, 5).rates, is_near({-1, 2, 0}));
}

TEST(PoseTable, HasItsEndsAndNothingBeyondThem) {
  const PoseTable table(3, Indices{0, 0}, Values{1, 2}, Values{3, 4, 0, 5, 6, 0});
  EXPECT_THAT(sample_of(table, 0, 1).values, is_near({3, 4, 0}));
  EXPECT_THAT(sample_of(table, 0, 2).values, is_near({5, 6, 0}));
  for (const double time : {std::nextafter(1, 0), std::nextafter(2, 3), kNan})
    EXPECT_FALSE(table.at(0, time));
  EXPECT_FALSE(table.at(1, 1.5));
}

TEST(PoseTable, SharedRowsServeOnlySendersWithNoneOfTheirOwn) {
  const PoseTable table(3, Indices{PoseTable::kAnySender, PoseTable::kAnySender, 2}, Values{0, 4, 1},
                        Values{0, 0, 0, 4, 0, 0, 7, 7, 0});
  EXPECT_THAT(sample_of(table, 5, 1).values, is_near({1, 0, 0}));
  EXPECT_THAT(sample_of(table, 2, 1).values, is_near({7, 7, 0}));
  EXPECT_FALSE(table.at(2, 3));
}

TEST(PoseTable, TheLaterOfTwoRowsAtOneTimeAppliesFromThen) {
  const PoseTable table(3, Indices(4), Values{0, 1, 1, 2}, Values{0, 0, 0, 2, 0, 0, 10, 0, 0, 14, 0, 0});
  EXPECT_THAT(sample_of(table, 0, 0.5).values, is_near({1, 0, 0}));
  EXPECT_THAT(sample_of(table, 0, 1).values, is_near({10, 0, 0}));
}

TEST(PoseTable, AYawTurnsTheShortWayRound) {
  const PoseTable table(3, Indices(2), Values{0, 1}, Values{0, 0, 3, 0, 0, -3});
  const double turn = 2 * std::numbers::pi - 6;
  EXPECT_THAT(sample_of(table, 0, 0.25).values, is_near({0, 0, 3 + turn / 4}));
  EXPECT_THAT(sample_of(table, 0, 0.25).rates, is_near({0, 0, turn}));
}

TEST(PoseTable, ACovarianceFollowsItsPoseAndGoesStraightToo) {
  const PoseTable table(3, Indices(2), Values{0, 2}, Values(6),
                        Values{1, 0, 0, 0, 1, 0, 0, 0, 1, 9, 2, 0, 2, 5, 0, 0, 0, 1});
  EXPECT_TRUE(table.has_cov());
  EXPECT_THAT(sample_of(table, 0, 1).values, is_near({0, 0, 0, 5, 1, 0, 1, 3, 0, 0, 0, 1}));
}

TEST(PoseTable, AnOrientationInSpaceTurnsAboutOneAxis) {
  // A roll and a yaw of 90° are a turn of 120° about (1, 1, 1). Half of that has the matrix
  // [2 −1 2; 2 2 −1; −1 2 2] / 3.
  const double right = std::numbers::pi / 2;
  const PoseTable table(6, Indices(2), Values{0, 2}, Values{0, 0, 0, 0, 0, 0, 2, 4, 6, right, 0, right});
  EXPECT_THAT(sample_of(table, 0, 1).values, is_near({1, 2, 3, right / 2, std::asin(1.0 / 3), right / 2}));
}

TEST(PoseTable, RatesInSpaceAreTheDerivativesOfTheValues) {
  const PoseTable table(6, Indices(2), Values{0, 2}, Values{0, 0, 0, 0.3, -0.4, 1, 2, 4, 6, -0.9, 0.7, 2});
  const double step = 1e-5;  // The central difference is then right to about step².
  Values differences = sample_of(table, 0, 0.7 + step).values;
  const Values before = sample_of(table, 0, 0.7 - step).values;
  ASSERT_EQ(before.size(), 6);
  for (std::size_t k = 0; k < 6; ++k) differences.at(k) = (differences.at(k) - before[k]) / (2 * step);
  EXPECT_THAT(sample_of(table, 0, 0.7).rates, is_near(differences, 1e-9));
}

TEST(PoseTable, RefusesWrongSizesAndNumbersThatAreNotFinite) {
  expect_refusal([] { return PoseTable(4, Indices(1), Values(1), Values(4)); }, "3 or 6");
  expect_refusal([] { return PoseTable(3, Indices(2), Values(1), Values(6)); }, "each of their rows");
  expect_refusal([] { return PoseTable(3, Indices(1), Values(1), Values(3), Values(3)); },
                 "each of their rows");
  expect_refusal([] { return PoseTable(3, Indices(2), Values{0, kInf}, Values(6)); }, "row 1");
  expect_refusal([] { return PoseTable(3, Indices(1), Values(1), Values{0, kNan, 0}); }, "row 0");
}

}  // namespace
}  // namespace fusegrad::test
