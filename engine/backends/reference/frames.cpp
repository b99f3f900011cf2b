/// `to_common` as one function of a mean, a mount and a pose. Dual numbers give its Jacobians, and duals of
/// those the Jacobians' own derivatives.
#include <algorithm>
#include <array>
#include <cmath>
#include <vector>

#include "engine/backends/reference/item.hpp"
#include "engine/backends/reference/model.hpp"

namespace fusegrad::engine::reference {
namespace {

using kernels::FrameAxes;
using kernels::Triple;
using std::atan2;
using std::cos;
using std::sin;
using std::sqrt;

template <class T>
struct Dual {
  T value{};
  T slope{};

  friend Dual operator+(const Dual& a, const Dual& b) { return {a.value + b.value, a.slope + b.slope}; }
  friend Dual operator-(const Dual& a, const Dual& b) { return {a.value - b.value, a.slope - b.slope}; }
  friend Dual operator*(const Dual& a, const Dual& b) {
    return {a.value * b.value, a.slope * b.value + a.value * b.slope};
  }
  friend Dual operator/(const Dual& a, const Dual& b) {
    return {a.value / b.value, (a.slope - a.value / b.value * b.slope) / b.value};
  }
  friend Dual sin(const Dual& a) { return {sin(a.value), cos(a.value) * a.slope}; }
  friend Dual cos(const Dual& a) { return {cos(a.value), T{} - sin(a.value) * a.slope}; }
  friend Dual sqrt(const Dual& a) { return {sqrt(a.value), a.slope / (sqrt(a.value) + sqrt(a.value))}; }
  friend Dual atan2(const Dual& y, const Dual& x) {
    return {atan2(y.value, x.value),
            (x.value * y.slope - y.value * x.slope) / (x.value * x.value + y.value * y.value)};
  }
};

using Once = Dual<Number>;
using Twice = Dual<Once>;
using Three = std::array<Twice, 3>;
using Numbers = std::vector<Twice>;

Three part_of(const Numbers& all, const Triple& at) {
  Three result{};
  for (int i = 0; i < 3; ++i) result[i] = at.axis[i] >= 0 ? all[at.axis[i]] : Twice();
  return result;
}

void set_part_of(Numbers& all, const Triple& at, const Three& value) {
  for (int i = 0; i < 3; ++i) {
    if (at.axis[i] >= 0) all[at.axis[i]] = value[i];
  }
}

/// By roll about x, then pitch about y, then yaw about z.
Three rotate(const Three& angles, Three v) {
  for (int axis = 0; axis < 3; ++axis) {
    Twice& first = v[(axis + 1) % 3];
    Twice& second = v[(axis + 2) % 3];
    const Twice c = cos(angles[axis]);
    const Twice s = sin(angles[axis]);
    std::tie(first, second) = std::pair(c * first - s * second, s * first + c * second);
  }
  return v;
}

void apply_pose(const FrameAxes& axes, std::span<const Twice> pose, Numbers& state) {
  if (pose.empty()) return;
  const bool planar = pose.size() == 3;
  const Three shift{pose[0], pose[1], planar ? Twice() : pose[2]};
  const Three turn = planar ? Three{Twice(), Twice(), pose[2]} : Three{pose[3], pose[4], pose[5]};
  for (const Triple& at : axes.vectors) {
    if (!at.exists()) continue;
    Three v = rotate(turn, part_of(state, at));
    for (int i = 0; i < 3 && &at == axes.vectors; ++i) v[i] = v[i] + shift[i];
    set_part_of(state, at, v);
  }
  if (!axes.angles.exists()) return;
  const Three own = part_of(state, axes.angles);
  if (planar) return set_part_of(state, axes.angles, {own[0], own[1], own[2] + turn[2]});
  const auto column = [&](int j) {
    Three unit{};
    unit[j].value.value = 1;
    return rotate(turn, rotate(own, unit));
  };
  const Three first = column(0);
  const Twice level = sqrt(first[0] * first[0] + first[1] * first[1]);
  const Twice pitch = atan2(Twice() - first[2], level);
  if (level.value.value > kernels::kVertical) {
    set_part_of(state, axes.angles, {atan2(column(1)[2], column(2)[2]), pitch, atan2(first[1], first[0])});
  } else {
    set_part_of(state, axes.angles, {Twice(), pitch, atan2(Twice() - column(1)[0], column(1)[1])});
  }
}

/// The common mean, as a function of the calibrated mean, the pose and the mount, one after another.
class Conversion {
 public:
  Conversion(const kernels::MapJob& job, Matrix at)
      : axes_(*job.frame),
        d_(job.sizes.d()),
        k_(job.sizes.k()),
        pose_(job.sizes[kernels::Extent::pose]),
        at_(std::move(at)) {}

  [[nodiscard]] Matrix value() const {
    return column(-1, -1, [](const Twice& x) { return x.value.value; });
  }

  /// By the first `count` inputs.
  [[nodiscard]] Matrix jacobian(Eigen::Index count) const {
    Matrix all(k_, count);
    for (int j = 0; j < count; ++j) all.col(j) = column(j, -1, [](const Twice& x) { return x.value.slope; });
    return all;
  }

  /// From a loss's gradient at a Jacobian to that at the inputs.
  [[nodiscard]] Matrix pull_back(const Matrix& grad_jacobian) const {
    Matrix gradient = Matrix::Zero(at_.rows(), 1);
    const bool curves = axes_.sighting.exists() || at_.rows() > d_;
    for (int i = 0; curves && i < at_.rows(); ++i) {
      for (int j = 0; j < grad_jacobian.cols(); ++j)
        gradient(i, 0) +=
            column(j, i, [](const Twice& x) { return x.slope.slope; }).dot(Vector(grad_jacobian.col(j)));
    }
    return gradient;
  }

 private:
  [[nodiscard]] Vector column(int first, int second, Number (*pick)(const Twice&)) const {
    Numbers inputs(at_.rows());
    for (int i = 0; i < at_.rows(); ++i)
      inputs[i] = {{at_(i, 0), i == first ? 1.0L : 0}, {i == second ? 1.0L : 0, 0}};
    const auto [range, bearing, elevation] = part_of(inputs, axes_.sighting);
    if (axes_.sighting.exists()) {
      set_part_of(inputs, axes_.sighting,
                  {range * cos(elevation) * cos(bearing), range * cos(elevation) * sin(bearing),
                   range * sin(elevation)});
    }
    Numbers state(k_);
    for (int i = 0; i < d_; ++i) state[axes_.place[i]] = state[axes_.place[i]] + inputs[i];
    apply_pose(axes_, std::span(inputs).subspan(d_ + pose_), state);
    apply_pose(axes_, std::span(inputs).subspan(d_, pose_), state);
    Vector result(k_);
    std::ranges::transform(state, result.begin(), pick);
    return result;
  }

  const FrameAxes& axes_;
  int d_;
  int k_;
  int pose_;
  Matrix at_;
};

/// Throws unless none of the first `needed` axes is measured, or all.
void check_together(const Vector& measured, const Triple& at, int needed) {
  Number count = 0;
  for (const int axis : std::span(at.axis, needed)) count += axis >= 0 ? measured[axis] : 0;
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
  if (pose.mean.size() == 6) check_together(measured, axes.angles, 3);
}

Gaussian pose_of(const Item& x, const char* name) {
  if (!x.has(name)) return {};
  const Matrix mean = x.input(name);
  return {mean, Matrix::Zero(mean.rows(), mean.rows())};
}

/// The sender's model, on the measured axes of a calibrated estimate.
class Corrected {
 public:
  Corrected(const Item& x, const Matrix& mean, const Matrix& cov, const Vector& measured)
      : mean_(recording_.add(mean)),
        cov_(recording_.add(cov)),
        parameters_(recording_.add(x.input("correct_params"))),
        new_mean_(mean_),
        new_cov_(cov_),
        log_det_(recording_.add(number(0))) {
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
    const auto [value, jacobian] = run_model(tape, mean_, recording_.add(Matrix(0, 1)), parameters_, axes);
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
    x.set_gradient("correct_params", parameters_.gradient());
    return {mean_.gradient(), symmetric_part(cov_.gradient())};
  }

 private:
  Recording recording_;
  Traced mean_;
  Traced cov_;
  Traced parameters_;
  Traced new_mean_;
  Traced new_cov_;
  Traced log_det_;
};

/// log |det J| of a sighting's conversion, with its slope by one axis of the mean.
Once log_det_of_sighting(const Triple& at, const Vector& measured, const Matrix& mean, int axis) {
  if (!at.exists() || measured[at.axis[0]] == 0) return {};
  const auto part = [&](int i) { return Once{mean(at.axis[i], 0), at.axis[i] == axis ? 1.0L : 0}; };
  const Once volume = at.axis[2] >= 0 ? part(0) * part(0) * cos(part(2)) : part(0);
  return {std::log(std::abs(volume.value)), volume.slope / volume.value};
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
  const Matrix bias = x.input("bias");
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
  Matrix at(d + p + mount.mean.size(), 1);
  const Matrix scaled_cov = sandwich(stretch, given.cov);
  Corrected corrected(x, times(own_axes, given.mean - bias), scaled_cov, measured);
  at.topRows(d) = corrected.mean();
  at.middleRows(d, p) = pose.mean;
  at.bottomRows(mount.mean.size()) = mount.mean;
  Matrix joint = Matrix::Zero(d + p, d + p);
  joint.topLeftCorner(d, d) = corrected.cov();
  joint.bottomRightCorner(p, p) = pose.cov;

  const Conversion conversion(x.job, at);
  const Matrix whole = times(common_axes, conversion.jacobian(at.rows()));
  const Matrix jacobian = whole.leftCols(d + p);
  const Matrix cov = sandwich(jacobian, joint);
  x.set_output("new_mean", wrap_angles(times(common_axes, conversion.value()), x.job.screen));
  x.set_output("new_cov", clamped(cov, Vector::Constant(cov.rows(), cov.trace())));
  x.set_output("new_time", time);
  const Matrix to_frame = frame_from(p, mount.mean.size());
  x.set_output("new_frame", times(to_frame, at.bottomRows(to_frame.cols())));
  const Triple& sighting = x.job.frame->sighting;
  x.set_output("log_det",
               corrected.log_det() + number(log_det_of_sighting(sighting, measured, at, -1).value));
  for (Eigen::Index i = 0; i < common.size(); ++i) {
    if (common[i] == 0) x.set_unmeasured("new_cov", i);
  }
  if (!x.job.pulls_back) return;

  const Matrix grad_cov = sandwich(common_axes, x.gradient_at("new_cov"));
  Matrix grad_at = times(whole.transpose(), x.gradient_at("new_mean")) +
                   conversion.pull_back(2 * times(times(grad_cov, jacobian), joint));
  grad_at.bottomRows(to_frame.cols()) += times(to_frame.transpose(), x.gradient_at("new_frame"));
  const Number grad_log_det = x.gradient_at("log_det")(0, 0);
  for (int i = 0; grad_log_det != 0 && i < d; ++i)
    grad_at(i, 0) += grad_log_det * log_det_of_sighting(sighting, measured, at, i).slope;
  const Matrix grad_joint = sandwich(jacobian.transpose(), grad_cov);
  const Gaussian calibrated = corrected.pull_back(x, grad_at.topRows(d), grad_joint.topLeftCorner(d, d));
  const Matrix grad_mean = times(own_axes, calibrated.mean);
  x.set_gradient("mean", grad_mean);
  x.set_gradient("bias", -grad_mean);
  x.set_gradient("cov", sandwich(stretch, calibrated.cov));
  x.set_gradient("scale", Matrix(times(calibrated.cov, scaled_cov).diagonal()).cwiseQuotient(scale));
  x.set_gradient("pose", grad_at.middleRows(d, p));
  x.set_gradient("pose_cov", grad_joint.bottomRightCorner(p, p));
  x.set_gradient("mount", grad_at.bottomRows(mount.mean.size()));
  x.set_gradient("time", x.gradient_at("new_time"));
  x.set_gradient("delay", -x.gradient_at("new_time"));
}

}  // namespace fusegrad::engine::reference
