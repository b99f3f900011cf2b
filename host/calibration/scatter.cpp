#include "host/calibration/scatter.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "host/arrays/array_rows.hpp"
#include "host/arrays/chi_squared.hpp"

namespace fusegrad::host {
namespace {

constexpr Index kMostBlocks = 32;
constexpr Index kFewestBlocks = 8;

/// A variance's ratio to what was expected, if chance does not explain it. Otherwise 1.
double beyond_chance(double ratio, double degrees) {
  constexpr double kConfidence = 0.99;
  return degrees >= 1 && ratio * degrees > chi_squared_quantile(kConfidence, degrees) ? ratio : 1;
}

/// The factor by which all the variances together are too small.
double understatement(const Likelihood::Evaluation& found, std::size_t messages, Eigen::Index fitted) {
  double squares = 0;
  auto degrees = -static_cast<double>(fitted);
  for (std::size_t i = 0; i < messages; ++i) {
    squares += found.squared_residual(i);
    degrees += found.expected_square(i);
  }
  return std::isfinite(squares + degrees) ? beyond_chance(squares / degrees, degrees) : 1;
}

/// Each message's block. Blocks follow each other in time, or else in the order of the rows, and are about
/// equal in size. A small group stays whole, since each of its members would take the others' evidence along.
std::vector<Index> blocks_of(const Likelihood& likelihood) {
  constexpr Index kLargestWhole = 8;
  const Sample& sample = likelihood.sample();
  const bool has_times = sample.has_times();
  std::vector<double> own(sample.row.begin(), sample.row.end());
  if (has_times) own = sample.time;
  std::vector<double> first(sample.size(), INFINITY);
  for (std::size_t i = 0; i < own.size(); ++i)
    first[sample.group[i]] = std::min(first[sample.group[i]], own[i]);
  for (std::size_t i = 0; i < own.size(); ++i) {
    if (likelihood.members_with(i) <= kLargestWhole) own[i] = first[sample.group[i]];
  }
  std::vector<double> sorted = own;
  std::ranges::sort(sorted);
  std::vector<std::int64_t> blocks;
  blocks.reserve(own.size());
  for (const double place : own)
    blocks.push_back((std::ranges::lower_bound(sorted, place) - sorted.begin()) * kMostBlocks /
                     std::ssize(own));
  return ranks_of(blocks);
}

/// From how far an unknown moves without each block, by how much its variance is too small.
double shortfall(Eigen::VectorXd moves, double variance) {
  constexpr double kMostCorrelation = 0.9;
  const Eigen::Index count = moves.size();
  const auto blocks = static_cast<double>(count);
  moves.array() -= moves.mean();
  const double ratio = beyond_chance(moves.squaredNorm() * blocks / (blocks - 1) / variance, blocks - 1);
  if (ratio == 1) return 1;
  // An error may outlast a block. A short series shows too little of that correlation, by (1 + 4ρ) / n.
  const double seen = moves.head(count - 1).dot(moves.tail(count - 1)) / moves.squaredNorm();
  const double correlation = std::clamp(seen + (1 + 4 * seen) / blocks, 0.0, kMostCorrelation);
  return ratio * (1 + correlation) / (1 - correlation);
}

}  // namespace

Eigen::VectorXd widened_errors(Likelihood& likelihood, const Curvature& curvature) {
  Eigen::VectorXd errors = curvature.errors();
  const Eigen::Index fitted = errors.array().isFinite().count();
  if (fitted == 0) return errors;
  const Point& point = curvature.minimum();
  const double factor = understatement(likelihood.at(point, true), likelihood.sample().size(), fitted);
  for (Eigen::Index k = 0; k < errors.size(); ++k)
    errors[k] *= likelihood.unknowns()[k].is_logarithm() ? 1 : std::sqrt(factor);

  const std::vector<Index> blocks = blocks_of(likelihood);
  const Index count = std::ranges::max(blocks) + 1;
  if (count < kFewestBlocks) return errors;
  const Eigen::MatrixXd moves = curvature.moves_under(likelihood.gradients_without(blocks, point));
  for (Eigen::Index k = 0; k < errors.size(); ++k)
    errors[k] *= std::sqrt(shortfall(moves.row(k), errors[k] * errors[k]));
  return errors;
}

}  // namespace fusegrad::host
