/// The fleet of `fusegrad demo`. Three robots drive round two carts, and sight them with faulty sensors.
#pragma once

#include <array>
#include <cstddef>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "fusegrad/runtime.hpp"

namespace fusegrad::cli::demo {

/// What is wrong with a sensor. The members are named as the columns of a file of senders.
struct Faults {
  double bias_range = 0;    ///< Metres
  double bias_bearing = 0;  ///< Radians
  double delay = 0;         ///< Seconds by which its time stamps are late
  double scale = 1;         ///< The true variance over the stated one
};

inline constexpr std::string_view kFaultColumns = "bias_range,bias_bearing,delay,scale";
/// Returns the cells under `kFaultColumns`.
std::string cells_of(const Faults& faults);

inline constexpr std::array<std::string_view, 2> kCarts{"cart1", "cart2"};
inline constexpr std::array<std::string_view, 3> kRobots{"robot1", "robot2", "robot3"};
inline constexpr std::array<Faults, 3> kFaults{
    {{.bias_range = 0.5}, {.bias_bearing = -0.08}, {.delay = 0.2, .scale = 4}}};

/// The standard deviations that every sensor states, in metres and radians.
inline constexpr double kRangeNoise = 0.05;
inline constexpr double kBearingNoise = 0.005;

struct Sighting {
  std::size_t robot;
  std::size_t cart;
  double time;  ///< On the robot's clock
  double range;
  double bearing;
};

/// Returns x, y and yaw.
std::array<double, 3> robot_pose(std::size_t robot, double time);
std::array<double, 2> cart_position(std::size_t cart, double time);

/// Returns the times at which poses and truth are logged. They reach a little past both ends of the run.
std::vector<double> log_times(int seconds);

/// Each robot sights each cart once a second, and the robots take turns. The noise is the same in every run.
std::vector<Sighting> simulate(int seconds);

/// Lets the robots learn their faults from a loss node, and prints how the tracks improve. The file gets a
/// row for each robot and period. Returns what the robots have learnt in the end.
std::vector<Faults> learn_live(const Runtime& runtime, const std::filesystem::path& file);

}  // namespace fusegrad::cli::demo
