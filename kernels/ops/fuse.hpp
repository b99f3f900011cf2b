#pragma once

#include <array>

#include "kernels/ops/ports.hpp"

namespace fusegrad::kernels {

/// One estimate for each group. Its value and its pull-back are those of its rule, in rules/.
struct Fuse {
  static constexpr OperationInfo kInfo{.name = "fuse", .pattern = Pattern::fold, .takes_sensors = true};
  static constexpr std::array kPorts{takes("mean", Form::mean, kD).per(Per::member),
                                     takes("cov", Form::symmetric, kD).per(Per::member),
                                     takes("group", Form::index).per(Per::member),
                                     kSenderPort,
                                     kWeightPort,
                                     kTimeOfMembersPort,
                                     kDriftPort,
                                     kDriftTimePort,
                                     kDriftGroupPort,
                                     gives("fused_mean", Form::mean, kD).per(Per::group),
                                     gives("fused_cov", Form::symmetric, kD).per(Per::group),
                                     gives("count", Form::index).per(Per::group),
                                     gives("fused_status", Form::status).per(Per::group),
                                     gives("member_status", Form::status).per(Per::member),
                                     offers("agreement", Form::float64).per(Per::group),
                                     offers("freedom", Form::index).per(Per::group),
                                     offers("weight", Form::float64).per(Per::member),
                                     offers("member_nis", Form::number).per(Per::member),
                                     offers("member_freedom", Form::index).per(Per::member)};
};

}  // namespace fusegrad::kernels
