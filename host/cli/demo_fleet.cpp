#include <array>
#include <cmath>
#include <memory>
#include <random>

#include <fmt/format.h>

#include "fusegrad/calibrate.hpp"
#include "host/cli/command.hpp"

namespace fusegrad::cli {
namespace {

constexpr int kFleetLandmarks = 12;
constexpr int kSightingsEach = 600;
constexpr double kPeriod = 0.1;          // Seconds between a robot's sightings, and between its poses
constexpr double kRangeNoise = 0.03;     // Metres
constexpr double kBearingNoise = 0.004;  // Radians

struct Camera {
  double range_gain;
  double bearing_bias;
  double delay;
};

constexpr std::array<Camera, 3> kCameras{{{1.04, 0.02, 0.04}, {0.97, -0.03, 0.08}, {1.02, 0.01, -0.05}}};

using Position = std::array<double, 2>;

/// Each drives round a loop of its own, and swings its camera from side to side.
std::array<double, 3> pose_of(Index robot, double time) {
  const double turned = (0.15 + 0.05 * robot) * time + 2 * robot;
  return {(3 + robot) * std::cos(turned), (5 - robot) * std::sin(turned),
          turned + 0.8 * std::sin(0.9 * time)};
}

Position landmark_at(Index landmark, double /*time*/) {
  return {9 * std::cos(2.4 * landmark), 8 * std::sin(2.4 * landmark)};
}
Position walker_at(Index /*walker*/, double time) { return {-6 + 0.2 * time, 7 + std::sin(0.1 * time)}; }

/// What the cameras report of some objects.
struct FleetLog {
  FleetLog(Position (*position_of)(Index, double), Index objects, std::mt19937& random) {
    std::normal_distribution<double> normal;
    for (int step = 0; step < kSightingsEach; ++step) {
      for (Index robot = 0; const Camera& camera : kCameras) {
        const double now = (step + 0.3 * robot) * kPeriod;
        const auto [x, y, yaw] = pose_of(robot, now);
        const Position& seen = truth.emplace_back(position_of(group.emplace_back(random() % objects), now));
        mean.push_back(camera.range_gain * std::hypot(seen[0] - x, seen[1] - y) +
                       kRangeNoise * normal(random));
        mean.push_back(std::atan2(seen[1] - y, seen[0] - x) - yaw + camera.bearing_bias +
                       kBearingNoise * normal(random));
        cov.insert(cov.end(), {kRangeNoise * kRangeNoise, 0, 0, kBearingNoise * kBearingNoise});
        time.push_back(now + camera.delay);
        sender.push_back(robot++);
      }
    }
  }

  [[nodiscard]] ArrayViews arrays() const {
    return {{"mean", {mean, {sender.size(), 2}}},
            {"cov", cov},
            {"time", time},
            {"sender", sender},
            {"group", group}};
  }

  std::vector<double> mean;
  std::vector<double> cov;
  std::vector<double> time;
  std::vector<Index> sender;
  std::vector<Index> group;
  std::vector<Position> truth;
};

std::shared_ptr<const PoseTable> fleet_poses() {
  std::vector<Index> sender;
  std::vector<double> time;
  std::vector<double> pose;
  for (Index robot = 0; robot < std::ssize(kCameras); ++robot) {
    for (int step = -10; step < kSightingsEach + 10; ++step) {
      sender.push_back(robot);
      std::ranges::copy(pose_of(robot, time.emplace_back(step * kPeriod)), std::back_inserter(pose));
    }
  }
  return std::make_shared<const PoseTable>(3, sender, time, pose);
}

double tracking_error(const Runtime& runtime, Operation track, const FleetLog& log, ArrayViews arrays) {
  const std::vector<double> process_noise{1e-3};
  track.name = "track";
  track.motion = {.model = "constant-velocity"};
  arrays["process_noise"] = process_noise;
  const Results states = runtime.apply(track, arrays);
  const std::vector<double>& state = states.get<double>("new_mean");
  double squares = 0;
  for (std::size_t i = 0; i < log.truth.size(); ++i)
    squares += std::pow(std::hypot(state[4 * i] - log.truth[i][0], state[4 * i + 1] - log.truth[i][1]), 2);
  return std::sqrt(squares / static_cast<double>(log.truth.size()));
}

}  // namespace

void tell_of_a_calibration(const Runtime& runtime) {
  std::mt19937 random(1);
  const FleetLog landmarks(landmark_at, kFleetLandmarks, random);
  const FleetLog walker(walker_at, 1, random);
  const Operation cameras{.name = {},
                          .names = {"range", "bearing"},
                          .poses = fleet_poses(),
                          .correct = {{"range = range / gain"}, {"gain"}}};
  const std::vector<double> no_gain{1};
  ArrayViews of_landmarks = landmarks.arrays();
  ArrayViews of_walker = walker.arrays();
  of_landmarks["correct_params"] = of_walker["correct_params"] = no_gain;

  fmt::print(
      "{} simulated robots drive about, and their cameras report ranges and bearings.\n"
      "Each camera's ranges are stretched, its bearings are skewed, and its clock is off.\n"
      "calibrate finds that from {} sightings of landmarks, without knowing where those are.\n\n"
      "        range gain (true)   bearing bias (true)   delay, s (true)\n",
      kCameras.size(), landmarks.sender.size());
  const Calibration found = calibrate(runtime, cameras, of_landmarks, {.learn = {"gain", "bias", "delay"}});
  for (std::size_t robot = 0; robot < kCameras.size(); ++robot) {
    const Camera& camera = kCameras[robot];
    fmt::print("robot{}  {:10.3f} ({:.2f})   {:11.3f} ({:+.2f})   {:7.3f} ({:+.2f})\n", robot + 1,
               found.inputs.at("correct_params").values[robot], camera.range_gain,
               found.inputs.at("bias").values[2 * robot + 1], camera.bearing_bias,
               found.inputs.at("delay").values[robot], camera.delay);
  }
  fmt::print(
      "\nTogether they track a walker. The error (RMS) is {:.3f} m as they were, and {:.3f} m "
      "calibrated.\n\n",
      tracking_error(runtime, cameras, walker, of_walker),
      tracking_error(runtime, cameras, walker, found.applied_to(of_walker)));
}

}  // namespace fusegrad::cli
