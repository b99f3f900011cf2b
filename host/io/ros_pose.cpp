#include <cmath>

#include <Eigen/Geometry>

#include "host/io/ros_layout.hpp"

namespace fusegrad::host {
namespace {

constexpr int kStateDim = kRosAxes.size();
using StateMatrix = Eigen::Matrix<double, kStateDim, kStateDim, Eigen::RowMajor>;

}  // namespace

void turn_twist_into_rates(Estimate& state) {
  using Eigen::Vector3d;
  Eigen::Map<Eigen::Vector<double, kStateDim>> mean(state.mean.data());
  Eigen::Map<StateMatrix> cov(state.cov.data());
  const auto is_usable = [&](int axis) {
    return std::isfinite(mean[axis]) && std::isfinite(cov(axis, axis)) && cov(axis, axis) >= 0;
  };
  const Eigen::Vector<double, kStateDim> at = mean.array().isFinite().select(mean, 0);
  const Eigen::AngleAxisd yaw(at[5], Vector3d::UnitZ());
  const Eigen::Matrix3d tilted = yaw.matrix() * Eigen::AngleAxisd(at[4], Vector3d::UnitY()).matrix();
  const Eigen::Matrix3d rotation = tilted * Eigen::AngleAxisd(at[3], Vector3d::UnitX()).matrix();
  const double sin_roll = std::sin(at[3]);
  const double cos_roll = std::cos(at[3]);
  const double tan_pitch = std::tan(at[4]);
  const double sec_pitch = 1 / std::cos(at[4]);
  const Eigen::Matrix3d to_rates{{1, sin_roll * tan_pitch, cos_roll * tan_pitch},
                                 {0, cos_roll, -sin_roll},
                                 {0, sin_roll * sec_pitch, cos_roll * sec_pitch}};
  const Vector3d velocity = rotation * at.segment<3>(6);
  const Vector3d rates = to_rates * at.tail<3>();

  StateMatrix jacobian = StateMatrix::Identity();
  jacobian.block<3, 3>(6, 6) = rotation;
  jacobian.block<3, 1>(6, 3) = rotation * Vector3d::UnitX().cross(at.segment<3>(6));
  jacobian.block<3, 1>(6, 4) =
      tilted * Vector3d::UnitY().cross(Eigen::AngleAxisd(at[3], Vector3d::UnitX()) * at.segment<3>(6));
  jacobian.block<3, 1>(6, 5) = Vector3d::UnitZ().cross(velocity);
  jacobian.block<3, 3>(9, 9) = to_rates;
  jacobian.block<3, 1>(9, 3) << tan_pitch * rates[1], -rates[2] / sec_pitch, sec_pitch * rates[1];
  jacobian.block<3, 1>(9, 4) << sec_pitch * rates[2], 0, tan_pitch * rates[2];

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
