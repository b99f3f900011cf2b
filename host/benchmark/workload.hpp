/// A job's inputs, drawn at random.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <vector>

#include "fusegrad/runtime.hpp"
#include "host/benchmark/jobs.hpp"

namespace fusegrad::bench {

/// Estimates of 0, with dense covariances.
struct Sample {
  int dim;
  std::vector<double> mean{};
  std::vector<double> cov{};
};

/// Each error is as its covariance states, times `error`. Past two million entries, the rows repeat.
Sample random_batch(int dim, std::size_t count, unsigned seed, double error = 1);

enum class Order : std::uint8_t {
  equal,     ///< The groups have one size, and follow each other.
  ragged,    ///< The groups follow each other, and have from 1 to twice as many members.
  shuffled,  ///< Each member is in any group.
};

struct Size {
  int dim = 3;
  std::size_t items = 0;  ///< 0 gives a million entries of covariances.
  int group_size = 0;     ///< 0 is the job's usual one.
  Precision precision = Precision::f64;
  Order order = Order::equal;
  double error = 1;  ///< As in `random_batch`
};

/// The most entries that the covariances of a workload may have.
inline constexpr std::size_t kMostEntries = std::size_t{1} << 28;

/// The size with its defaults filled in. Throws `std::invalid_argument` if the job cannot have it.
Size size_for(const Job& job, Size size);

class Workload {
 public:
  Workload(const Job& job, const Size& size);

  /// Returns a function that runs the job once more, through a kept plan. It keeps the arrays alive.
  [[nodiscard]] std::function<void()> runner(const Runtime& runtime) const;

  /// `Real` must be the workload's precision. They point into this workload.
  template <class Real = double>
  [[nodiscard]] Inputs<Real> inputs() const;
  [[nodiscard]] Wanted wanted() const;

  [[nodiscard]] const Size& size() const { return size_; }
  [[nodiscard]] const Operation& operation() const { return job_.operation; }
  [[nodiscard]] const Sample& estimates() const;
  [[nodiscard]] const Sample& others() const;  ///< The targets or the measurements

 private:
  struct Arrays;

  Job job_;
  Size size_;
  std::shared_ptr<const Arrays> arrays_;
};

}  // namespace fusegrad::bench
