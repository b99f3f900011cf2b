/// Fits a filter's process noise and its sensor's variance with Ceres, on fusegrad's gradients. There is no
/// ground truth: the cost is the negative log likelihood of the fixes.
#include <cmath>
#include <cstdio>
#include <exception>
#include <random>
#include <utility>
#include <vector>

#include <ceres/gradient_problem.h>
#include <ceres/gradient_problem_solver.h>
#include <fusegrad/eigen.hpp>
#include <fusegrad/fusegrad.hpp>

namespace {

namespace fg = fusegrad;

struct Fix {
  Eigen::Vector2d position;
  Eigen::Matrix2d noise;
  double time;
  fg::Index vehicle;
};

/// Vehicles that wander at random, with a fix each second.
std::vector<Fix> simulate(double process_noise, double variance) {
  std::mt19937 random(1);
  std::normal_distribution<double> normal;
  const auto draw = [&](double spread) -> Eigen::Vector2d {
    return std::sqrt(spread) * Eigen::Vector2d{normal(random), normal(random)};
  };
  std::vector<Fix> fixes;
  for (fg::Index vehicle = 0; vehicle < 200; ++vehicle) {
    Eigen::Vector2d position = Eigen::Vector2d::Zero();
    for (int second = 0; second < 500; ++second) {
      position += draw(process_noise);
      fixes.push_back({position + draw(variance), Eigen::Matrix2d::Identity(), 1.0 * second, vehicle});
    }
  }
  fixes[7].position.x() = NAN;  // A bad fix is left out of the total cost.
  return fixes;
}

/// The likelihood's two parameters are the logarithms of the process noise and of the sensor's variance.
class Likelihood final : public ceres::FirstOrderFunction {
 public:
  explicit Likelihood(std::vector<Fix> fixes) : fixes_(std::move(fixes)) {}

  [[nodiscard]] int NumParameters() const override { return 2; }

  bool Evaluate(const double* logs, double* cost, double* gradient) const override {
    const double process_noise = std::exp(logs[0]);
    const double variance = std::exp(logs[1]);
    for (Fix& fix : fixes_) fix.noise = variance * Eigen::Matrix2d::Identity();
    const fg::Outputs<>& found = filter_.run({.mean = fg::members(fixes_, &Fix::position),
                                              .cov = fg::members(fixes_, &Fix::noise),
                                              .group = fg::members(fixes_, &Fix::vehicle),
                                              .time = fg::members(fixes_, &Fix::time),
                                              .process_noise = process_noise});
    *cost = found.total_cost;
    if (gradient == nullptr) return true;
    gradient[0] = process_noise * found.grad_process_noise[0];
    gradient[1] = 0;
    for (std::size_t row = 0; row < fixes_.size(); ++row) {
      if (found.status[row] == fg::Status::ok)
        gradient[1] += variance * fg::matrix_at<2>(found.grad_cov, row).trace();
    }
    return true;
  }

 private:
  mutable std::vector<Fix> fixes_;
  // While the noise is still wrong, good fixes would pass for outliers. So this filter softens none.
  mutable fg::KeptPlan<> filter_{
      fg::Plan::track({.motion = {.model = fg::motion::kRandomWalk, .outliers = fg::Outliers::keep}}),
      fg::Runtime(),
      fixes_.size(),
      {.grad_cov = true, .grad_process_noise = true}};
};

}  // namespace

int main() try {
  double logs[2]{};
  ceres::GradientProblemSolver::Options options;
  options.logging_type = ceres::SILENT;
  ceres::GradientProblemSolver::Summary summary;
  ceres::Solve(options, ceres::GradientProblem(new Likelihood(simulate(0.2, 3))), logs, &summary);
  std::printf("process noise %.1f, variance %.1f\n", std::exp(logs[0]), std::exp(logs[1]));
  return summary.termination_type == ceres::CONVERGENCE ? 0 : 1;
} catch (const std::exception& failure) {
  std::fprintf(stderr, "%s\n", failure.what());
  return 1;
}
