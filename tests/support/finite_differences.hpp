#pragma once

#include <cmath>
#include <numeric>

#include <gtest/gtest.h>

#include "tests/support/examples.hpp"

namespace fusegrad::test {

/// Checks each gradient along a random direction, against differences of the reference's results.
inline void expect_finite_differences(const Example& example, const Runtime& runtime,
                                      const Runtime& reference, unsigned seed) {
  constexpr double kStep = 1e-5;
  const Numbers results = example.run(runtime, example.wrt());
  for (const std::string& input : example.wrt()) {
    const std::vector<double> way = example.direction(input, seed);
    const auto loss_at = [&](double step) {
      return example.loss(example.moved(input, way, step).run(reference, {}));
    };
    const auto change_over = [&](double step) { return loss_at(step) - loss_at(-step); };
    const double want = (8 * change_over(kStep) - change_over(2 * kStep)) / (12 * kStep);
    const std::vector<double>& gradient = results.at("grad_" + input);
    ASSERT_EQ(gradient.size(), way.size()) << input;
    EXPECT_NEAR(std::inner_product(way.begin(), way.end(), gradient.begin(), 0.0), want,
                1e-6 * (1 + std::abs(want)))
        << input;
  }
}

}  // namespace fusegrad::test
