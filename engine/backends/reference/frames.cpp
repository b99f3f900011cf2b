/// `to_common` as one function of a mean, a mount and a pose. Dual numbers give its Jacobians, and duals of
/// those the Jacobians' own derivatives.
#include <algorithm>
#include <array>
#include <cmath>
#include <vector>

#include "engine/backends/reference/item.hpp"
#include "engine/backends/reference/model.hpp"
#include "engine/backends/reference/space.hpp"
#include "kernels/ops/frames/to_common.hpp"

namespace fusegrad::engine::reference {
namespace {

using kernels::Chart;
using kernels::Dual;
using kernels::FrameAxes;
using kernels::Triple;

using Once = Dual<Number>;
using Twice = Dual<Once>;
using Three = kernels::Vector3<Twice>;
using Numbers = std::vector<Twice>;

Three three_of(const Numbers& all, const Triple& at) {
  Three result{};
  for (int i = 0; i < 3; ++i) result[i] = at.axis[i] >= 0 ? all[at.axis[i]] : Twice();
  return result;
}

void set_three(Numbers& all, const Triple& at, const Three& value) {
  for (int i = 0; i < 3; ++i) {
    if (at.axis[i] >= 0) all[at.axis[i]] = value[i];
  }
}

/// By roll about x, then pitch about y, then yaw about z.
Three rotate(const Three& angles, Three v) {
  for (int axis = 0; axis < 3; ++axis) {
    Twice& first = v[(axis + 1) % 3];
    Twice& second = v[(axis + 2) % 3];
    const auto [c, s] = direction_of(angles[axis]);
    std::tie(first, second) = std::pair(c * first - s * second, s * first + c * second);
  }
  return v;
}

/// A pose's position and its angles.
std::pair<Three, Three> parts_of(std::span<const Twice> pose) {
  const kernels::PoseParts at(static_cast<int>(pose.size()));
  const Numbers all(pose.begin(), pose.end());
  return {three_of(all, at.shift), three_of(all, at.turn)};
}

void undo_lever(const FrameAxes& axes, std::span<const Twice> lever, Numbers& state) {
  const auto [position, angles] = parts_of(lever);
  const auto turn =
      rotation_at(axes.chart, three_of(state, axes.angles)) * rotation_at(Chart::angles, angles).inverse();
  const Three shift = turn.turn(position);
  set_three(state, axes.angles, numbers_of(axes.chart, turn));
  set_three(state, axes.vectors[0], three_of(state, axes.vectors[0]) - shift);
  set_three(state, axes.vectors[1],
            three_of(state, axes.vectors[1]) - cross(three_of(state, axes.spin), shift));
}

void apply_pose(const FrameAxes& axes, std::span<const Twice> pose, Numbers& state) {
  if (pose.empty()) return;
  const bool planar = pose.size() == 3;
  const auto [shift, turn] = parts_of(pose);
  for (const Triple& at : axes.vectors) {
    if (!at.exists()) continue;
    Three v = rotate(turn, three_of(state, at));
    for (int i = 0; i < 3 && &at == axes.vectors; ++i) v[i] = v[i] + shift[i];
    set_three(state, at, v);
  }
  if (!axes.angles.exists()) return;
  const Three own = three_of(state, axes.angles);
  if (axes.chart == Chart::vector)
    return set_three(state, axes.angles, log_of(rotation_at(Chart::angles, turn) * exp_of(own)));
  if (planar) return set_three(state, axes.angles, {own[0], own[1], own[2] + turn[2]});
  const auto column = [&, &outer = turn](int j) {
    Three unit{};
    unit[j].value.value = 1;
    return rotate(outer, rotate(own, unit));
  };
  const Three first = column(0);
  const Twice level = sqrt(first[0] * first[0] + first[1] * first[1]);
  const Twice pitch = atan2(Twice() - first[2], level);
  if (level.value.value > kernels::kVertical) {
    set_three(state, axes.angles, {atan2(column(1)[2], column(2)[2]), pitch, atan2(first[1], first[0])});
  } else {
    set_three(state, axes.angles, {Twice(), pitch, atan2(Twice() - column(1)[0], column(1)[1])});
  }
}

/// The common mean, as a function of the calibrated mean, the pose, the mount and any lever, one after
/// another.
class Conversion {
 public:
  Conversion(const kernels::MapJob& job, Matrix at, Vector measured, Matrix sighting_error)
      : axes_(*job.frame),
        d_(job.sizes.d()),
        k_(job.sizes.k()),
        pose_(job.sizes[kernels::Extent::pose]),
        mount_(job.sizes[kernels::Extent::mount]),
        measured_(std::move(measured)),
        at_(std::move(at)),
        sighting_error_(std::move(sighting_error)) {}

  [[nodiscard]] Matrix value() const {
    return column(-1, -1, false, [](const Twice& x) { return x.value.value; });
  }

  /// By the first `count` inputs. A covariance's has small rotations in the place of a rotation vector.
  [[nodiscard]] Matrix jacobian(Eigen::Index count, bool of_covariance) const {
    Matrix all(k_, count);
    for (int j = 0; j < count; ++j)
      all.col(j) = column(j, -1, of_covariance, [](const Twice& x) { return x.value.derivative; });
    return all;
  }

  /// From a loss's gradient at a Jacobian to that at the inputs.
  [[nodiscard]] Matrix pull_back(const Matrix& grad_jacobian) const {
    Matrix gradient = Matrix::Zero(at_.rows(), 1);
    const bool curves = axes_.sighting.exists() || at_.rows() > d_;
    for (int i = 0; curves && i < at_.rows(); ++i) {
      for (int j = 0; j < grad_jacobian.cols(); ++j)
        gradient(i, 0) += column(j, i, true, [](const Twice& x) {
                            return x.derivative.derivative;
                          }).dot(Vector(grad_jacobian.col(j)));
    }
    return gradient;
  }

 private:
  [[nodiscard]] Vector column(int first, int second, bool of_covariance, Number (*pick)(const Twice&)) const {
    const bool turns = of_covariance && axes_.chart == Chart::vector;
    const auto unmoved = [](Three v) {
      for (Twice& x : v.at) x.value.derivative = x.derivative.derivative = 0;
      return v;
    };
    Numbers inputs(at_.rows());
    for (int i = 0; i < at_.rows(); ++i)
      inputs[i] = {{at_(i, 0), i == first ? 1.0L : 0}, {i == second ? 1.0L : 0, 0}};
    if (const Three own = three_of(inputs, axes_.own_angles); turns)
      set_three(inputs, axes_.own_angles, plus(unmoved(own), own - unmoved(own)));
    const Three error{sighting_error_(0, 0), sighting_error_(1, 0),
                      axes_.sighting.axis[2] >= 0 ? sighting_error_(2, 0) : 0};
    const Three sighting = three_of(inputs, axes_.sighting) - error;
    const auto [range, bearing, elevation] = (of_covariance ? unmoved(sighting) : sighting).at;
    const Three along_tangent =
        rotate({0, 0 - elevation, bearing},
               {error[0], range * direction_of(elevation).cos * error[1], range * error[2]});
    set_three(inputs, axes_.sighting,
              rotate({0, 0 - sighting[2], sighting[1]}, {sighting[0], 0, 0}) + along_tangent);
    Numbers state(k_);
    for (int i = 0; i < d_; ++i) state[axes_.place[i]] = state[axes_.place[i]] + inputs[i];
    if (const auto lever = std::span(inputs).subspan(d_ + pose_ + mount_); !lever.empty())
      undo_lever(axes_, lever, state);
    for (int i = 0; i < k_; ++i) state[i] = measured_[i] * state[i];
    apply_pose(axes_, std::span(inputs).subspan(d_ + pose_, mount_), state);
    apply_pose(axes_, std::span(inputs).subspan(d_, pose_), state);
    if (const Three own = three_of(state, axes_.angles); turns)
      set_three(state, axes_.angles, minus(own, unmoved(own)));
    Vector result(k_);
    std::ranges::transform(state, result.begin(), pick);
    return result;
  }

  const FrameAxes& axes_;
  int d_;
  int k_;
  int pose_;
  int mount_;
  Vector measured_;
  Matrix at_;
  Matrix sighting_error_;
};

/// How many of the `first` axes are measured.
Number count_of(const Vector& measured, const Triple& at, int first = 3) {
  Number count = 0;
  for (const int axis : std::span(at.axis, first)) count += axis >= 0 ? measured[axis] : 0;
  return count;
}

/// Throws unless none of the first `needed` axes is measured, or all.
void check_together(const Vector& measured, const Triple& at, int needed) {
  const Number count = count_of(measured, at, needed);
  if (count != 0 && count != needed) throw Fault{Status::dimension_mismatch};
}

/// 1 for each common axis that is measured, and else 0.
Vector measured_in_common(const kernels::MapJob& job, const Vector& measured) {
  const FrameAxes& axes = *job.frame;
  check_together(measured, axes.sighting, axes.sighting.axis[2] >= 0 ? 3 : 2);
  Vector common = Vector::Zero(job.sizes.k());
  for (int i = 0; i < measured.size(); ++i) common[axes.place[i]] += measured[i];
  if (common.maxCoeff() > 1) throw Fault{Status::dimension_mismatch};
  return common;
}

void check_pose(const FrameAxes& axes, const Vector& measured, const Gaussian& pose) {
  if (pose.mean.isZero(0) && pose.cov.isZero(0)) return;
  for (const Triple& at : axes.vectors) check_together(measured, at, pose.mean.size() == 3 ? 2 : 3);
  if (pose.mean.size() == 6 || axes.chart == Chart::vector) check_together(measured, axes.angles, 3);
}

/// Returns the matrix that takes the lever to the message's arm. It is 0 if the message has an orientation.
Matrix check_lever(const kernels::MapJob& job, const Vector& measured, const Matrix& lever) {
  const FrameAxes& axes = *job.frame;
  const Eigen::Index shifts = lever.size() == 3 ? 2 : lever.size() / 2;
  const Number angles = count_of(measured, axes.angles);
  const bool reaches = !lever.topRows(shifts).isZero(0);
  const bool is_yaw =
      lever.size() == 3 && axes.chart == Chart::angles && count_of(measured, axes.angles, 2) == 0;
  const bool fits = angles == 0 ? job.passes_arms || !reaches : angles == 3 || is_yaw || lever.isZero(0);
  const bool lacks_rates =
      count_of(measured, axes.vectors[1]) > 0 && count_of(measured, axes.spin) < std::max(angles, 1.0L);
  if (!fits || (reaches && (lacks_rates || count_of(measured, axes.vectors[2]) > 0)))
    throw Fault{Status::dimension_mismatch};
  Matrix to_arm = Matrix::Zero(3, lever.size());
  if (angles == 0) to_arm.topLeftCorner(shifts, shifts).setIdentity();
  return to_arm;
}

Gaussian pose_of(const Item& x, const char* name) {
  if (!x.has(name)) return {};
  const Matrix mean = x.input(name);
  return {mean, Matrix::Zero(mean.rows(), mean.rows())};
}

/// The sender's bias and model, on the measured axes of a scaled estimate.
class Corrected {
 public:
  Corrected(const Item& x, const Matrix& mean, const Matrix& cov, const Vector& measured)
      : mean_(recording_.add(mean)),
        bias_(recording_.add(x.input("bias"))),
        cov_(recording_.add(cov)),
        parameters_(recording_.add(x.input("correct_params"))),
        new_mean_(mean_ - bias_),
        new_cov_(cov_),
        log_det_(recording_.add(number(0))) {
    if (const Triple& at = x.job.frame->own_angles; x.job.frame->chart == Chart::vector)
      new_mean_ = with_part(new_mean_, at,
                            traced<2>(kernels::UndoBias{}, {part_of(mean_, at), part_of(bias_, at)})[0]);
    new_mean_ = recording_.add(measured.asDiagonal()) * new_mean_;
    const kernels::Models& models = x.job.models;
    const Index sender = models.correction_of != nullptr ? x.index("sender") : 0;
    int model = 0;
    if (models.correction_of != nullptr) model = sender < models.senders ? models.correction_of[sender] : -1;
    if (models.corrections == nullptr || model < 0 || measured.isZero(0)) return;
    const kernels::ModelTape& tape = models.corrections[model];
    Axes axes;
    for (int i = 0; i < tape.axes; ++i) {
      if (measured[i] > 0) axes.push_back(i);
      for (int j = 0; j < tape.axes; ++j) {
        if (measured[i] > measured[j] && tape.forward.results[(i + 1) * tape.axes + j] >= 0)
          throw Fault{Status::dimension_mismatch};
      }
    }
    const auto [value, jacobian] =
        run_model(tape, new_mean_, recording_.add(Matrix(0, 1)), parameters_, axes);
    const Traced spread =
        recording_.add(Matrix(Matrix::Identity(tape.axes, tape.axes))(Eigen::indexing::all, axes));
    new_mean_ = spread * value;
    new_cov_ = sandwich(spread * jacobian, cov_);
    if (x.has("log_det") || (x.job.pulls_back && !x.gradient_at("log_det").isZero(0)))
      log_det_ = 0.5L * reference::log_det(jacobian * transpose(jacobian), x.limits);
  }

  [[nodiscard]] const Matrix& mean() const { return new_mean_.value(); }
  [[nodiscard]] const Matrix& cov() const { return new_cov_.value(); }
  [[nodiscard]] const Matrix& log_det() const { return log_det_.value(); }

  /// Returns the gradients at the calibrated estimate.
  Gaussian pull_back(const Item& x, const Matrix& grad_mean, const Matrix& grad_cov) {
    new_mean_.gradient() += grad_mean;
    new_cov_.gradient() += grad_cov;
    log_det_.gradient() += x.gradient_at("log_det");
    recording_.pull_back();
    x.set_gradient("bias", bias_.gradient());
    x.set_gradient("correct_params", parameters_.gradient());
    return {mean_.gradient(), symmetric_part(cov_.gradient())};
  }

 private:
  Recording recording_;
  Traced mean_;
  Traced bias_;
  Traced cov_;
  Traced parameters_;
  Traced new_mean_;
  Traced new_cov_;
  Traced log_det_;
};

/// log |det J| of a sighting's conversion, with its derivative by one axis of the mean.
Once log_det_of_sighting(const Triple& at, const Vector& measured, const Matrix& mean, int axis) {
  if (!at.exists() || measured[at.axis[0]] == 0) return {};
  const auto part = [&](int i) { return Once{mean(at.axis[i], 0), at.axis[i] == axis ? 1.0L : 0}; };
  const Once volume = at.axis[2] >= 0 ? part(0) * part(0) * direction_of(part(2)).cos : part(0);
  return {std::log(std::abs(volume.value)), volume.derivative / volume.value};
}

/// The frame is this matrix times the pose and the mount, one after the other.
Matrix frame_from(Eigen::Index pose, Eigen::Index mount) {
  Matrix picks = Matrix::Zero(kernels::kFrameSize, pose + mount);
  for (Eigen::Index i = 0; i < pose; ++i) picks(6 + (i + 1 == pose ? 5 : i), i) = 1;
  for (Eigen::Index i = 0; i < mount; ++i) picks(i + 1 == mount ? 5 : i, pose + i) = 1;
  return picks;
}

}  // namespace

void to_common(const Item& x) {
  Gaussian given = x.gaussian("mean", "cov", true);
  const Matrix scale = x.input("scale");
  const Matrix lever = x.has("lever") ? x.input("lever") : Matrix(0, 1);
  static_cast<void>(x.input("bias"));
  const Matrix time = x.input("time") - x.input("delay");
  const Gaussian mount = pose_of(x, "mount");
  const Gaussian pose = x.has("pose_cov") ? x.gaussian("pose", "pose_cov") : pose_of(x, "pose");
  if (scale.minCoeff() <= 0) throw Fault{Status::negative_variance};
  const Eigen::Index d = scale.rows();
  const Eigen::Index p = pose.mean.size();
  Vector measured = Vector::Zero(d);
  for (const Eigen::Index i : measured_axes(given.cov)) measured[i] = 1;
  for (Eigen::Index i = 0; i < d; ++i) given.cov(i, i) = measured[i] > 0 ? given.cov(i, i) : 0;
  const Vector common = measured_in_common(x.job, measured);
  for (const Gaussian* each : {&mount, &pose}) check_pose(*x.job.frame, common, *each);

  const Matrix own_axes = measured.asDiagonal();
  const Matrix common_axes = common.asDiagonal();
  const Matrix stretch = Vector(scale.cwiseSqrt()).cwiseProduct(measured).asDiagonal();
  const Matrix to_arm = check_lever(x.job, common, lever);
  const bool is_turned = count_of(common, x.job.frame->angles) > 0;
  const Eigen::Index m = mount.mean.size();
  Matrix at(d + p + m + (is_turned ? lever.size() : 0), 1);
  const Matrix scaled_cov = sandwich(stretch, given.cov);
  Corrected corrected(x, times(own_axes, given.mean), scaled_cov, measured);
  at.topRows(d) = corrected.mean();
  at.middleRows(d, p) = pose.mean;
  at.middleRows(d + p, m) = mount.mean;
  if (is_turned) at.bottomRows(lever.size()) = lever;
  Matrix joint = Matrix::Zero(d + p, d + p);
  joint.topLeftCorner(d, d) = corrected.cov();
  joint.bottomRightCorner(p, p) = pose.cov;

  const Matrix sighting_error = x.has("sighting_error") ? x.input("sighting_error") : Matrix::Zero(3, 1);
  const Conversion conversion(x.job, at, common, sighting_error);
  const Matrix jacobian = times(common_axes, conversion.jacobian(d + p, true));
  const Matrix cov = sandwich(jacobian, joint);
  x.set_output("new_mean", wrap_angles(times(common_axes, conversion.value()), x.job.screen));
  x.set_output("new_cov", clamped(cov, Vector::Constant(cov.rows(), cov.trace())));
  x.set_output("new_time", time);
  const Matrix to_frame = frame_from(p, m);
  x.set_output("new_frame", times(to_frame, at.middleRows(d, p + m)));
  x.set_output("new_arm", to_arm * lever);
  const Triple& sighting = x.job.frame->sighting;
  for (int i = 0; i < 3; ++i) {
    if (sighting.axis[i] >= 0) at(sighting.axis[i], 0) -= sighting_error(i, 0);
  }
  x.set_output("log_det",
               corrected.log_det() + number(log_det_of_sighting(sighting, measured, at, -1).value));
  for (Eigen::Index i = 0; i < common.size(); ++i) {
    if (common[i] == 0) x.set_unmeasured("new_cov", i);
  }
  if (!x.job.pulls_back) return;

  const Matrix grad_cov = sandwich(common_axes, x.gradient_at("new_cov"));
  const Matrix whole = times(common_axes, conversion.jacobian(at.rows(), false));
  Matrix grad_at = times(whole.transpose(), x.gradient_at("new_mean")) +
                   conversion.pull_back(2 * times(times(grad_cov, jacobian), joint));
  grad_at.middleRows(d, p + m) += times(to_frame.transpose(), x.gradient_at("new_frame"));
  const Number grad_log_det = x.gradient_at("log_det")(0, 0);
  for (int i = 0; grad_log_det != 0 && i < d; ++i)
    grad_at(i, 0) += grad_log_det * log_det_of_sighting(sighting, measured, at, i).derivative;
  const Matrix grad_joint = sandwich(jacobian.transpose(), grad_cov);
  const Gaussian calibrated = corrected.pull_back(x, grad_at.topRows(d), grad_joint.topLeftCorner(d, d));
  const Matrix grad_mean = times(own_axes, calibrated.mean);
  x.set_gradient("mean", grad_mean);
  x.set_gradient("cov", sandwich(stretch, calibrated.cov));
  x.set_gradient("scale", Matrix(times(calibrated.cov, scaled_cov).diagonal()).cwiseQuotient(scale));
  x.set_gradient("pose", grad_at.middleRows(d, p));
  x.set_gradient("pose_cov", grad_joint.bottomRightCorner(p, p));
  x.set_gradient("mount", grad_at.middleRows(d + p, m));
  x.set_gradient("lever", is_turned ? Matrix(grad_at.bottomRows(lever.size()))
                                    : Matrix(to_arm.transpose() * x.gradient_at("new_arm")));
  x.set_gradient("time", x.gradient_at("new_time"));
  x.set_gradient("delay", -x.gradient_at("new_time"));
}

}  // namespace fusegrad::engine::reference
