/// Orientations beside positions and rates. tests/python/test_rotations.py judges the values by SciPy's.
#include <algorithm>
#include <cmath>

#include "tests/support/each_backend.hpp"
#include "tests/support/finite_differences.hpp"
#include "tests/support/matchers.hpp"

namespace fusegrad::test {
namespace {

using Names = std::vector<std::string>;

/// The orientation, and then the position and as many rates as there are `levels`.
Names pose_names(bool is_vector, int levels = 1) {
  static constexpr std::array kPrefixes{"", "v", "a"};
  Names names;
  for (const std::string level : std::span(kPrefixes).first(levels)) {
    for (const char* axis : is_vector ? std::array{"rx", "ry", "rz"} : std::array{"roll", "pitch", "yaw"})
      names.push_back(level + axis);
    for (const char* axis : {"x", "y", "z"}) names.push_back(level + axis);
  }
  return names;
}

class Orientations : public EachBackend {
 protected:
  static Example example_of(const Operation& operation) {
    const auto dim = static_cast<int>(operation.names.size());
    return {operation, {.d = dim, .k = dim, .items = 6, .others = 2}, 5};
  }

  static void leave_out(Example& example, std::size_t row, std::initializer_list<std::size_t> axes) {
    const std::size_t dim = example.operation.names.size();
    for (const std::size_t axis : axes) example.inputs["cov"][(row * dim + axis) * dim + axis] = INFINITY;
  }

  void check(const Example& example) {
    expect_finite_differences(example, runtime, reference, 1);
    const Numbers got = example.run(runtime, example.wrt());
    for (const auto& [result, want] : example.run(reference, example.wrt()))
      EXPECT_TRUE(agree<double>(got.at(result), want, 1e3)) << result;
  }
};

TEST_P(Orientations, HaveExactGradientsInEachOperation) {
  for (const bool is_vector : {false, true}) {
    const Names pose = pose_names(is_vector);
    for (const Operation& operation : std::vector<Operation>{
             {.name = "to_common", .names = pose_names(is_vector, 2)},
             {.name = "cost", .cost = Cost("kl"), .names = pose, .compares_rotations = true},
             {.name = "fuse", .fusion = Rule::mixture, .names = pose},
             {.name = "fuse", .fusion = Fusion(Rule::intersection, Weights::equal), .names = pose},
             {.name = "through", .cost = scaled(Cost("nll"), 2), .fusion = Rule::robust, .names = pose},
             {.name = "through", .cost = Cost("disagreement"), .fusion = Rule::information, .names = pose},
             {.name = "predict",
              .names = pose_names(is_vector, 3),
              .motion = {.model = "constant-acceleration"}},
             {.name = "track",
              .names = pose,
              .motion = {.model = "constant-velocity", .initial_variance = 2, .smooth = true}}}) {
      SCOPED_TRACE(operation.name + " of " + operation.names.front());
      check(example_of(operation));
    }
  }
}

TEST_P(Orientations, MayBeMeasuredInPartIfTheyAreAngles) {
  for (const Operation& operation :
       {Operation{.name = "fuse", .fusion = Rule::information, .names = pose_names(false)},
        Operation{.name = "track",
                  .names = pose_names(false),
                  .motion = {.model = "constant-velocity", .initial_variance = 2, .smooth = true}}}) {
    SCOPED_TRACE(operation.name);
    Example example = example_of(operation);
    if (example.inputs.contains("time")) example.inputs["time"] = {0, 0, 0.5, 0.7, 1, 1.5};
    leave_out(example, 2, {0, 1});
    leave_out(example, 4, {2});
    leave_out(example, 5, {0, 1, 2});
    check(example);
  }
}

TEST_P(Orientations, SetAsideARotationVectorThatLacksAnAxis) {
  for (const Operation& operation :
       {Operation{.name = "fuse", .fusion = Rule::information, .names = pose_names(true)},
        Operation{.name = "track", .names = pose_names(true), .motion = {.model = "random-walk"}}}) {
    Example example = example_of(operation);
    leave_out(example, 3, {2});
    const Numbers got = example.run(runtime, example.wrt());
    const auto mismatch = static_cast<double>(Status::dimension_mismatch);
    EXPECT_EQ(got.at(operation.fusion ? "member_status" : "status"),
              (std::vector<double>{0, 0, 0, mismatch, 0, 0}));
  }
}

TEST_P(Orientations, GiveALeverToATrackAsAnArmWhereAMessageHasNone) {
  Example planar = example_of({.name = "to_common", .names = {"yaw", "x", "y", "vyaw", "vx", "vy"}});
  leave_out(planar, 1, {0, 3, 4, 5});
  planar.inputs.erase("grad_new_cov");  // One of those is infinite.
  check(planar);
  const Numbers got = planar.run(runtime, {});
  const std::vector<double>& lever = planar.inputs.at("lever");
  EXPECT_THAT(std::span(got.at("new_arm")).first(6), testing::ElementsAre(0, 0, 0, lever[3], lever[4], 0));
  check(example_of({.name = "track", .names = {"yaw", "x", "y"}, .motion = {.model = "random-walk"}}));
}

FUSEGRAD_RUN_ON(Orientations, FUSEGRAD_ALL_BACKENDS);

}  // namespace
}  // namespace fusegrad::test
