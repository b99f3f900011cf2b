/// The fields of fusegrad/fields.hpp as lists, in their order there, each with its port's name.
#pragma once

#include <array>
#include <string_view>
#include <variant>

#include "fusegrad/fields.hpp"

// clang-format off
#define FUSEGRAD_INPUTS(X) \
  X(mean) X(cov) X(group) X(sender) X(time) X(scene) X(member_weight) X(target_mean) X(target_cov) \
  X(target_index) X(target_scene) X(process_noise) X(motion_params) X(at) X(prior_mean) X(prior_cov) \
  X(prior_time) X(frame) X(arm) X(measured_mean) X(measured_cov) X(transition) X(matrix) X(offset) \
  X(noise) X(bias) X(scale) X(delay) X(mount) X(lever) X(drift) X(drift_time) X(drift_group) \
  X(correct_params) X(pose) X(pose_cov) X(sighting_error) X(grad_cost) X(grad_fused_mean) \
  X(grad_fused_cov) X(grad_new_mean) X(grad_new_cov) X(grad_new_time) X(grad_new_frame) X(grad_new_arm) \
  X(grad_log_det)

#define FUSEGRAD_ON_REQUEST(X) \
  X(grad_mean) X(grad_cov) X(grad_time) X(grad_member_weight) X(grad_target_mean) X(grad_target_cov) \
  X(grad_params) X(grad_process_noise) X(grad_motion_params) X(grad_at) X(grad_prior_mean) \
  X(grad_prior_cov) X(grad_prior_time) X(grad_frame) X(grad_arm) X(grad_measured_mean) \
  X(grad_measured_cov) X(grad_transition) X(grad_matrix) X(grad_offset) X(grad_noise) X(grad_bias) \
  X(grad_scale) X(grad_delay) X(grad_mount) X(grad_lever) X(grad_drift) X(grad_drift_time) \
  X(grad_correct_params) X(grad_pose) X(grad_pose_cov) X(agreement) X(freedom) X(weight) X(member_nis) \
  X(member_freedom) X(fused_time) X(innovation) X(doubt) X(log_det) X(new_frame) X(new_arm) \
  X(common_mean) X(common_cov) X(common_grad_mean) X(common_grad_cov)

#define FUSEGRAD_OUTPUTS(X) \
  X(cost) X(status) X(new_mean) X(new_cov) X(new_time) X(segment) X(fused_mean) X(fused_cov) X(count) \
  X(fused_status) X(member_status) X(group) X(time)
// clang-format on

namespace fusegrad::engine {

#define FUSEGRAD_NAME(field) std::string_view(#field),
inline constexpr std::array kInputNames{FUSEGRAD_INPUTS(FUSEGRAD_NAME)};
/// The names of all results. The results that are given only on request come first.
inline constexpr std::array kResultNames{FUSEGRAD_ON_REQUEST(FUSEGRAD_NAME) FUSEGRAD_OUTPUTS(FUSEGRAD_NAME)};

static_assert(sizeof(Inputs<>) == kInputNames.size() * sizeof(ViewLayout), "a field is not listed");
static_assert(sizeof(Outputs<>) == kResultNames.size() * sizeof(Values<double>) + sizeof(double),
              "a field is not listed");

using InputList = std::array<const ViewLayout*, kInputNames.size()>;
using AnyValues = std::variant<Values<double>*, Values<float>*, Values<Index>*, Values<Status>*>;
using ResultList = std::array<AnyValues, kResultNames.size()>;

#define FUSEGRAD_ADDRESS(field) &fields.field,

template <class Real>
InputList fields_of(const Inputs<Real>& fields) {
  return {FUSEGRAD_INPUTS(FUSEGRAD_ADDRESS)};
}

template <class Real>
ResultList fields_of(Outputs<Real>& fields) {
  return {FUSEGRAD_ON_REQUEST(FUSEGRAD_ADDRESS) FUSEGRAD_OUTPUTS(FUSEGRAD_ADDRESS)};
}

inline auto fields_of(const fusegrad::Wanted& fields) {
  return std::array{FUSEGRAD_ON_REQUEST(FUSEGRAD_ADDRESS)};
}

#define FUSEGRAD_COUNT(field) count += static_cast<int>(fields.field.is_given);

template <class Real>
int count_given(const Inputs<Real>& fields) {
  int count = 0;
  FUSEGRAD_INPUTS(FUSEGRAD_COUNT)
  return count;
}

template <class T>
constexpr VarType type_in(const View<T>& /*view*/) {
  return kVarType<T>;
}

#define FUSEGRAD_TYPE(field) type_in(Inputs<Real>().field),
template <class Real>
inline constexpr std::array kInputTypes{FUSEGRAD_INPUTS(FUSEGRAD_TYPE)};

}  // namespace fusegrad::engine
