#include "engine/backends/reference/autodiff.hpp"

#include <utility>

namespace fusegrad::engine::reference {

Traced Recording::add(Matrix value, std::function<void(const Matrix&)> pull_back) {
  Matrix gradient = Matrix::Zero(value.rows(), value.cols());
  return {this, &nodes_.emplace_back(std::move(value), std::move(gradient), std::move(pull_back))};
}

std::vector<Traced> Recording::checkpoint(const std::function<std::vector<Traced>()>& work) {
  std::vector<Matrix> values;
  {
    const Trial trial(*this);
    for (const Traced result : work()) values.push_back(result.value());
  }
  const std::size_t first_result = nodes_.size() + 1;
  add({}, [=, this](const Matrix& /*gradient*/) {
    const Trial trial(*this);
    for (std::size_t at = first_result; const Traced result : work())
      result.gradient() += nodes_[at++].gradient;
    pull_back(trial.first());
  });
  std::vector<Traced> results;
  results.reserve(values.size());
  for (Matrix& value : values) results.push_back(add(std::move(value)));
  return results;
}

void Recording::pull_back(std::size_t first) {
  for (std::size_t at = nodes_.size(); at-- > first;) {
    if (const Traced::Node& node = nodes_[at]; node.pull_back) node.pull_back(node.gradient);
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

Traced reciprocal(Traced number) {
  const Matrix result = number.value().cwiseInverse();
  return number.recording->add(
      result, [=](const Matrix& gradient) { number.gradient() -= sandwich(result, gradient); });
}

Traced diagonal_matrix(Traced entries) {
  return entries.recording->add(Vector(entries.value()).asDiagonal(),
                                [=](const Matrix& gradient) { entries.gradient() += gradient.diagonal(); });
}

Traced placed(Traced a, Eigen::Index height, Eigen::Index width, Eigen::Index row, Eigen::Index column) {
  Matrix whole = Matrix::Zero(height, width);
  whole.block(row, column, a.value().rows(), a.value().cols()) = a.value();
  return a.recording->add(whole, [=](const Matrix& gradient) {
    a.gradient() += gradient.block(row, column, a.value().rows(), a.value().cols());
  });
}

Traced part(Traced a, const Axes& rows, const Axes& columns) {
  return a.recording->add(a.value()(rows, columns),
                          [=](const Matrix& gradient) { a.gradient()(rows, columns) += gradient; });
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

/// dL = L Φ(L⁻¹ dA L⁻ᵀ), where Φ keeps the lower triangle and half of the diagonal.
Traced cholesky_root(Traced a, const Limits& limits) {
  const Factors factors = factorise(a.value(), limits);
  return a.recording->add(factors.lower, [=](const Matrix& gradient) {
    Matrix kept = times(factors.lower.transpose(), gradient).triangularView<Eigen::Lower>();
    kept.diagonal() /= 2;
    a.gradient() += symmetric_part(sandwich(factors.inverse_lower.transpose(), kept));
  });
}

}  // namespace fusegrad::engine::reference
