#include <cstdint>
#include <random>

#include "tests/support/each_backend.hpp"

namespace fusegrad::test {
namespace {

using Indices = std::vector<Index>;
using Counters = std::vector<std::uint64_t>;
using Newest = EachBackend;

TEST_P(Newest, TakesTheHighestCounterAndThenTheFirstSeenInOrderOfFirstAppearance) {
  EXPECT_EQ(runtime.newest({.sender = Indices{9, 0, 9, 0, 9, 0, 1},
                            .object = Indices{1, 1, 1, 1, 1, 9, 0},
                            .counter = Counters{1, 5, 7, 5, 7, 0, 0}}),
            (Indices{2, 1, 5, 6}));
}

TEST_P(Newest, ComparesAllSixtyFourBits) {
  EXPECT_EQ(
      runtime.newest(
          {.sender = Indices(3), .object = Indices(3), .counter = Counters{UINT64_MAX - 1, UINT64_MAX, 1}}),
      Indices{1});
}

TEST_P(Newest, ComparesTheEpochFirst) {
  EXPECT_EQ(runtime.newest({.sender = Indices(3),
                            .object = Indices(3),
                            .counter = Counters{900, 1, 2},
                            .epoch = Counters{0, 1, 1}}),
            Indices{2});
}

TEST_P(Newest, AgreesWithTheReferenceOnManyKeys) {
  std::mt19937 random(1);
  Indices sender;
  Indices object;
  Counters counter;
  for (int i = 0; i < 20'000; ++i) {
    sender.push_back(static_cast<Index>(random() % 70) - 5);
    object.push_back((static_cast<Index>(random() % 70) - 5) * 65'536);
    counter.push_back(random() % 4);
  }
  const Keys keys{.sender = sender, .object = object, .counter = counter};
  EXPECT_EQ(runtime.newest(keys), reference.newest(keys));
}

FUSEGRAD_RUN_ON(Newest, FUSEGRAD_ALL_BACKENDS);

}  // namespace
}  // namespace fusegrad::test
