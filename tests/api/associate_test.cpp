#include "fusegrad/associate.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>
#include <utility>

#include "tests/api/support.hpp"

namespace fusegrad::test {
namespace {

/// A table of costs, whose best assignment is found by trying every one.
struct CostTable {
  std::size_t rows;
  std::size_t columns;
  Values cost{};
  double unmatched_cost = kInf;

  /// The number of rows that are left out at an infinite cost, and then the finite costs' sum. Less is
  /// better.
  [[nodiscard]] std::pair<double, double> score(const Indices& chosen) const {
    std::pair<double, double> total{0, 0};
    std::set<Index> taken;
    for (std::size_t row = 0; row < rows; ++row) {
      if (chosen.at(row) == kUnmatched) {
        total.first += std::isinf(unmatched_cost) ? 1 : 0;
        total.second += std::isinf(unmatched_cost) ? 0 : unmatched_cost;
        continue;
      }
      const double own = cost.at(row * columns + chosen[row]);
      if (!std::isfinite(own) || !taken.insert(chosen[row]).second) return {kInf, kInf};
      total.second += own;
    }
    return total;
  }

  [[nodiscard]] Indices best() const {
    Indices trial(rows, kUnmatched);
    Indices found = trial;
    while (true) {
      std::size_t row = 0;
      while (row < rows && std::cmp_equal(++trial[row], columns)) trial[row++] = kUnmatched;
      if (row == rows) return found;
      if (score(trial) < score(found)) found = trial;
    }
  }
};

class Assign : public OnTheCpu {
 protected:
  /// The costs are whole numbers, so their sums are exact and ties are common.
  void expect_optimal(double unmatched_cost) {
    for (std::size_t round = 0; round < 100; ++round) {
      CostTable table{.rows = round % 5, .columns = round / 5 % 5, .unmatched_cost = unmatched_cost};
      const double forbidden = round % 2 == 0 ? kInf : kNan;
      for (std::size_t k = 0; k < table.rows * table.columns; ++k)
        table.cost.push_back(uniform(0, 1) < 0.3 ? forbidden : std::round(uniform(-5, 15)));
      const Indices chosen = assign(table.cost, table.rows, table.columns, unmatched_cost);
      EXPECT_EQ(table.score(chosen), table.score(table.best())) << testing::PrintToString(table.cost);
    }
  }
};

TEST_F(Assign, MatchesTheMostRowsAndThenAtTheLeastCost) { expect_optimal(kInf); }

TEST_F(Assign, LeavesARowOutWhereThatIsCheaper) { expect_optimal(4); }

TEST_F(Assign, RefusesCostsThatDoNotFillTheTable) {
  EXPECT_THROW(assign(Values{1, 2, 3}, 2, 2), std::invalid_argument);
}

class Associate : public OnTheCpu {
 protected:
  [[nodiscard]] Association of(const Log& log, ArrayViews more = {}, const Operation& settings = {}) const {
    more["sender"] = log.sender;
    return associate(runtime, settings, log.with(more), kGate);
  }

  static constexpr double kGate = 0.999;
  const double limit = -2 * std::log(1 - kGate);  // The χ² quantile for two axes
};

TEST_F(Associate, RecoversSimulatedObjectsAndNumbersThemAsTheyAppear) {
  std::vector<Log::Row> rows;
  for (Index object = 0; object < 40; ++object) {
    for (Index sender = 0; sender < 4; ++sender) {
      if (uniform(0, 1) < 0.8)
        rows.push_back({{20.0 * object + normal(0.5), normal(0.5)}, 1, sender, object});
    }
  }
  std::ranges::shuffle(rows, random);
  std::map<Index, Index> numbers;
  Indices expected;
  for (const Log::Row& row : rows)
    expected.push_back(numbers.try_emplace(row.group, static_cast<Index>(numbers.size())).first->second);
  EXPECT_EQ(of(rows).group, expected);
}

TEST_F(Associate, GatesAPairByTheSumOfItsCovariances) {
  const auto apart = [&](double distance) { return of(Log({{{0, 0}, 1, 0}, {{distance, 0}, 3, 1}})).group; };
  EXPECT_THAT(apart(0.999 * std::sqrt(4 * limit)), ElementsAre(0, 0));
  EXPECT_THAT(apart(1.001 * std::sqrt(4 * limit)), ElementsAre(0, 1));
}

TEST_F(Associate, NeverJoinsTwoMessagesOfOneSender) {
  EXPECT_THAT(of(Log({{{0, 0}, 1, 0}, {{0.5, 0}, 1, 0}, {{0.4, 0}, 1, 1}})).group, ElementsAre(0, 1, 1));
}

TEST_F(Associate, PrefersTheBestWholeToTheNearestPair) {
  // The squared distances add up to 4 + 4. Joining the nearest pair first gives 1 + 25.
  EXPECT_THAT(of(Log({{{0, 0}, 1, 0}, {{3, 0}, 1, 0}, {{2, 0}, 1, 1}, {{5, 0}, 1, 1}})).group,
              ElementsAre(0, 1, 0, 1));
}

TEST_F(Associate, KeepsScenesApart) {
  const Indices scene{0, 1, 1};
  EXPECT_THAT(of(Log({{{0, 0}, 1, 0}, {{0, 0}, 1, 1}, {{1, 0}, 1, 2}}), {{"scene", scene}}).group,
              ElementsAre(0, 1, 1));
}

TEST_F(Associate, LeavesABadMessageAloneWithItsReason) {
  const Association found = of(Log({{{0, 0}, 1, 0}, {{0, 0}, -1, 1}, {{kNan, 0}, 1, 2}, {{0, 0}, 1, 3}}));
  EXPECT_THAT(found.group, ElementsAre(0, 1, 2, 0));
  EXPECT_THAT(found.status,
              ElementsAre(Status::ok, Status::negative_variance, Status::not_finite, Status::ok));
}

TEST_F(Associate, SubtractsEachSendersBiasFirst) {
  const Values bias{0, 0, 50, 0};
  EXPECT_THAT(of(Log({{{0, 0}, 1, 0}, {{50, 0}, 1, 0}, {{50, 0}, 1, 1}}), {{"bias", {bias, {2, 2}}}}).group,
              ElementsAre(0, 1, 0));
}

TEST_F(Associate, PredictsMessagesToTheLatestTimeOfTheirScene) {
  const Log log({{{0, 10}, 0.01, 0, 0, 1}, {{0, 10}, 0.01, 1, 0, 3}, {{20, 10}, 0.01, 1, 0, 3}});
  const Values density{0.01};
  const Association found = of(log, {{"time", log.time}, {"process_noise", density}},
                               {.name = "", .names = {"x", "vx"}, .motion = {.model = "constant-velocity"}});
  EXPECT_THAT(found.group, ElementsAre(0, 1, 0));
  EXPECT_THAT(found.time, ElementsAre(3, 3, 3));
}

TEST_F(Associate, RefusesAGateThatIsNoProbability) {
  const Log log({{{0, 0}, 1, 0}, {{0, 0}, 1, 1}});
  for (const double gate : {-0.5, 1.5, kNan})
    EXPECT_THROW(associate(runtime, {}, log.with({{"sender", log.sender}}), gate), std::invalid_argument);
}

class Match : public Associate {
 protected:
  [[nodiscard]] Indices rows_of(const Log& log, const Values& targets, ArrayViews more = {}) const {
    more["sender"] = log.sender;
    more["target_mean"] = {targets, {targets.size() / 2, 2}};
    return match(runtime, {}, log.with(more), kGate).group;
  }
};

TEST_F(Match, GivesTheLikeliestAssignmentWithinTheGate) {
  for (int round = 0; round < 30; ++round) {
    Log log;
    Log targets;
    for (int k = 0; k < 4; ++k) log.add({{uniform(0, 10), uniform(0, 10)}, uniform(0.5, 1.5)});
    for (int k = 0; k < 3; ++k) targets.add({{uniform(0, 10), uniform(0, 10)}, uniform(0.1, 1)});
    CostTable table{.rows = 4, .columns = 3, .unmatched_cost = 0};
    Values unmatched(4, -1e9);
    for (std::size_t pair = 0; pair < 12; ++pair) {
      const std::size_t i = pair / 3;
      const std::size_t j = pair % 3;
      const double variance = log.cov[4 * i] + targets.cov[4 * j];
      const double distance =
          std::hypot(log.mean[2 * i] - targets.mean[2 * j], log.mean[2 * i + 1] - targets.mean[2 * j + 1]);
      const double square = distance * distance / variance;
      table.cost.push_back(square <= limit ? square + 2 * std::log(variance) : kInf);
      if (square <= limit) unmatched[i] = std::max(unmatched[i], 1.5 * limit + 2 * std::log(variance));
    }
    for (std::size_t pair = 0; pair < 12; ++pair) table.cost[pair] -= unmatched[pair / 3];
    EXPECT_EQ(rows_of(log, targets.mean, {{"target_cov", {targets.cov, {3, 2, 2}}}}), table.best());
  }
}

TEST_F(Match, GivesATargetOneEstimateOfEachSender) {
  EXPECT_THAT(rows_of(Log({{{1, 0}, 1, 0}, {{0.5, 0}, 1, 0}, {{2, 0}, 1, 1}}), {90, 0, 0, 0}),
              ElementsAre(kUnmatched, 1, 1));
}

TEST_F(Match, OffersATargetInItsOwnSceneOrElseInEvery) {
  const Log log({{{0, 0}, 1}, {{0, 0}, 1}});
  const Indices scene{0, 1};
  const Indices target_scene{1, 0};
  EXPECT_THAT(rows_of(log, {0, 0, 1, 0}, {{"scene", scene}}), ElementsAre(0, 0));
  EXPECT_THAT(rows_of(log, {0, 0, 1, 0}, {{"scene", scene}, {"target_scene", target_scene}}),
              ElementsAre(1, 0));
}

}  // namespace
}  // namespace fusegrad::test
