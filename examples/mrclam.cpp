/// Five real robots calibrate their cameras from the gradients of a loss node: mrclam FOLDER
///
/// The folder holds set 6 of the UTIAS multi-robot cooperative localization and mapping dataset (Leung,
/// Halpern, Barfoot and Liu, 2011), as `messages.csv`, `truth.csv` and, row for row with the messages,
/// `sightings.csv` (robot_x, robot_y, robot_heading, range, bearing). The node has the survey of the even
/// landmarks only, and the robots are judged on the odd ones.
#include <array>
#include <cmath>
#include <cstdio>
#include <fstream>
#include <map>
#include <sstream>

#include "fusegrad/fusegrad.hpp"

namespace fg = fusegrad;

namespace {

constexpr int kRounds = 20;
constexpr double kStepSize = 0.02;

using Point = std::array<double, 2>;
using Row = std::vector<std::string>;

std::vector<Row> read_rows(const std::string& path) {
  std::ifstream file(path);
  std::string line;
  if (!std::getline(file, line)) throw std::runtime_error("cannot read " + path);
  std::vector<Row> rows;
  while (std::getline(file, line)) {
    std::istringstream cells(line);
    Row& row = rows.emplace_back();
    for (std::string cell; std::getline(cells, cell, ',');) row.push_back(cell);
  }
  return rows;
}

std::vector<double> numbers(const Row& row, std::size_t first, std::size_t count) {
  std::vector<double> values(count);
  for (std::size_t k = 0; k < count; ++k) values[k] = std::stod(row.at(first + k));
  return values;
}

bool is_even(const fg::Id& landmark) { return (landmark.back() - '0') % 2 == 0; }

struct Sighting {
  fg::Estimate stored;
  Point robot;
  double heading;
  double range;
  double bearing;
};

/// A robot's camera reports depth along its axis, times `scale`, and is turned by `offset`.
struct Robot {
  std::map<fg::Id, Sighting> newest;
  double scale = 1;
  double offset = 0;

  /// From the robot to the landmark.
  [[nodiscard]] Point ray(const Sighting& seen) const {
    const double range = seen.range / (scale * std::cos(seen.bearing));
    const double angle = seen.heading + seen.bearing - offset;
    return {range * std::cos(angle), range * std::sin(angle)};
  }

  [[nodiscard]] fg::Estimate corrected(const Sighting& seen) const {
    const auto [x, y] = ray(seen);
    return {.mean = {seen.robot[0] + x, seen.robot[1] + y}, .cov = seen.stored.cov};
  }
};

/// A robot as a neighbour. Its backward functions take each gradient on to its two parameters.
class Learner {
 public:
  Learner(const fg::Id& id, Robot& robot, const fg::InProcessNetwork& network)
      : robot_(robot), client_(id, network.connect(id)) {
    for (const auto& [landmark, seen] : robot.newest) {
      if (!is_even(landmark)) continue;
      client_.add(landmark, [this, &sighting = seen](const fg::GradientMessage& reply) {
        const auto [x, y] = robot_.ray(sighting);
        const std::vector<double>& grad_mean = reply.gradient.grad_mean;
        by_scale_ -= (x * grad_mean[0] + y * grad_mean[1]) / robot_.scale;
        by_offset_ += y * grad_mean[0] - x * grad_mean[1];
      });
    }
  }

  void publish() {
    for (const auto& [landmark, seen] : robot_.newest) {
      if (is_even(landmark)) client_.set(landmark, robot_.corrected(seen));
    }
  }

  void learn() {
    const double step = kStepSize / static_cast<double>(std::max<std::size_t>(client_.poll(), 1));
    robot_.scale -= step * std::exchange(by_scale_, 0);
    robot_.offset -= step * std::exchange(by_offset_, 0);
  }

 private:
  Robot& robot_;
  fg::NeighborClient client_;
  double by_scale_ = 0;
  double by_offset_ = 0;
};

/// Returns the RMS error of the odd landmarks, each placed at the average of the robots' newest sightings.
double odd_error(const std::map<fg::Id, Robot>& fleet, const std::vector<Row>& truth, bool as_stored) {
  double squares = 0;
  int landmarks = 0;
  for (const Row& row : truth) {
    if (is_even(row[0])) continue;
    Point sum{};
    int seen_by = 0;
    for (const auto& [id, robot] : fleet) {
      if (!robot.newest.contains(row[0])) continue;
      const Sighting& seen = robot.newest.at(row[0]);
      const fg::Estimate estimate = as_stored ? seen.stored : robot.corrected(seen);
      sum = {sum[0] + estimate.mean[0], sum[1] + estimate.mean[1]};
      ++seen_by;
    }
    const std::vector<double> surveyed = numbers(row, 1, 2);
    squares += std::pow(std::hypot(sum[0] / seen_by - surveyed[0], sum[1] / seen_by - surveyed[1]), 2);
    ++landmarks;
  }
  return std::sqrt(squares / landmarks);
}

void run(const std::string& folder) {
  const std::vector<Row> messages = read_rows(folder + "/messages.csv");
  const std::vector<Row> sightings = read_rows(folder + "/sightings.csv");
  const std::vector<Row> truth = read_rows(folder + "/truth.csv");
  std::map<fg::Id, Robot> fleet;
  for (std::size_t k = 0; k < messages.size(); ++k) {
    const Row& message = messages[k];
    const std::vector<double> raw = numbers(sightings.at(k), 0, 5);
    fleet[message.at(0)].newest[message.at(1)] = {
        {numbers(message, 4, 2), numbers(message, 6, 4)}, {raw[0], raw[1]}, raw[2], raw[3], raw[4]};
  }

  const auto survey = std::make_shared<fg::TargetTable>();
  for (const Row& row : truth) {
    if (is_even(row.at(0))) survey->set(row[0], {numbers(row, 1, 2)});
  }
  const fg::InProcessNetwork network;
  fg::LossNode node("loss", network.connect("loss"));
  node.add_neighbor("*", {"map"}, {.cost = fg::Cost("quadratic"), .targets = survey});
  node.step(/*switch_modes=*/true);
  std::map<fg::Id, Learner> learners;
  for (auto& [id, robot] : fleet) learners.try_emplace(id, id, robot, network);

  std::printf("RMSE of the odd landmarks, in metres\nas stored  %.3f\nround 0    %.3f\n",
              odd_error(fleet, truth, true), odd_error(fleet, truth, false));
  for (int round = 1; round <= kRounds; ++round) {
    for (auto& [id, learner] : learners) learner.publish();
    node.step();
    for (auto& [id, learner] : learners) learner.learn();
    std::printf("round %-4d %.3f\n", round, odd_error(fleet, truth, false));
  }
}

}  // namespace

int main(int argc, char** argv) {
  try {
    if (argc != 2) throw std::invalid_argument("usage: mrclam FOLDER");
    run(argv[1]);
  } catch (const std::exception& failure) {
    std::fprintf(stderr, "%s\n", failure.what());
    return 1;
  }
}
