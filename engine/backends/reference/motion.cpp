/// The textbook's prediction.
#include "engine/backends/reference/motion.hpp"

#include <array>
#include <vector>

#include "engine/backends/reference/item.hpp"
#include "engine/backends/reference/model.hpp"
#include "engine/backends/reference/space.hpp"
#include "kernels/ops/motion/turning.hpp"

namespace fusegrad::engine::reference {
namespace {

/// For dx/dt = A x + w: F is exp(A dt), and Q the integral of F W Fᵀ, both as series that end. W has the
/// densities on the highest derivatives.
Movement kinematics(const kernels::Motion& motion, Traced point, Traced gap, Traced densities) {
  Recording& recording = *gap.recording;
  const Eigen::Index dim = point.value().rows();
  Matrix a = Matrix::Zero(dim, dim);
  Matrix drives = Matrix::Zero(dim, densities.value().rows());
  for (int i = 0; i < dim; ++i) {
    const kernels::MotionAxis& own = motion.axes[i];
    if (own.level == motion.order) drives(i, drives.cols() > 1 ? own.base : 0) = 1;
    for (int j = 0; j < dim; ++j)
      a(i, j) = motion.axes[j].base == own.base && motion.axes[j].level == own.level + 1 ? 1 : 0;
  }
  const Traced w = diagonal_matrix(recording.add(drives) * densities);
  std::vector terms{recording.add(Matrix::Identity(dim, dim))};
  for (int n = 1; n <= motion.order; ++n) terms.push_back(scaled(gap, terms.back() * recording.add(a / n)));
  Traced f = recording.add(Matrix::Zero(dim, dim));
  Traced q = f;
  for (int m = 0; m <= motion.order; ++m) {
    f = f + terms[m];
    for (int n = 0; n <= motion.order; ++n)
      q = q + 1.0L / (m + n + 1) * scaled(gap, terms[m] * w * transpose(terms[n]));
  }
  return {f * point, f, q};
}

}  // namespace

Movement movement_at(const MotionInputs& inputs, Traced point, Traced gap) {
  const Eigen::Index k = point.value().rows();
  const Movement plain = kinematics(inputs.motion, point, gap, inputs.densities);
  if (inputs.turns != nullptr) {
    const std::array at{inputs.turns->angles, inputs.turns->vectors[kernels::FrameAxes::kSpin],
                        inputs.turns->vectors[kernels::FrameAxes::kSpin + 1]};
    const auto results = traced<4>(kernels::TurnOn{}, {part_of(point, at[0]), part_of(point, at[1]),
                                                       part_of(point, at[2]), placed(gap, 3, 1)});
    const Traced rows =
        rows_of(&results[1], at[0], k) + rows_of(&results[4], at[1], k) + rows_of(&results[7], at[2], k);
    return {with_part(plain.value, at[0], results[0]), with_part(plain.f, at[0], rows), plain.q};
  }
  if (inputs.model == nullptr) return plain;
  const TracedModel moved = run_model(*inputs.model, point, gap, inputs.parameters, first_axes(k));
  return {moved.value, moved.jacobian, plain.q};
}

void predict(const Item& x) {
  const Gaussian given = x.gaussian("mean", "cov", true);
  const Matrix time = x.input("time");
  const double seconds = static_cast<double>(x.input("at")(0, 0) - time(0, 0));
  const Matrix densities = x.input("process_noise");
  if (!given.cov.allFinite()) throw Fault{Status::dimension_mismatch};
  if (seconds < 0 || seconds > x.job.motion.max_age) throw Fault{Status::expired};
  if (densities.minCoeff() < 0) throw Fault{Status::negative_variance};

  Recording recording;
  const TracedGaussian state{recording.add(given.mean), recording.add(given.cov)};
  const Traced gap = recording.add(number(seconds));
  const MotionInputs inputs{x.job.motion, x.job.models.motion, x.job.frame, recording.add(densities),
                            recording.add(x.input("motion_params"))};
  const auto [mean, f, q] = movement_at(inputs, state.mean, gap);
  const Matrix bound = times(f.value().cwiseAbs(), given.cov.diagonal().cwiseSqrt());
  x.set_output("new_mean", wrap_angles(mean.value(), x.job.screen));
  x.set_output("new_cov", clamped(sandwich(f.value(), given.cov), bound.cwiseAbs2()) + q.value());
  if (!x.job.pulls_back) return;

  (sandwich(f, state.cov) + q).gradient() += x.gradient_at("new_cov");
  mean.gradient() += x.gradient_at("new_mean");
  recording.pull_back();
  x.set_gradient("mean", state.mean.gradient());
  x.set_gradient("cov", state.cov.gradient());
  x.set_gradient("at", gap.gradient());
  x.set_gradient("time", -gap.gradient());
  x.set_gradient("process_noise", inputs.densities.gradient());
  x.set_gradient("motion_params", inputs.parameters.gradient());
}

}  // namespace fusegrad::engine::reference
