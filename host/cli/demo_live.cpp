/// The last part of the demo. A loss node tracks the carts, and each robot learns from the node's gradients.
#include <algorithm>
#include <cmath>
#include <memory>
#include <optional>
#include <span>

#include <fmt/format.h>

#include "fusegrad/loss_node.hpp"
#include "host/cli/demo_fleet.hpp"
#include "host/storage/output_file.hpp"

namespace fusegrad::cli::demo {
namespace {

constexpr int kLiveSeconds = 480;
constexpr int kSecondsPerRow = 10;
constexpr int kSecondsPerPrintedRow = 60;

/// One number that is learnt by RMSprop: each gradient is divided by the size of the recent ones. The steps
/// shrink as the run goes on, so that the noise averages out.
class Learner {
 public:
  explicit Learner(double first_step) : step_(first_step) {}

  [[nodiscard]] double value() const { return value_; }

  void follow(double gradient) {
    constexpr double kRecentGradients = 20;
    constexpr double kStepDecay = 0.996;
    if (gradient == 0) return;  // As for a sighting that only starts a track
    mean_square_ += (gradient * gradient - mean_square_) / std::min(++count_, kRecentGradients);
    value_ -= step_ * gradient / std::sqrt(mean_square_);
    step_ *= kStepDecay;
  }

 private:
  double step_;
  double value_ = 0;
  double mean_square_ = 0;
  double count_ = 0;
};

/// A robot knows only its own sightings and the node's replies.
class Robot {
 public:
  Robot(std::string_view id, const InProcessNetwork& network) : id_(id), link_(network.connect(id_)) {}

  [[nodiscard]] Faults learnt() const {
    return {bias_range_.value(), bias_bearing_.value(), delay_.value(), std::exp(log_scale_.value())};
  }

  /// Sends a sighting, corrected for what the robot has learnt so far.
  void report(const Sighting& sighting) {
    const Faults faults = learnt();
    cov_ = {faults.scale * kRangeNoise * kRangeNoise, 0, 0, faults.scale * kBearingNoise * kBearingNoise};
    link_->send_message(InfoMessage{
        .sender = id_,
        .receiver = "loss",
        .object = Id(kCarts[sighting.cart]),
        .estimate = {{sighting.range - faults.bias_range, sighting.bearing - faults.bias_bearing}, cov_},
        .counter = ++counter_,
        .time = sighting.time - faults.delay});
  }

  /// Learns from the replies to the last sighting. Returns the cart's state, if the node has sent one.
  std::optional<InfoMessage> listen() {
    std::optional<InfoMessage> state;
    for (const Message& message : link_->get_messages()) {
      if (const auto* reply = std::get_if<GradientMessage>(&message)) follow(*reply);
      if (const auto* info = std::get_if<InfoMessage>(&message)) state = *info;
    }
    return state;
  }

 private:
  /// The chain rule: biases and the delay are subtracted, and ∂cost/∂log scale = trace(G S) for the
  /// covariance S and its gradient G.
  void follow(const GradientMessage& reply) {
    const Gradient& gradient = reply.gradient;
    bias_range_.follow(-gradient.grad_mean[0]);
    bias_bearing_.follow(-gradient.grad_mean[1]);
    delay_.follow(-reply.grad_time.value_or(0));
    log_scale_.follow(gradient.grad_cov[0] * cov_[0] + gradient.grad_cov[3] * cov_[3]);
  }

  Id id_;
  std::shared_ptr<Communicator> link_;
  Learner bias_range_{0.02};
  Learner bias_bearing_{0.003};
  Learner delay_{0.01};
  Learner log_scale_{0.1};
  std::vector<double> cov_;
  std::uint64_t counter_ = 0;
};

std::shared_ptr<const PoseTable> fleet_poses() {
  std::vector<Index> senders;
  std::vector<double> times;
  std::vector<double> poses;
  for (std::size_t robot = 0; robot < kRobots.size(); ++robot) {
    for (const double time : log_times(kLiveSeconds)) {
      senders.push_back(static_cast<Index>(robot));
      times.push_back(time);
      std::ranges::copy(robot_pose(robot, time), std::back_inserter(poses));
    }
  }
  return std::make_shared<const PoseTable>(3, senders, times, poses);
}

ChannelCost tracking_channel() {
  const ChannelSteps steps{.names = {"range", "bearing"},
                           .poses = fleet_poses(),
                           .pose_senders = {kRobots.begin(), kRobots.end()},
                           .motion = {.model = "constant-velocity"},
                           .process_noise = {1e-3}};
  return {.cost = Innovation{},
          .steps = std::make_shared<const ChannelSteps>(steps),
          .publish_fused = true,
          .tracking = {.lag = 1}};
}

/// The root mean square of the distances between tracks and the truth.
class TrackError {
 public:
  void add(std::size_t cart, const InfoMessage& state) {
    const auto [x, y] = cart_position(cart, state.time.value_or(NAN));
    squares_ += std::pow(std::hypot(state.estimate.mean[0] - x, state.estimate.mean[1] - y), 2);
    ++count_;
  }

  [[nodiscard]] double rmse() const { return std::sqrt(squares_ / count_); }

 private:
  double squares_ = 0;
  int count_ = 0;
};

}  // namespace

std::vector<Faults> learn_live(const Runtime& runtime, const std::filesystem::path& file) {
  const InProcessNetwork network;
  LossNode node("loss", network.connect("loss"), {}, {.runtime = runtime, .switch_modes = false});
  node.add_neighbor(Id(kAnyNeighbor), {"tracks", Mode::probe}, tracking_channel());
  std::vector<Robot> robots;
  robots.reserve(kRobots.size());
  for (const std::string_view id : kRobots) robots.emplace_back(id, network);

  host::OutputFile table(file);
  table.write(fmt::format("sender,time,{},rmse\n", kFaultColumns));
  fmt::print("seconds  error of the tracks (RMS) in the last {} seconds\n", kSecondsPerRow);
  const std::vector<Sighting> sightings = simulate(kLiveSeconds);
  const std::size_t per_row = kSecondsPerRow * sightings.size() / kLiveSeconds;
  for (int row = 0; row < kLiveSeconds / kSecondsPerRow; ++row) {
    TrackError error;
    for (const Sighting& sighting : std::span(sightings).subspan(row * per_row, per_row)) {
      robots[sighting.robot].report(sighting);
      node.step();
      if (const auto state = robots[sighting.robot].listen()) error.add(sighting.cart, *state);
    }
    const int time = (row + 1) * kSecondsPerRow;
    for (std::size_t robot = 0; robot < robots.size(); ++robot) {
      table.write(fmt::format("{},{},{},{:.4g}\n", kRobots[robot], time, cells_of(robots[robot].learnt()),
                              error.rmse()));
    }
    if (row == 0 || time % kSecondsPerPrintedRow == 0) fmt::print("{:7}  {:.3f} m\n", time, error.rmse());
  }
  table.commit();

  std::vector<Faults> learnt(robots.size());
  std::ranges::transform(robots, learnt.begin(), &Robot::learnt);
  return learnt;
}

}  // namespace fusegrad::cli::demo
