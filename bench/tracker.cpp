/// One message at a time: to a node that associates, and through a `Tracker` beside a step of a Kalman filter
/// in Eigen. The tracker also screens the message, tests it for an outlier, and gives its cost with the
/// gradients.
#include "fusegrad/tracker.hpp"

#include <cstdio>
#include <string>

#include <Eigen/Dense>

#include "bench/common.hpp"

namespace fusegrad::bench {
namespace {

constexpr std::size_t kMessages = 20'000;
constexpr double kGap = 0.1;
constexpr double kProcessNoise = 0.5;

/// Under a constant velocity, in fixed sizes.
template <int D>
class EigenFilter {
 public:
  using Square = Eigen::Matrix<double, D, D>;
  using Position = Eigen::Vector<double, D>;

  [[gnu::noinline]] void step(const double* mean, const double* cov, double dt) {
    Whole f = Whole::Identity();
    f.template topRightCorner<D, D>().diagonal().setConstant(dt);
    const Square q = kProcessNoise * dt * Square::Identity();
    Whole noise;
    noise << dt * dt / 3 * q, dt / 2 * q, dt / 2 * q, q;
    x_ = f * x_;
    p_ = f * p_ * f.transpose() + noise;
    const Square c = p_.template topLeftCorner<D, D>() + Square::Map(cov);
    const Eigen::Matrix<double, 2 * D, D> gain = p_.template leftCols<D>() * c.inverse();
    x_ += gain * (Position::Map(mean) - x_.template head<D>());
    const Whole updated = p_ - gain * p_.template topRows<D>();
    p_ = 0.5 * (updated + updated.transpose());
  }

  [[nodiscard]] double x() const { return x_[0]; }

 private:
  using Whole = Eigen::Matrix<double, 2 * D, 2 * D>;

  Eigen::Vector<double, 2 * D> x_ = Eigen::Vector<double, 2 * D>::Zero();
  Whole p_ = 100 * Whole::Identity();
};

template <int D>
void compare() {
  const Sample batch = random_batch(D, kMessages, D);
  const auto message = [&](std::size_t row) {
    return InfoView{.object = "cart",
                    .mean = std::span(batch.mean).subspan(row * D, D),
                    .cov = std::span(batch.cov).subspan(row * D * D, std::size_t{D} * D)};
  };
  EigenFilter<D> filter;
  Tracker tracker({.steps = {.motion = {"constant-velocity"}, .process_noise = {kProcessNoise}}},
                  Runtime(RuntimeOptions{.threads = 1}));
  double time = 0;
  double x = 0;
  const auto [theirs, ours] = best_seconds(
      15,
      [&] {
        for (std::size_t row = 0; row < kMessages; ++row)
          filter.step(message(row).mean.data(), message(row).cov.data(), kGap);
      },
      [&] {
        for (std::size_t row = 0; row < kMessages; ++row) {
          InfoView own = message(row);
          own.time = time += kGap;
          x = tracker.add(own).mean[0];
        }
      });
  if (!(std::abs(x - filter.x()) < 1e-6)) throw std::runtime_error("the two filters disagree");
  std::printf("| %d | %.0f | %.0f | %.1f |\n", D, 1e9 * theirs / kMessages, 1e9 * ours / kMessages,
              ours / theirs);
}

/// Three senders see each object. A step with all their messages is beside a step with one.
void associate_in_a_node(int objects) {
  InProcessNetwork network;
  const auto robots = network.connect("robots");
  const ChannelCost cost{.cost = Cost("disagreement"), .max_age = std::chrono::hours(1), .associate = 0.999};
  LossNode node("loss", network.connect("loss"), {{"*", {{{"map"}, cost}}}},
                {.runtime = Runtime(RuntimeOptions{.threads = 1}), .switch_modes = false});
  std::uint64_t counter = 0;
  const auto step = [&](int count) {
    for (int row = 0; row < count; ++row) {
      const int object = row / 3;
      const Estimate estimate{{20.0 * (object % 300) + 0.3 * (row % 3), 20 * std::floor(object / 300.0)},
                              {1, 0, 0, 1}};
      robots->send_message(
          InfoMessage{std::to_string(row % 3), "loss", std::to_string(object), estimate, ++counter});
    }
    return seconds_of([&] { node.step(); });
  };
  const double all = step(3 * objects);
  std::vector<double> ones(101);
  std::ranges::generate(ones, [&] { return step(1); });
  std::ranges::sort(ones);
  if (node.stats().gradients != counter) throw std::runtime_error("some messages got no gradient");
  std::printf("| %d | %.0f | %.3f | %.0f |\n", 3 * objects, 1e3 * all, 1e3 * ones[50], all / ones[50]);
}

void run() {
  std::printf(
      "Nanoseconds for one message.\n\n| d | Eigen | Tracker | Tracker over Eigen |\n| --: | --: | --: | --: "
      "|\n");
  compare<2>();
  compare<3>();
  std::printf("\nMilliseconds for a step of a node that associates.\n\n");
  std::printf("| Remembered | All at once | One | Ratio |\n| --: | --: | --: | --: |\n");
  for (const int objects : {1'000, 100'000}) associate_in_a_node(objects);
}

}  // namespace
}  // namespace fusegrad::bench

int main() { return fusegrad::bench::exit_code_of(fusegrad::bench::run); }
