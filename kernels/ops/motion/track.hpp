#pragma once

#include <array>

#include "kernels/ops/ports.hpp"

namespace fusegrad::kernels {

/// A Kalman filter, or a smoother, over each group's messages. Its value and its pull-back are those of a
/// model in this folder, which patterns/scan/ takes from one message to the next.
struct Track {
  static constexpr OperationInfo kInfo{
      .name = "track", .pattern = Pattern::scan, .takes_sensors = true, .takes_motion = true};
  static constexpr std::array kPorts{
      takes("mean", Form::mean, kD).per(Per::member),
      takes("cov", Form::symmetric, kD).per(Per::member),
      takes("group", Form::index).per(Per::member),
      takes("time", Form::float64).per(Per::member).or_else(Absent::zero),
      kProcessNoisePort.per(Per::group).or_else(Absent::nothing),
      takes("prior_mean", Form::mean, kK).per(Per::group).or_else(Absent::zero),
      takes("prior_cov", Form::symmetric, kK).per(Per::group).or_else(Absent::nothing),
      takes("prior_time", Form::float64).per(Per::group).or_else(Absent::nothing),
      takes("transition", Form::matrix, kK, kK).or_else(Absent::nothing),
      takes("noise", Form::symmetric, kK).or_else(Absent::zero),
      takes("matrix", Form::matrix, kD, kK).or_else(Absent::nothing),
      kMotionParamsPort.per(Per::group),
      takes("frame", Form::mean, Extent::frame).or_else(Absent::nothing),
      takes("arm", Form::mean, Extent::arm).or_else(Absent::nothing),
      kSenderPort,
      kDriftPort,
      kDriftTimePort,
      kDriftGroupPort,
      gives("new_mean", Form::mean, kK).per(Per::member),
      gives("new_cov", Form::symmetric, kK).per(Per::member),
      gives("cost", Form::number).per(Per::member),
      gives("segment", Form::index).per(Per::member),
      offers("innovation", Form::matrix, kD).per(Per::member),
      offers("doubt", Form::number).per(Per::member),
      gives("status", Form::status).per(Per::member)};
};

}  // namespace fusegrad::kernels
