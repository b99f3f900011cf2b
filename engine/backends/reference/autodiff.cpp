#include "engine/backends/reference/autodiff.hpp"

#include <ranges>
#include <utility>

namespace fusegrad::engine::reference {

Traced Recording::add(Matrix value, std::function<void(const Matrix&)> pull_back) {
  Matrix gradient = Matrix::Zero(value.rows(), value.cols());
  return {this, &nodes_.emplace_back(std::move(value), std::move(gradient), std::move(pull_back))};
}

void Recording::pull_back() {
  for (const Traced::Node& node : nodes_ | std::views::reverse) {
    if (node.pull_back) node.pull_back(node.gradient);
  }
}

Traced operator+(Traced a, Traced b) {
  return a.recording->add(a.value() + b.value(), [=](const Matrix& gradient) {
    a.gradient() += gradient;
    b.gradient() += gradient;
  });
}

Traced operator-(Traced a, Traced b) { return a + -1 * b; }

Traced operator*(Traced a, Traced b) {
  return a.recording->add(times(a.value(), b.value()), [=](const Matrix& gradient) {
    a.gradient() += times(gradient, b.value().transpose());
    b.gradient() += times(a.value().transpose(), gradient);
  });
}

Traced operator*(Number factor, Traced a) { return scaled(a.recording->add(number(factor)), a); }

Traced scaled(Traced factor, Traced a) {
  return a.recording->add(factor.value()(0, 0) * a.value(), [=](const Matrix& gradient) {
    factor.gradient()(0, 0) += gradient.cwiseProduct(a.value()).sum();
    a.gradient() += factor.value()(0, 0) * gradient;
  });
}

Traced transpose(Traced a) {
  return a.recording->add(a.value().transpose(),
                          [=](const Matrix& gradient) { a.gradient() += gradient.transpose(); });
}

Traced sandwich(Traced a, Traced x) {
  const Traced whole = a * x * transpose(a);
  return 0.5L * (whole + transpose(whole));
}

Traced inverse(Traced a, const Limits& limits) {
  const Matrix result = factorise(a.value(), limits).inverse;
  return a.recording->add(result,
                          [=](const Matrix& gradient) { a.gradient() -= sandwich(result, gradient); });
}

Traced log_det(Traced a, const Limits& limits) {
  const Factors factors = factorise(a.value(), limits);
  return a.recording->add(number(factors.log_det),
                          [=](const Matrix& gradient) { a.gradient() += gradient(0, 0) * factors.inverse; });
}

}  // namespace fusegrad::engine::reference
