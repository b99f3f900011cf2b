/// The inputs and results of every operation, as fields. Each has the name of its port, and
/// docs/library.md says which ports an operation has.
#pragma once

#include <cstddef>
#include <vector>

#include "fusegrad/operation.hpp"
#include "fusegrad/view.hpp"

namespace fusegrad {

/// Set those that the operation takes. C++ wants designated fields in this order. An empty array counts as
/// left out. `Real`, the type of the covariances, is the precision.
template <class Real = double>
struct Inputs {
  // The estimates, and who sent them about what and when
  View<double> mean{};  ///< The means have a row for each item, even if there is only one.
  View<Real> cov{};
  View<Index> group{};
  View<Index> sender{};
  View<double> time{};
  View<Index> scene{};  ///< For `associate` and `match`
  View<double> member_weight{};

  // What a cost compares them with
  View<double> target_mean{};
  View<Real> target_cov{};
  View<Index> target_index{};
  View<Index> target_scene{};  ///< For `match`

  // Motion
  View<double> process_noise{};
  View<double> motion_params{};
  View<double> at{};
  View<double> prior_mean{};
  View<Real> prior_cov{};
  View<double> prior_time{};
  View<double> frame{};
  View<double> arm{};

  // Linear models
  View<double> measured_mean{};
  View<Real> measured_cov{};
  View<Real> transition{};
  View<Real> matrix{};
  View<double> offset{};
  View<Real> noise{};

  // The senders' calibration and poses
  View<double> bias{};
  View<double> scale{};
  View<double> delay{};
  View<double> mount{};
  View<double> lever{};
  View<double> drift{};
  View<double> drift_time{};
  View<Index> drift_group{};
  View<double> correct_params{};
  View<double> pose{};
  View<Real> pose_cov{};
  View<double> sighting_error{};

  // A loss of your own, by its gradients at the outputs. With none, the loss is `total_cost`.
  View<Real> grad_cost{};
  View<Real> grad_fused_mean{};
  View<Real> grad_fused_cov{};
  View<Real> grad_new_mean{};
  View<Real> grad_new_cov{};
  View<Real> grad_new_time{};
  View<Real> grad_new_frame{};
  View<Real> grad_new_arm{};
  View<Real> grad_log_det{};
};

/// The results that are computed only on request. A field is a flag in `Wanted`, and an array in `Outputs`.
template <class Reals, class Doubles, class Indices>
struct OnRequest {
  // The loss's gradients at the inputs
  Reals grad_mean{};
  Reals grad_cov{};
  Reals grad_time{};
  Reals grad_member_weight{};
  Reals grad_target_mean{};
  Reals grad_target_cov{};
  Reals grad_params{};  ///< At the cost's parameters, in alphabetical order
  Reals grad_process_noise{};
  Reals grad_motion_params{};
  Reals grad_at{};
  Reals grad_prior_mean{};
  Reals grad_prior_cov{};
  Reals grad_prior_time{};
  Reals grad_frame{};
  Reals grad_arm{};
  Reals grad_measured_mean{};
  Reals grad_measured_cov{};
  Reals grad_transition{};
  Reals grad_matrix{};
  Reals grad_offset{};
  Reals grad_noise{};
  Reals grad_bias{};
  Reals grad_scale{};
  Reals grad_delay{};
  Reals grad_mount{};
  Reals grad_lever{};
  Reals grad_drift{};
  Reals grad_drift_time{};
  Reals grad_correct_params{};
  Reals grad_pose{};
  Reals grad_pose_cov{};

  // From `fuse`
  Doubles agreement{};
  Indices freedom{};
  Doubles weight{};
  Reals member_nis{};
  Indices member_freedom{};
  Doubles fused_time{};

  // From `track`
  Reals innovation{};
  Reals doubt{};

  // From `to_common`, or from that step before another operation
  Reals log_det{};
  Doubles new_frame{};
  Doubles new_arm{};
  Doubles common_mean{};
  Reals common_cov{};
  Reals common_grad_mean{};
  Reals common_grad_cov{};
};

/// As in `{.grad_mean = true, .grad_process_noise = true}`.
using Wanted = OnRequest<bool, bool, bool>;

/// The fields that an operation does not give are empty. The numbers of an item that was set aside are NaN.
template <class Real = double>
struct Outputs : OnRequest<Values<Real>, Values<double>, Values<Index>> {
  /// The sum of `cost` over the items that were used, and so never NaN for a bad one. Through a fusion, each
  /// group counts once. The gradients are those of this sum, unless the inputs have a loss of your own.
  double total_cost = 0;
  Values<Real> cost{};
  Values<Status> status{};

  Values<double> new_mean{};
  Values<Real> new_cov{};
  Values<double> new_time{};
  Values<Index> segment{};

  // From `fuse`
  Values<double> fused_mean{};
  Values<Real> fused_cov{};
  Values<Index> count{};
  Values<Status> fused_status{};
  Values<Status> member_status{};

  // From `resample`
  Values<Index> group{};
  Values<double> time{};
};

/// Typed inputs as arrays by name, for the calls that take those. It copies any that are not packed.
class NamedInputs {
 public:
  /// The inputs must outlive it.
  template <class Real>
  explicit NamedInputs(const Inputs<Real>& inputs);
  NamedInputs(const NamedInputs&) = delete;
  NamedInputs& operator=(const NamedInputs&) = delete;
  ~NamedInputs() = default;

  [[nodiscard]] const ArrayViews& arrays() const { return arrays_; }

 private:
  std::vector<std::vector<std::byte>> copies_;
  ArrayViews arrays_;
};

}  // namespace fusegrad
