/// Fuses two sightings of one object, and asks how the result should move to fit a survey.
#include <iostream>
#include <vector>

#include "fusegrad/fusegrad.hpp"

int main() {
  const std::vector<double> means{1, 2, /**/ 2, 3};
  const std::vector<double> covariances{1, 0, 0, 1, /**/ 4, 0, 0, 4};
  const std::vector<fusegrad::Index> objects{0, 0};
  const std::vector<double> survey{1, 2};

  const fusegrad::Runtime runtime;
  const auto fused = runtime.fuse<double>(fusegrad::Rule::information, {2, means, covariances}, objects);
  const auto nll =
      runtime.gradients<double>(fusegrad::Cost("nll"), {2, fused.mean, fused.cov}, {.mean = survey});

  std::cout << "fused " << fused.mean[0] << ' ' << fused.mean[1] << ", gradient " << nll.grad_mean[0] << ' '
            << nll.grad_mean[1] << '\n';
}
