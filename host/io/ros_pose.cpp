#include <cmath>

#include <Eigen/Geometry>

#include "fusegrad/rotations.hpp"
#include "host/io/ros_layout.hpp"

namespace fusegrad::host {
namespace {

constexpr int kStateDim = kRosAxes.size();
using StateMatrix = Eigen::Matrix<double, kStateDim, kStateDim, Eigen::RowMajor>;

}  // namespace

void turn_twist_into_rates(Estimate& state, bool keeps_orientation) {
  using Eigen::Matrix3d;
  using Eigen::Vector3d;
  Eigen::Map<Eigen::Vector<double, kStateDim>> mean(state.mean.data());
  Eigen::Map<StateMatrix> cov(state.cov.data());
  const auto is_usable = [&](int axis) {
    return std::isfinite(mean[axis]) && std::isfinite(cov(axis, axis)) && cov(axis, axis) >= 0;
  };
  const Eigen::Vector<double, kStateDim> at = mean.array().isFinite().select(mean, 0);
  const Rotation::Numbers angles{at[3], at[4], at[5]};
  const Matrix3d rotation(Rotation(Rotation::Form::angles, angles).matrix().data());
  const Matrix3d axes(Rotation::steps_at(Rotation::Form::angles, angles).data());
  const Vector3d velocity = rotation * at.segment<3>(6);
  Vector3d rates = rotation * at.tail<3>();

  StateMatrix jacobian = StateMatrix::Identity();
  jacobian.block<3, 3>(6, 6) = jacobian.block<3, 3>(9, 9) = rotation;
  jacobian.block<3, 3>(6, 3) = axes.colwise().cross(velocity);
  jacobian.block<3, 3>(9, 3) = axes.colwise().cross(rates);
  if (!keeps_orientation) {
    rates = axes.inverse() * rates;
    jacobian.block<3, 1>(9, 4) -= axes.col(1).cross(axes.col(0) * rates[0]);
    jacobian.block<3, 1>(9, 5) -= axes.col(2).cross(axes.leftCols<2>() * rates.head<2>());
    jacobian.bottomRows<3>() = (axes.inverse() * jacobian.bottomRows<3>()).eval();
  }
  // Rounding must not make a rate depend on an axis.
  jacobian = (jacobian.array().abs() > 1e-14).select(jacobian, 0);

  // An axis that is unmeasured or faulty stays out of the product, and marks the axes that depend on it.
  StateMatrix usable = cov;
  Eigen::Vector<double, kStateDim> mark = Eigen::Vector<double, kStateDim>::Zero();
  for (int axis = 0; axis < kStateDim; ++axis) {
    if (is_usable(axis)) continue;
    usable.row(axis).setZero();
    usable.col(axis).setZero();
    const double own = std::isfinite(cov(axis, axis)) && cov(axis, axis) >= 0 ? NAN : cov(axis, axis);
    mark += (jacobian.col(axis).array() != 0).select(Eigen::Vector<double, kStateDim>::Constant(own), 0);
  }
  const StateMatrix turned = jacobian * usable * jacobian.transpose();
  mean.tail<6>() << velocity, rates;
  cov.rightCols<6>() = turned.rightCols<6>();
  cov.bottomRows<6>() = turned.bottomRows<6>();
  for (int axis = 6; axis < kStateDim; ++axis) {
    if (mark[axis] == 0) continue;
    cov.row(axis).setZero();
    cov.col(axis).setZero();
    cov(axis, axis) = mark[axis];
  }
}

}  // namespace fusegrad::host
