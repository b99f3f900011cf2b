#include "engine/backends/reference/conditioning.hpp"

#include <cmath>
#include <numbers>
#include <optional>

#include "engine/backends/reference/rows.hpp"
#include "kernels/linalg/cancelling.hpp"

namespace fusegrad::engine::reference {
namespace {

Traced without_cancelled(Traced sums, const Matrix& sizes) {
  Matrix rounding = sums.value();
  for (Eigen::Index k = 0; k < rounding.size(); ++k) {
    if (std::abs(rounding(k)) > kernels::kCancelled * sizes(k)) rounding(k) = 0;
  }
  return sums - sums.recording->add(rounding);
}

/// The state and the noise together, of which the measurement [H I] is exact.
struct Joint {
  Traced cov;
  Traced flat;
  Traced gain;

  /// Takes in some axes of the measurement, whose rows of [H I] and of I these are. In Joseph's form, only a
  /// pivot's gain has a say in the covariance's gradient.
  void update(Traced h, Traced picks, Traced own_gain, bool is_pivot) {
    Recording& recording = *h.recording;
    const Eigen::Index size = cov.value().rows();
    gain = gain + own_gain * (picks - h * gain);
    const Traced kept = recording.add(Matrix::Identity(size, size)) -
                        (is_pivot ? own_gain : recording.add(own_gain.value())) * h;
    cov = sandwich(kept, cov);
  }

  /// The flat direction that a row of [H I] would resolve.
  [[nodiscard]] std::optional<Eigen::Index> pivot(Traced h, double least_pivot) const {
    const Matrix sizes = cancelling_product(h, flat).value().cwiseAbs();
    for (Eigen::Index column = 0; column < sizes.size(); ++column) {
      if (sizes(column) > least_pivot * sizes.maxCoeff()) return column;
    }
    return std::nullopt;
  }

  [[nodiscard]] bool is_outclassed(Traced exact, const Matrix& noise, Eigen::Index axis,
                                   Eigen::Index column) const {
    const Matrix told = cancelling_product(exact, flat).value().col(column).cwiseAbs2();
    for (Eigen::Index later = axis + 1; later < told.size(); ++later) {
      if (told(later) * noise(axis, axis) > kernels::kOutclassed * told(axis) * noise(later, later))
        return true;
    }
    return false;
  }

  void resolve(Traced h, Traced picks, Eigen::Index column) {
    const Traced seen = cancelling_product(h, flat);
    const Traced own_gain =
        part(flat, first_axes(flat.value().rows()), {column}) * reciprocal(part(seen, {0}, {column}));
    update(h, picks, own_gain, true);
    flat = without_cancelled(flat - own_gain * seen, flat.value().cwiseAbs());
  }
};

}  // namespace

Traced cancelling_product(Traced a, Traced b) {
  return without_cancelled(a * b, times(a.value().cwiseAbs(), b.value().cwiseAbs()));
}

Conditioned condition(Traced cov, Traced flat, const Measurement& seen, double least_pivot) {
  Recording& recording = *cov.recording;
  const Eigen::Index n = cov.value().rows();
  const Eigen::Index d = seen.h.value().rows();
  const Eigen::Index size = n + d;
  const Axes state = first_axes(n);
  const Axes all = first_axes(size);
  const Axes axes = first_axes(d);
  const Traced identity = recording.add(Matrix::Identity(d, d));
  const Traced exact = placed(seen.h, d, size) + placed(identity, d, size, 0, n);
  Joint joint{placed(cov, size, size) + placed(seen.noise, size, size, n, n),
              placed(flat, size, flat.value().cols()), recording.add(Matrix::Zero(size, d))};
  Conditioned result{};
  result.tested = axes;
  for (const bool may_wait : {true, false}) {
    for (const Eigen::Index axis : Axes(result.tested)) {
      const Traced h = part(exact, {axis}, all);
      const auto column = joint.pivot(h, least_pivot);
      if (!column || (may_wait && joint.is_outclassed(exact, seen.noise.value(), axis, *column))) continue;
      joint.resolve(h, part(identity, {axis}, axes), *column);
      std::erase(result.tested, axis);
    }
  }
  result.resolving_gain = part(joint.gain, state, axes);
  result.nis = result.cost = recording.add(number(0));
  if (!result.tested.empty()) {
    const Traced h = part(exact, result.tested, all);
    const Traced picks = part(identity, result.tested, axes);
    const Traced error = (picks - h * joint.gain) * seen.error;
    const Traced c = sandwich(h, joint.cov);
    const Traced information = inverse(c, kLimits<double>);
    const Factors factors = factorise(c.value(), kLimits<double>);
    const Number volume =
        static_cast<Number>(result.tested.size()) * std::log(2 * std::numbers::pi_v<Number>);
    result.nis = transpose(error) * information * error;
    result.cost = 0.5L * (result.nis + log_det(c, kLimits<double>) + recording.add(number(volume)));
    result.variances = factors.lower.diagonal().cwiseAbs2();
    result.whitened = times(factors.inverse_lower, error.value());
    joint.update(h, picks, joint.cov * transpose(h) * information, false);
  }
  result.gain = part(joint.gain, state, axes);
  result.cov = part(joint.cov, state, state);
  result.flat = part(joint.flat, state, first_axes(flat.value().cols()));
  return result;
}

}  // namespace fusegrad::engine::reference
