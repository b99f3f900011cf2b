/// Checks and times one kernel in float64, with no library but CUDA's: one_kernel [MEGABYTES]
///
/// `tune` compiles it with TUNED_D, and with TUNED_THROUGH as 1 for the main job or 0 for `kl`.
#ifdef __CUDACC__
#define FUSEGRAD_UNROLLED
#endif
#if TUNED_D == 2 || TUNED_D == 3 || TUNED_D == 4 || TUNED_D == 6
#include "kernels/cuda/fixed_size_grid.cuh"
#include "kernels/cuda/trip/windows.cuh"
#define TUNED_KL_GRID at_size<Map<Evaluate<Kl>, double>, double, kDim>(count)
#else
#include "kernels/cuda/team/grid.cuh"
#define TUNED_TEAM (kDim <= 8 ? 8 : 16 << (kDim - 1) / 16)
#define TUNED_KL_GRID \
  smallest_team<Map<Evaluate<Kl>, double>, double, TUNED_TEAM, TUNED_TEAM>(kDim, count).at(0)
#endif

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <cstring>
#include <random>
#include <string>
#include <utility>
#include <vector>

#include <card.cuh>

#include "kernels/ops/evaluate.hpp"

namespace fusegrad::kernels {
namespace {

constexpr int kDim = TUNED_D;
constexpr int kGroupSize = 8;
constexpr int kPattern = 5 * kGroupSize;  // So many estimates are drawn, and then repeated.

/// Every covariance is a multiple s of A = I + 11ᵀ, whose inverse is I − 11ᵀ/(d + 1). The right results then
/// have short formulas.
struct Drawn {
  Drawn() {
    std::mt19937 random(1);
    std::uniform_real_distribution<double> uniform(0.5, 2);
    for (int row = 0; row < kPattern; ++row) {
      scale.push_back(uniform(random));
      for (int axis = 0; axis < kDim; ++axis) mean.push_back(uniform(random) - 1);
      for (int k = 0; k < kDim * kDim; ++k) cov.push_back(scale.back() * (k % (kDim + 1) == 0 ? 2 : 1));
    }
  }

  std::vector<double> scale;
  std::vector<double> mean;
  std::vector<double> cov;
};

double inverse_of_a(int i, int j) { return (i == j ? 1 : 0) - 1.0 / (kDim + 1); }

std::vector<double> solve_a(const std::vector<double>& x) {
  std::vector<double> solution(kDim);
  for (int k = 0; k < kDim * kDim; ++k) solution[k / kDim] += inverse_of_a(k / kDim, k % kDim) * x[k % kDim];
  return solution;
}

/// Returns one row's cost, and then its two gradients. The target is 0, with a covariance of A for `kl`.
std::vector<double> right_results(const Drawn& pattern, int row) {
  const int size = TUNED_THROUGH != 0 ? kGroupSize : 1;
  double weights = 0;
  std::vector<double> fused(kDim);
  for (int member = row / size * size; member < (row / size + 1) * size; ++member) {
    weights += 1 / pattern.scale[member];
    for (int i = 0; i < kDim; ++i) fused[i] += pattern.mean[member * kDim + i] / pattern.scale[member];
  }
  for (double& entry : fused) entry /= weights;
  const std::vector<double> weighted_error = solve_a(fused);
  const std::vector<double> own = solve_a({&pattern.mean[row * kDim], &pattern.mean[row * kDim] + kDim});
  double square = 0;
  for (int i = 0; i < kDim; ++i) square += fused[i] * weighted_error[i];

  const double s = pattern.scale[row];
  std::vector<double> results{
      TUNED_THROUGH != 0 ? (weights * square + kDim * (kLog2Pi - std::log(weights)) + std::log(kDim + 1)) / 2
                         : (square + kDim * (s - 1 - std::log(s))) / 2};
  for (int i = 0; i < kDim; ++i)
    results.push_back(TUNED_THROUGH != 0 ? weighted_error[i] / s : weighted_error[i]);
  for (int k = 0; k < kDim * kDim; ++k) {
    const int i = k / kDim;
    const int j = k % kDim;
    const double lean =
        weighted_error[i] * own[j] + own[i] * weighted_error[j] - weighted_error[i] * weighted_error[j];
    results.push_back(TUNED_THROUGH != 0 ? (inverse_of_a(i, j) / weights - lean) / (2 * s * s)
                                         : inverse_of_a(i, j) * (1 - 1 / s) / 2);
  }
  return results;
}

class Trial {
 public:
  explicit Trial(Index patterns) : count_(patterns * kPattern) {
    std::vector<double> a(kDim * kDim, 1);
    for (int i = 0; i < kDim; ++i) a[i * (kDim + 1)] = 2;
    MapJob job;
    job.sizes[Extent::d] = kDim;
    job.formula.built_in.cost =
        static_cast<int>(TUNED_THROUGH != 0 ? Costs::index_of<Nll>() : Costs::index_of<Kl>());
    job.values[kPort<Evaluate<>, "mean">] = {place(pattern_.mean, patterns), kDim};
    job.values[kPort<Evaluate<>, "cov">] = {place(pattern_.cov, patterns), kDim * kDim};
    const auto each = [&](std::size_t size) { return TUNED_THROUGH != 0 ? 0 : size; };
    const Index targets = TUNED_THROUGH != 0 ? 1 : count_;
    job.values[kPort<Evaluate<>, "target_mean">] = {place(std::vector<double>(kDim), targets), each(kDim)};
    job.values[kPort<Evaluate<>, "target_cov">] = {
        place(TUNED_THROUGH != 0 ? std::vector<double>(a.size()) : a, targets), each(a.size())};
    out_ = {place(std::vector<double>(1), count_), place(std::vector<double>(kDim), count_),
            place(std::vector<double>(a.size()), count_), place(std::vector{Status::malformed}, count_)};
    prepare(job, count_);
  }

  void run() const { card::launch(grid_, arguments_); }

  /// Over every row.
  [[nodiscard]] double largest_error() const {
    const std::vector<double> arrays[] = {fetch(out_.value, 1), fetch(out_.grad_mean, kDim),
                                          fetch(out_.grad_cov, kDim * kDim)};
    double largest = 0;
    for (int row = 0; row < kPattern; ++row) {
      const std::vector<double> right = right_results(pattern_, row);
      for (std::size_t at = row; std::cmp_less(at, count_); at += kPattern) {
        const double* next = right.data();
        for (const std::vector<double>& array : arrays) {
          const std::size_t size = array.size() / count_;
          for (std::size_t k = 0; k < size; ++k) {
            const double error = std::abs(array[at * size + k] - *next++);
            largest = std::isnan(error) ? INFINITY : std::max(largest, error);
          }
        }
      }
    }
    return largest;
  }

  [[nodiscard]] Index count() const { return count_; }

  /// The size of the kernel's inputs and results together.
  std::size_t bytes = 0;

 private:
  template <class T>
  T* place(const std::vector<T>& values, Index copies) {
    std::vector<T> all;
    for (Index copy = 0; copy < copies; ++copy) all.insert(all.end(), values.begin(), values.end());
    void* memory = card::allocate(all.size() * sizeof(T));
    card::copy(memory, all.data(), all.size() * sizeof(T));
    bytes += all.size() * sizeof(T);
    return static_cast<T*>(memory);
  }

  [[nodiscard]] std::vector<double> fetch(const double* array, std::size_t row_size) const {
    std::vector<double> values(row_size * count_);
    card::copy(values.data(), array, values.size() * sizeof(double));
    return values;
  }

  void prepare(MapJob job, Index count) {
#if TUNED_THROUGH
    std::vector<Index> group(count);
    for (Index row = 0; row < count; ++row) group[row] = row / kGroupSize;
    WarpTrip<double> kernel{};
    kernel.inverts = true;
    kernel.members.rows = estimate_rows<double>(job.values[0], job.values[1]);
    kernel.members.groups = {count / kGroupSize, count, place(group, 1), nullptr, nullptr};
    kernel.loss = Loss::cost;
    kernel.cost = job;
    kernel.out = out_;
    grid_ = trips_for<Nll, double, kDim>(count);
#else
    job.values[kPort<Evaluate<>, "cost">] = {out_.value, 1};
    job.values[kPort<Evaluate<>, "status">] = {out_.status, 1};
    job.gradients[kPort<Evaluate<>, "mean">] = {out_.grad_mean, kDim};
    job.gradients[kPort<Evaluate<>, "cov">] = {out_.grad_cov, kDim * kDim};
    const Map<Evaluate<Kl>, double> kernel{job};
    grid_ = TUNED_KL_GRID;
#endif
    arguments_ = {.bytes = {}, .items = {count}, .dim = kDim, .memory = {}};
    std::memcpy(arguments_.bytes, &kernel, sizeof kernel);
  }

  Drawn pattern_;
  Index count_;
  GradientRows<double> out_{};
  Grid grid_{};
  GridArguments arguments_{};
};

/// Several calls are queued together, so that the time of a launch does not count.
template <class Work>
double best_seconds(const Work& work) {
  constexpr int kCalls = 4;
  double best = INFINITY;
  for (int round = 0; round < 5; ++round) {
    const auto start = std::chrono::steady_clock::now();
    for (int call = 0; call < kCalls; ++call) work();
    card::wait();
    best = std::min(best,
                    std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count() / kCalls);
  }
  return best;
}

bool check_and_time(double megabytes) {
  const Trial trial(static_cast<Index>(1e6 * megabytes / (sizeof(double) * kDim * (kDim + 1) * kPattern)) +
                    1);
  const double seconds = best_seconds([&] { trial.run(); });
  void* from = card::allocate(trial.bytes / 2);
  void* to = card::allocate(trial.bytes / 2);
  const double copying = best_seconds([&] { card::copy(to, from, trial.bytes / 2); });
  const double error = trial.largest_error();
  const bool is_right = error < 1e-11;
  std::printf(
      "%.3f ns for each of %d estimates, %.0f%% of a device copy's rate. The largest error is %.1e: %s.\n",
      1e9 * seconds / trial.count(), trial.count(), 100 * copying / seconds, error,
      is_right ? "right" : "WRONG");
  return is_right;
}

}  // namespace
}  // namespace fusegrad::kernels

int main(int argc, char** argv) try {
  return fusegrad::kernels::check_and_time(argc > 1 ? std::stod(argv[1]) : 300) ? 0 : 1;
} catch (const std::exception& failure) {
  std::fprintf(stderr, "%s\n", failure.what());
  return 1;
}
