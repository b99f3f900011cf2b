#include "host/cli/demo_fleet.hpp"

#include <cmath>
#include <numbers>
#include <random>

#include <fmt/format.h>

namespace fusegrad::cli::demo {
namespace {

double wrapped(double angle) { return std::remainder(angle, 2 * std::numbers::pi); }

}  // namespace

std::string cells_of(const Faults& faults) {
  return fmt::format("{:.4g},{:.4g},{:.4g},{:.4g}", faults.bias_range, faults.bias_bearing, faults.delay,
                     faults.scale);
}

/// A robot swings its sensor from side to side. Without that, a delay would look like a bias of the bearing.
std::array<double, 3> robot_pose(std::size_t robot, double time) {
  const double angle = (0.15 + 0.04 * robot) * time + 2.1 * robot;
  const double swing = 0.5 * std::sin(0.6 * time + robot);
  return {8 * std::cos(angle), 7 * std::sin(angle), wrapped(angle + std::numbers::pi + swing)};
}

std::array<double, 2> cart_position(std::size_t cart, double time) {
  const double angle = 0.1 * time + 3 * cart;
  return {(cart == 0 ? -2.3 : 2.3) + 1.5 * std::cos(angle), 2.2 * std::sin(angle)};
}

std::vector<double> log_times(int seconds) {
  constexpr int kEachSecond = 10;
  std::vector<double> times;
  for (int step = -kEachSecond; step <= (seconds + 1) * kEachSecond; ++step)
    times.push_back(static_cast<double>(step) / kEachSecond);
  return times;
}

std::vector<Sighting> simulate(int seconds) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): the same story each time
  std::normal_distribution<double> normal;
  std::vector<Sighting> sightings;
  for (std::size_t tick = 0; tick < seconds * kRobots.size(); ++tick) {
    const std::size_t robot = tick % kRobots.size();
    const double time = static_cast<double>(tick) / kRobots.size();
    const Faults& faults = kFaults[robot];
    const auto noise = [&](double stated) { return stated * std::sqrt(faults.scale) * normal(random); };
    const auto [x, y, yaw] = robot_pose(robot, time);
    for (std::size_t cart = 0; cart < kCarts.size(); ++cart) {
      const auto [cart_x, cart_y] = cart_position(cart, time);
      const double range = std::hypot(cart_x - x, cart_y - y) + faults.bias_range + noise(kRangeNoise);
      const double bearing =
          std::atan2(cart_y - y, cart_x - x) - yaw + faults.bias_bearing + noise(kBearingNoise);
      sightings.push_back({robot, cart, time + faults.delay, range, wrapped(bearing)});
    }
  }
  return sightings;
}

}  // namespace fusegrad::cli::demo
