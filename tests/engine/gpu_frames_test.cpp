/// At the usual sizes, one thread takes an estimate to the common frame.
#include "tests/support/each_backend.hpp"
#include "tests/support/examples.hpp"
#include "tests/support/matchers.hpp"

namespace fusegrad::test {
namespace {

using GpuFrames = EachBackend;

struct FrameCase {
  std::vector<std::string> names;
  int pose_size;
};

TEST_P(GpuFrames, TakeAxesInAnyOrderWithOrWithoutAMountAndAPose) {
  constexpr std::size_t kCount = 5;
  const std::vector<FrameCase> cases{{{"bearing", "range"}, 3},
                                     {{"yaw", "x", "y"}, 3},
                                     {{"x", "vx", "y", "vy"}, 3},
                                     {{"elevation", "range", "bearing"}, 6},
                                     {{"roll", "z", "x", "pitch", "y", "yaw"}, 6},
                                     {{"x", "y", "z", "vx", "vy", "vz"}, 6}};
  for (const auto& [names, pose_size] : cases) {
    const std::size_t dim = names.size();
    Sampler of_estimates(1, static_cast<int>(dim));
    Sampler of_poses(2, pose_size);
    const auto given = of_estimates.draw<double>(kCount);
    const auto loss = of_estimates.draw<double>(kCount);
    const auto mounts = of_poses.draw<double>(kCount);
    const auto poses = of_poses.draw<double>(kCount);
    const std::vector<std::size_t> each_pose{kCount, static_cast<std::size_t>(pose_size)};
    for (const int present : {0, 1, 2, 3}) {
      ArrayViews arrays{{"mean", {given.mean, {kCount, dim}}},
                        {"cov", given.cov},
                        {"grad_new_mean", loss.mean},
                        {"grad_new_cov", loss.cov}};
      std::vector<std::string> wanted{"mean", "cov"};
      if (present % 2 == 1) {
        arrays["mount"] = {mounts.mean, each_pose};
        wanted.emplace_back("mount");
      }
      if (present >= 2) {
        arrays.insert({{"pose", {poses.mean, each_pose}}, {"pose_cov", poses.cov}});
        wanted.insert(wanted.end(), {"pose", "pose_cov"});
      }
      const Operation operation{.name = "to_common", .names = names};
      const Numbers got = as_numbers(runtime.apply(operation, arrays, wanted));
      EXPECT_THAT(got.at("status"), testing::Each(0));
      for (const auto& [result, want] : as_numbers(reference.apply(operation, arrays, wanted)))
        EXPECT_TRUE(agree<double>(got.at(result), want, 50)) << names[0] << ", " << present << ": " << result;
    }
  }
}

FUSEGRAD_RUN_ON(GpuFrames, FUSEGRAD_GPUS);

}  // namespace
}  // namespace fusegrad::test
