/// How an operation declares its arrays. An operation is a struct with
///
/// - `kInfo`, its name, its help text and the settings that it takes;
/// - `kPorts`, its inputs and outputs;
/// - `apply`, its value and its pull-back for one item (patterns/map.hpp), unless it works on groups or
/// pairs.
///
/// The engine's checks, chunks, variables and sums of shared gradients, the Python binding and the test by
/// finite differences all follow from the first two. The gradient of a loss with respect to the port NAME is
/// the array grad_NAME: the caller gives it for an output, and gets it for an input.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

#include "fusegrad/ports.hpp"

namespace fusegrad::kernels {

/// The length of one axis of an item's array.
enum class Extent : std::uint8_t {
  none,
  d,          ///< The axes of an estimate
  k,          ///< The axes of what it is mapped to
  p,          ///< The cost's parameters
  pose,       ///< 3 in the plane, or 6 in space
  mount,      ///< 3 or 6, like a pose
  lever,      ///< 3 or 6, like a pose
  arm,        ///< 3
  densities,  ///< The process noise's densities: 1, or one for each base axis
  model,      ///< A model's parameters
  frame,      ///< `kFrameSize`
};

inline constexpr std::size_t kExtents = 11;

/// The length of each extent in one call. It is 0 for one that the call lacks.
struct Sizes {
  int of[kExtents]{1};

  constexpr int& operator[](Extent extent) { return of[static_cast<int>(extent)]; }
  constexpr int operator[](Extent extent) const { return of[static_cast<int>(extent)]; }

  [[nodiscard]] constexpr int d() const { return (*this)[Extent::d]; }
  [[nodiscard]] constexpr int k() const { return (*this)[Extent::k]; }
};

/// What a port holds for each item. `Real` is the call's precision, which all gradients have too.
enum class Form : std::uint8_t {
  mean,       ///< A vector in float64
  symmetric,  ///< A matrix in `Real`
  matrix,     ///< In `Real`
  number,     ///< In `Real`
  float64,
  index,
  status,
};

/// What a port has one row for.
enum class Per : std::uint8_t {
  item,
  member,  ///< An item, which may not share its row with others
  group,
  other,  ///< An item of the second set
  pair,   ///< An item and one of the second set
};

/// What stands in for an input that the caller leaves out.
enum class Absent : std::uint8_t { refused, zero, identity, nothing };

struct Port {
  std::string_view name;
  PortRole role;
  Form form;
  Extent height = Extent::none;
  Extent width = Extent::none;
  Absent absent = Absent::refused;
  Per rows = Per::item;
  Per gradient_rows = Per::item;
  bool differentiable = true;
  std::string_view index{};  ///< The port whose numbers, if they are given, pick this one's rows

  [[nodiscard]] constexpr Port per(Per value) const { return per(value, value); }

  [[nodiscard]] constexpr Port per(Per value, Per gradient) const {
    Port port = *this;
    port.rows = value;
    port.gradient_rows = gradient;
    return port;
  }

  [[nodiscard]] constexpr Port or_else(Absent stand_in) const {
    Port port = *this;
    port.absent = stand_in;
    return port;
  }

  [[nodiscard]] constexpr Port picked_by(std::string_view index_port) const {
    Port port = *this;
    port.index = index_port;
    return port;
  }

  [[nodiscard]] constexpr Port without_gradient() const {
    Port port = *this;
    port.differentiable = false;
    return port;
  }
};

constexpr Port make_port(PortRole role, std::string_view name, Form form, Extent height = Extent::none,
                         Extent width = Extent::none) {
  return {.name = name,
          .role = role,
          .form = form,
          .height = height,
          .width = form == Form::symmetric ? height : width,
          .differentiable = form != Form::index && form != Form::status};
}

constexpr Port takes(std::string_view name, Form form, auto... extents) {
  return make_port(PortRole::input, name, form, extents...);
}

constexpr Port gives(std::string_view name, Form form, auto... extents) {
  return make_port(PortRole::output, name, form, extents...);
}

/// The inputs that any operation on groups may have, beyond its members and their groups.
inline constexpr Port kSenderPort = takes("sender", Form::index).per(Per::member).or_else(Absent::nothing);
inline constexpr Port kWeightPort =
    takes("member_weight", Form::float64).per(Per::member).or_else(Absent::nothing);

/// The share of a sender's variance that persists, and the time in which its correlation falls to 1/e.
inline constexpr Port kDriftPort = takes("drift", Form::float64).or_else(Absent::nothing).picked_by("sender");
inline constexpr Port kDriftTimePort =
    takes("drift_time", Form::float64).or_else(Absent::nothing).picked_by("sender");

/// The members of a group that have one number here share a drift. By default it is their `sender`.
inline constexpr Port kDriftGroupPort =
    takes("drift_group", Form::index).per(Per::member).or_else(Absent::nothing);

/// A fusion has a use for the times only with a drift.
inline constexpr Port kTimeOfMembersPort = takes("time", Form::float64).or_else(Absent::nothing);

/// Under a motion, the density of the white noise that drives each base axis.
inline constexpr Port kProcessNoisePort = takes("process_noise", Form::mean, Extent::densities);

/// The parameters of the motion's own model, and of its measurement model.
inline constexpr Port kMotionParamsPort =
    takes("motion_params", Form::mean, Extent::model).or_else(Absent::nothing);

/// An output that is computed only for a caller who names it. Only the first kind has a gradient.
constexpr Port may_give(std::string_view name, Form form, auto... extents) {
  return make_port(PortRole::optional_output, name, form, extents...);
}

constexpr Port offers(std::string_view name, Form form, auto... extents) {
  return may_give(name, form, extents...).without_gradient();
}

inline constexpr Extent kD = Extent::d;
inline constexpr Extent kK = Extent::k;

/// How an operation goes over its batch.
enum class Pattern : std::uint8_t {
  map,    ///< Each item by itself
  fold,   ///< The members of each group together. It takes a `Fusion`.
  pairs,  ///< Each item with each of a second set
  scan,   ///< The members of each group one after another, in the order of their times
};

struct OperationInfo {
  std::string_view name;
  Pattern pattern = Pattern::map;
  bool takes_cost = false;
  bool takes_sensors = false;  ///< The sensors act on its first two ports, a mean and a covariance.
  bool takes_motion = false;
  bool converts = false;  ///< Whether it takes messages from their senders' frames to the common one

  [[nodiscard]] constexpr bool on_groups() const {
    return pattern == Pattern::fold || pattern == Pattern::scan;
  }
};

inline constexpr int kMostPorts = 25;

/// Negative if there is no such port.
constexpr int position_of(std::span<const Port> ports, std::string_view name) {
  for (std::size_t k = 0; k < ports.size(); ++k) {
    if (ports[k].name == name) return static_cast<int>(k);
  }
  return -1;
}

}  // namespace fusegrad::kernels
