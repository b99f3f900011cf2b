/// The work that a back end is handed: plain pointers into its own memory, already checked.
#pragma once

#include <cstddef>
#include <cstdint>

#include "fusegrad/rule.hpp"
#include "kernels/linalg/kinematics.hpp"
#include "kernels/linalg/lie.hpp"
#include "kernels/linalg/screen.hpp"
#include "kernels/ops/ports.hpp"
#include "kernels/tape/tape.hpp"

namespace fusegrad::kernels {

/// One array of a job.
struct Operand {
  void* data = nullptr;          ///< Null if nobody wants it
  std::size_t stride = 0;        ///< From one row to the next, in numbers. With 0, all items share one row.
  const Index* index = nullptr;  ///< Each item's row; null if that is the item's own number

  template <class T>
  [[nodiscard]] constexpr T* as() const {
    return static_cast<T*>(data);
  }
};

template <class Real>
constexpr EstimateRows<Real> estimate_rows(const Operand& mean, const Operand& cov) {
  return {mean.as<double>(), cov.as<Real>(), mean.stride, cov.stride};
}

/// What is left of `Sensors` once the axes are chosen and the variances raised.
struct Screen {
  const std::uint8_t* is_angle = nullptr;  ///< [d], or null if no axis is one
  double gate = 0;                         ///< The largest q that passes, or 0 for no gate
};

/// A cost, as the kernels take it.
struct Formula {
  bool is_expression = false;
  BuiltIn built_in{};
  Tape tape{};
  const char* tape_type =
      nullptr;  ///< For a GPU, in the host's memory: the tape as a type of cuda/compiled.cuh
  bool target_cov_given = false;  ///< If false, each built-in cost has its own T, and the gate has none.
  double scale = 1;               ///< Multiplies the gradients at the target and the parameters
};

/// What the names of the axes say about their frame.
struct FrameAxes {
  static constexpr int kSpin = 3;

  const int* place;   ///< [d]: which of the k common axes each of the sender's becomes
  Triple sighting;    ///< Range, bearing and elevation, among the sender's axes
  Triple own_angles;  ///< The orientation, among those too
  /// Among the common axes: the position, its rate and its acceleration. From `kSpin` on, the rate and the
  /// acceleration of an orientation that has all three axes.
  Triple vectors[5];
  Triple angles;  ///< The orientation
  Triple spin;    ///< The orientation's rates, however many axes it has
  Chart chart;
};

/// The models of a job.
struct Models {
  const ModelTape* motion = nullptr;  ///< Null for a motion that `Kinematics` has
  const ModelTape* measure = nullptr;
  const ModelTape* corrections = nullptr;
  const int* correction_of = nullptr;  ///< Each sender's, or −1. Null if the first is for all.
  int senders = 0;                     ///< A sender beyond this count has no correction.
  int slots = 0;                       ///< The most that one needs
};

/// An operation on each item by itself. The arrays are in the order of its ports.
struct MapJob {
  Sizes sizes;
  Operand values[kMostPorts];
  Operand gradients[kMostPorts];
  bool pulls_back = false;  ///< Whether any input's gradient is wanted
  Screen screen;
  Formula formula;
  const double* remainder = nullptr;  ///< [count, d], if the means are those of `FusedEstimate`s
  const FrameAxes* frame = nullptr;   ///< A prediction has them only if it turns an orientation.
  // As `frame` says, but where the host can read it
  bool has_sightings = false;
  bool has_turns = false;    ///< A rotation vector, or the rates of a whole orientation
  bool passes_arms = false;  ///< Whether the caller has a use for a conversion's arms
  Motion motion;
  Models models;
};

/// Numbers that the host will read next, one for each member. A CPU's kernels prefetch them on the way.
struct Upcoming {
  const Index* first = nullptr;  ///< Null if there are none
  std::size_t stride = 0;
};

/// Members sorted by group, and within a group in input order.
struct Groups {
  Index count;
  Index member_count;
  const Index* group_of;  ///< [member_count], in input order
  const Index* order;     ///< [member_count], or null if they are sorted as they are
  const Index* offsets;   ///< [count + 1]: group g has the positions from `offsets[g]` to `offsets[g + 1]`
  Index largest = 0;      ///< No group has more members. It is 0 if that is not known.
  Upcoming upcoming{};

  [[nodiscard]] constexpr Index most_members() const {
    return largest > 0 && largest < member_count ? largest : member_count;
  }

  [[nodiscard]] constexpr Index member_at(Index position) const {
    return order != nullptr ? order[position] : position;
  }
};

/// The arrays of `FusedEstimate`s.
template <class Real>
struct FusedRows {
  double* mean;
  Real* cov;
  Index* count;
  Status* status;
  double* remainder;            ///< May be null.
  double* agreement = nullptr;  ///< May be null.
};

/// What a fold says about each member. Any may be null.
template <class Real>
struct MemberRows {
  Status* status;
  double* weight;
  Real* nis;
  Index* dof;  ///< The degrees of freedom of that NIS
};

/// The arrays of `Evaluation`s. Any may be null.
template <class Real>
struct GradientRows {
  Real* value;
  Real* grad_mean;
  Real* grad_cov;
  Status* status;
  Real* grad_weight = nullptr;  ///< At a weight that the caller gave
  Real* group_value = nullptr;  ///< For each group that makes a round trip: its value, or 0 if it has failed
};

/// The loss whose gradients go back through a fusion.
enum class Loss : std::uint8_t {
  none,
  given,         ///< The caller's own, known by its gradients at the fused estimates
  cost,          ///< A cost of each fused estimate
  disagreement,  ///< A cost of the members themselves
};

/// Fuses each group, and perhaps pulls a loss back to its members.
template <class Real>
struct FoldJob {
  Fusion fusion;
  int dim;
  EstimateRows<Real> members;
  Groups groups;
  Screen screen;
  const double* member_weight{};  ///< The caller's weights for `intersection`, or null
  bool partial = false;  ///< Whether an axis that no member has measured gets the variance 0, and is no fault
  bool robust = false;   ///< Whether the gate is that of `robust`, and a rule that inverts widens its result

  // Each result may be null. The mean of `fused` is null only if all of them are.
  FusedRows<Real> fused{};
  MemberRows<Real> of_members{};
  Index* dof{};  ///< The degrees of freedom of each group's agreement. They need the members' statuses.

  Loss loss{};
  Operand grad_fused_mean{};  ///< For a given loss
  Operand grad_fused_cov{};
  const MapJob* cost =
      nullptr;  ///< For a cost: a job of `Evaluate` that has its formula and each group's target
  GradientRows<Real> out{};
  double* total_cost{};  ///< As in `Call`

  [[nodiscard]] constexpr bool optimal_weights() const {
    return fusion.rule == Rule::intersection && fusion.weights != Weights::equal && member_weight == nullptr;
  }
};

}  // namespace fusegrad::kernels
