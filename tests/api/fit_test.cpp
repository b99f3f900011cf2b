/// `sender_fits` and `learn_process_noise`.
#include "fusegrad/fit.hpp"

#include "tests/api/support.hpp"

namespace fusegrad::test {
namespace {

class SenderFits : public OnTheCpu {
 protected:
  /// Two senders state a σ of 1 for a walk whose process noise is 0.01.
  Log walk(double second_sigma) {
    Log log;
    double position = 0;
    for (int k = 0; k < 4000; ++k) {
      position += normal(0.1);
      log.add({{position + normal(k % 2 == 0 ? 1 : second_sigma)}, 1, k % 2, 0, 1.0 * k});
    }
    return log;
  }

  static ArrayViews arrays_of(const Log& log) {
    return log.with({{"time", log.time}, {"group", log.group}, {"sender", log.sender}});
  }

  Operation track{.name = "track", .motion = {.model = "random-walk"}};
};

TEST_F(SenderFits, ShowWhoUnderstatesItsNoise) {
  const Log log = walk(1.5);
  const Values density{0.01};
  ArrayViews inputs = arrays_of(log);
  inputs["process_noise"] = density;
  const auto fits = sender_fits(inputs, runtime.apply(track, inputs, {"innovation", "doubt"}));
  ASSERT_EQ(fits.size(), 2U);
  EXPECT_EQ(fits[0].count, 1999U);
  EXPECT_NEAR(fits[0].nis, 1, 0.15);
  EXPECT_NEAR(fits[1].nis, 2.25, 0.35);
  EXPECT_LT(fits[0].outliers, 0.005);
  EXPECT_GT(fits[1].outliers, 0.01);
}

TEST_F(SenderFits, TheProcessNoiseIsLearnt) {
  const Log log = walk(1);
  EXPECT_THAT(learn_process_noise(runtime, track, arrays_of(log)), is_near({0.01}, 0.003));
}

}  // namespace
}  // namespace fusegrad::test
