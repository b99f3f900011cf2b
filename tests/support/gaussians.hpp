#pragma once

#include <cstddef>
#include <limits>
#include <random>
#include <span>
#include <vector>

#include "fusegrad/arrays.hpp"

namespace fusegrad::test {

inline constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
inline constexpr double kInf = std::numeric_limits<double>::infinity();

/// The accuracy promise: an error is at most this, times κ, times its quantity's scale.
template <class Real>
inline constexpr double kPromise = 32 * (std::numeric_limits<Real>::epsilon() / 2);

template <class T>
std::vector<T> row(const std::vector<T>& values, std::size_t index, std::size_t size) {
  return {values.begin() + index * size, values.begin() + (index + 1) * size};
}

/// Estimates that own their numbers.
template <class Real = double>
struct Gaussians {
  int dim;
  std::vector<double> mean{};
  std::vector<Real> cov{};

  void add(const std::vector<double>& one_mean, const std::vector<double>& one_cov) {
    mean.insert(mean.end(), one_mean.begin(), one_mean.end());
    cov.insert(cov.end(), one_cov.begin(), one_cov.end());
  }

  void add_from(const Gaussians& other, std::size_t index) { add(other.mean_of(index), other.cov_of(index)); }

  [[nodiscard]] int size() const { return static_cast<int>(mean.size()) / dim; }
  [[nodiscard]] std::vector<double> mean_of(std::size_t index) const { return row(mean, index, dim); }

  [[nodiscard]] std::vector<double> cov_of(std::size_t index) const {
    const std::vector<Real> entries = row(cov, index, dim * dim);
    return {entries.begin(), entries.end()};
  }

  [[nodiscard]] Estimates<Real> estimates() const { return {.dim = dim, .mean = mean, .cov = cov}; }
  [[nodiscard]] Targets<Real> targets() const { return {.mean = mean, .cov = cov}; }
};

/// Draws estimates that share their units, from a seed.
class Sampler {
 public:
  /// The axes' units are spread over a factor of `spread`, and the means lie `distance` units from 0.
  Sampler(unsigned seed, int dim, double spread = 1, double distance = 0);

  /// Within about a unit of the others.
  std::vector<double> mean();

  /// Draws a covariance whose correlation matrix has a condition number of about `condition`.
  std::vector<double> cov(double condition);

  template <class Real>
  Gaussians<Real> draw(int count, double condition = 10) {
    Gaussians<Real> drawn{.dim = static_cast<int>(units_.size())};
    for (int i = 0; i < count; ++i) drawn.add(mean(), cov(condition));
    return drawn;
  }

  /// A group for each member, shuffled, so that group g has `sizes[g]` members.
  std::vector<Index> groups(const std::vector<int>& sizes);

 private:
  std::mt19937 random_;
  std::vector<double> units_;
  double distance_;
};

/// κ: the condition number of a covariance's correlation matrix.
double condition_of(const std::vector<double>& cov);

/// The square roots of the diagonal of a covariance's inverse.
std::vector<double> inverse_sigmas(const std::vector<double>& cov);

}  // namespace fusegrad::test
