/// What the tests in this folder share. They use only the library's public headers.
#pragma once

#include <cstddef>
#include <random>
#include <vector>

#include <gmock/gmock.h>

#include "fusegrad/runtime.hpp"
#include "tests/support/each_backend.hpp"
#include "tests/support/gaussians.hpp"

namespace fusegrad::test {

using Values = std::vector<double>;
using Indices = std::vector<Index>;
using testing::ElementsAre;

/// The default allows for rounding in a few operations on numbers below 100.
inline auto is_near(const Values& expected, double tolerance = 1e-12) {
  return testing::Pointwise(testing::DoubleNear(tolerance), expected);
}

/// Messages whose axes all have one variance, and no correlation.
struct Log {
  struct Row {
    Values mean;
    double variance = 1;
    Index sender = 0;
    Index group = 0;
    double time = 0;
  };

  Log(const std::vector<Row>& rows = {}) {
    for (const Row& row : rows) add(row);
  }

  void add(const Row& row) {
    dim = row.mean.size();
    mean.insert(mean.end(), row.mean.begin(), row.mean.end());
    for (std::size_t k = 0; k < dim * dim; ++k) cov.push_back(k % (dim + 1) == 0 ? row.variance : 0);
    sender.push_back(row.sender);
    group.push_back(row.group);
    time.push_back(row.time);
  }

  /// Returns `mean` and `cov`, with the other arrays of a call.
  [[nodiscard]] ArrayViews with(ArrayViews others) const {
    others["mean"] = {mean, {sender.size(), dim}};
    others["cov"] = cov;
    return others;
  }

  std::size_t dim = 0;
  Values mean;
  Values cov;
  Indices sender;
  Indices group;
  Values time;
};

class OnTheCpu : public testing::Test {
 protected:
  double normal(double sigma = 1) { return std::normal_distribution<>(0, sigma)(random); }
  double uniform(double low, double high) { return std::uniform_real_distribution<>(low, high)(random); }

  const Runtime runtime{{.backend = "cpu"}};
  std::mt19937 random{1};
};

}  // namespace fusegrad::test
