/// After the story of a calibration, a simulated fleet learns its sensors' biases from a loss node's
/// gradients.
#include <array>
#include <cmath>
#include <memory>
#include <random>

#include <fmt/format.h>

#include "fusegrad/loss_node.hpp"
#include "host/cli/batch_flags.hpp"
#include "host/cli/command.hpp"

namespace fusegrad::cli {
namespace {

constexpr int kRobots = 5;
constexpr int kLandmarks = 40;
constexpr int kRounds = 10;
constexpr double kBias = 0.5;    // Metres, as a standard deviation on each axis
constexpr double kNoise = 0.02;  // Likewise
constexpr double kStepSize = 0.5;

using Point = std::array<double, 2>;

struct Landmark {
  Id id;
  Point position;
};

/// Knows only its own sightings and the node's replies: neither its bias nor the survey.
class Robot {
 public:
  Robot(Id id, const InProcessNetwork& network) : id_(std::move(id)), link_(network.connect(id_)) {}

  [[nodiscard]] const Id& id() const { return id_; }

  /// Returns what it reported.
  Point report(const Id& landmark, const Point& reading) {
    const Point corrected{reading[0] + correction_[0], reading[1] + correction_[1]};
    link_->send_message(InfoMessage{
        .sender = id_,
        .receiver = "loss",
        .object = landmark,
        .estimate = {.mean = {corrected[0], corrected[1]}, .cov = {kNoise * kNoise, 0, 0, kNoise * kNoise}},
        .counter = ++counter_});
    return corrected;
  }

  /// The correction is added to every mean, so its gradient is the mean's.
  void follow_gradients() {
    for (const Message& message : link_->get_messages()) {
      const auto* reply = std::get_if<GradientMessage>(&message);
      if (reply == nullptr) continue;
      for (const int axis : {0, 1})
        correction_[axis] -= kStepSize * reply->gradient.grad_mean[axis] / kLandmarks;
    }
  }

 private:
  Id id_;
  std::shared_ptr<Communicator> link_;
  Point correction_{};
  std::uint64_t counter_ = 0;
};

ExitCode demo(const RuntimeOptions& options) {
  const Runtime runtime(options);
  tell_of_a_calibration(runtime);

  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): the same story each time
  const auto scatter = [&](const Point& centre, double sigma) {
    std::normal_distribution<double> normal(0, sigma);
    return Point{centre[0] + normal(random), centre[1] + normal(random)};
  };

  std::vector<Landmark> landmarks;
  const auto survey = std::make_shared<TargetTable>();
  for (int i = 0; i < kLandmarks; ++i) {
    const auto& [id, position] = landmarks.emplace_back(fmt::format("landmark{}", i), scatter({}, 20));
    survey->set(id, {.mean = {position[0], position[1]}});
  }

  const InProcessNetwork network;
  LossNode node("loss", network.connect("loss"), {}, {.runtime = runtime});
  std::vector<std::pair<Robot, Point>> fleet;
  for (int i = 1; i <= kRobots; ++i) {
    const auto& [robot, bias] =
        fleet.emplace_back(Robot(fmt::format("robot{}", i), network), scatter({}, kBias));
    node.add_neighbor(robot.id(), {"map", Mode::probe}, {.cost = Cost("quadratic"), .targets = survey});
  }
  node.step(/*switch_modes=*/true);

  fmt::print(
      "A fleet can also learn as it runs. {} robots with biased sensors report {} landmarks\n"
      "to a loss node, and correct themselves by the gradients that come back.\n\nround  error (m, RMS)\n",
      kRobots, kLandmarks);
  for (int round = 1; round <= kRounds; ++round) {
    double squares = 0;
    for (auto& [robot, bias] : fleet) {
      for (const auto& [id, truth] : landmarks) {
        const Point reported = robot.report(id, scatter({truth[0] + bias[0], truth[1] + bias[1]}, kNoise));
        squares += std::pow(std::hypot(reported[0] - truth[0], reported[1] - truth[1]), 2);
      }
    }
    node.step();
    for (auto& [robot, bias] : fleet) robot.follow_gradients();
    fmt::print("{:>5}  {:.3f}\n", round, std::sqrt(squares / (kRobots * kLandmarks)));
  }
  fmt::print("\nThe node sent {} gradients. The sensors' noise alone is {:.3f} m.\n", node.stats().gradients,
             std::hypot(kNoise, kNoise));
  return kDone;
}

}  // namespace

Command demo_command() {
  const auto options = std::make_shared<host::Options>(host::kForRuntime);
  return {.name = "demo",
          .summary = "A simulated fleet is calibrated, and learns from a loss node",
          .examples = {"fusegrad demo"},
          .flags = flags_of(*options),
          .run = [options] { return demo(options->runtime); }};
}

}  // namespace fusegrad::cli
