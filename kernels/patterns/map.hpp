/// Runs an operation on each item by itself. The operation's `apply` gets an `Item`, and reaches its ports by
/// name through the functions below.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "kernels/jobs.hpp"
#include "kernels/launch.hpp"
#include "kernels/linalg/axes.hpp"
#include "kernels/linalg/products.hpp"
#include "kernels/linalg/screen.hpp"

namespace fusegrad::kernels {

/// A port's name, as a template's argument.
template <std::size_t Size>
struct PortName {
  constexpr PortName(const char (&name)[Size]) { std::copy_n(name, Size, text); }
  char text[Size];
};

/// A named port's position among the operation's ports. Any other name does not compile.
template <class Op, PortName Name>
inline constexpr int kPort = [] {
  constexpr int kPosition = position_of(Op::kPorts, Name.text);
  static_assert(kPosition >= 0, "the operation has no port of this name");
  return kPosition;
}();

/// One bit for each of the operation's ports on which `holds` does.
template <class Op>
constexpr unsigned ports_where(bool (*holds)(const Port&)) {
  unsigned bits = 0;
  for (std::size_t k = 0; k < Op::kPorts.size(); ++k) bits |= holds(Op::kPorts[k]) ? 1U << k : 0;
  return bits;
}

/// Fills every result of a job with NaN, in those of the rows that have a fault.
template <class Real, class Rows>
FUSEGRAD_RARE void blank_results(const MapJob& job, const Status* status, Rows rows, unsigned outputs,
                                 unsigned float64) {
  FUSEGRAD_RARELY for (int port = 0; port < kMostPorts; ++port) {
    const bool is_output = (outputs >> port & 1) != 0;
    const Operand& result = is_output ? job.values[port] : job.gradients[port];
    if (is_output && (float64 >> port & 1) != 0) {
      blank_where_faulty(status, rows, result.as<double>(), result.stride);
    } else {
      blank_where_faulty(status, rows, result.as<Real>(), result.stride);
    }
  }
}

/// One item of a job in each lane, and what has gone wrong with it so far.
template <class Operation, class LaneType, class DimType>
struct Item {
  using Op = Operation;
  using Lane = LaneType;
  using Dim = DimType;

  const MapJob& job;
  Rows<Lane> rows;
  Lane* scratch;
  Lane input_status{};
  Lane status{};
  Lane overflow{};  ///< A sum of `nan_unless_finite`

  /// Sets aside the lanes in which this is a fault.
  FUSEGRAD_KERNEL void require(Lane fault) { status = first_fault(status, fault); }

  template <Extent Which>
  [[nodiscard]] FUSEGRAD_KERNEL auto extent() const {
    if constexpr ((Which == Extent::pose || Which == Extent::mount) && requires { typename Dim::PoseDim; }) {
      return typename Dim::PoseDim(job.sizes[Which]);
    } else {
      return Dim(job.sizes[Which]);
    }
  }

  /// An array of the shape of that port, as a vector of `Element`s if it is one.
  template <int Position, class Element>
  [[nodiscard]] FUSEGRAD_KERNEL auto load(const Operand& from) const {
    const Rows<Lane> at = look_up(from.index, rows);
    const auto height = extent<kHeight<Position>>();
    if constexpr (kForm<Position> == Form::mean) {
      return load_vector<Element>(from.as<RealOf<Element>>(), from.stride, at, height);
    } else if constexpr (kForm<Position> == Form::symmetric) {
      return load_symmetric_part<Lane>(from.as<Real>(), from.stride, at, height);
    } else if constexpr (kForm<Position> == Form::matrix) {
      return load_matrix<Lane>(from.as<Real>(), from.stride, at, height, extent<kWidthOf<Position>>());
    } else if constexpr (kForm<Position> == Form::float64) {
      return gather<Element>(from.as<RealOf<Element>>(), at, from.stride);
    } else {
      return gather<Lane>(from.as<Real>(), at, from.stride);
    }
  }

  template <class Element, class Extents, class Shape>
  FUSEGRAD_KERNEL void write(const Operand& to, const Array<Element, Extents, Shape>& value) {
    if (to.data == nullptr) return;
    overflow += in_lanes(nan_unless_finite(value));
    store(to.as<RealOf<Element>>(), rows, value);
  }

  template <class Element>
  FUSEGRAD_KERNEL void write(const Operand& to, Element value) {
    if (to.data == nullptr) return;
    overflow += in_lanes(nan_unless_finite(value));
    store<Element>(to.as<RealOf<Element>>(), rows, value);
  }

  /// Stores the status: a fault of the input, else one of the result, else an overflow.
  FUSEGRAD_KERNEL void finish() const {
    auto* statuses = job.values[kPort<Op, "status">].template as<Status>();
    Lane reason = first_fault(input_status, status, fault_if_nan(overflow));
    store_status(statuses, rows, reason);
    if (any(!is_ok(reason))) [[unlikely]]
      blank_results<Real>(job, statuses, rows, kOutputs, kFloat64);
  }

  template <class Element>
  static FUSEGRAD_KERNEL Lane in_lanes(Element x) {
    if constexpr (std::is_same_v<Element, Lane>) {
      return x;
    } else {
      return narrow<Lane>(x);
    }
  }

  using Real = RealOf<Lane>;
  template <int Position>
  static constexpr Form kForm = Op::kPorts[Position].form;
  template <int Position>
  static constexpr Extent kHeight = Op::kPorts[Position].height;
  template <int Position>
  static constexpr Extent kWidthOf = Op::kPorts[Position].width;
  static constexpr unsigned kOutputs = ports_where<Op>(
      [](const Port& port) { return port.role >= PortRole::output && port.form != Form::status; });
  static constexpr unsigned kFloat64 =
      ports_where<Op>([](const Port& port) { return port.form == Form::mean || port.form == Form::float64; });
};

/// A port's arrays, for work that does not take a row whole.
template <PortName Name, class Op, class Lane, class Dim>
FUSEGRAD_KERNEL const Operand& array_of(const Item<Op, Lane, Dim>& x) {
  return x.job.values[kPort<Op, Name>];
}

template <PortName Name, class Op, class Lane, class Dim>
FUSEGRAD_KERNEL const Operand& gradient_array_of(const Item<Op, Lane, Dim>& x) {
  return x.job.gradients[kPort<Op, Name>];
}

/// Whether the caller gave an input that has no stand-in, or wants an output.
template <PortName Name, class Op, class Lane, class Dim>
FUSEGRAD_KERNEL bool has(const Item<Op, Lane, Dim>& x) {
  return array_of<Name>(x).data != nullptr;
}

/// An input, which must be finite.
template <PortName Name, class Op, class Lane, class Dim>
FUSEGRAD_KERNEL auto input(Item<Op, Lane, Dim>& x) {
  auto value = x.template load<kPort<Op, Name>, Wide<Lane>>(x.job.values[kPort<Op, Name>]);
  x.input_status = first_fault(x.input_status, fault_if_nan(x.in_lanes(nan_unless_finite(value))));
  return value;
}

/// Two inputs, screened as a mean and its covariance. `Unmeasured` lets a variance be infinite.
template <PortName Mean, PortName Cov, bool Unmeasured = false, class Op, class Lane, class Dim>
FUSEGRAD_KERNEL auto gaussian(Item<Op, Lane, Dim>& x) {
  constexpr Extent kExtent = Item<Op, Lane, Dim>::template kHeight<kPort<Op, Mean>>;
  const Operand& mean = x.job.values[kPort<Op, Mean>];
  const Operand& cov = x.job.values[kPort<Op, Cov>];
  auto estimate = load_screened<Lane, Unmeasured>(
      estimate_rows<RealOf<Lane>>(mean, cov), look_up(mean.index != nullptr ? mean.index : cov.index, x.rows),
      x.template extent<kExtent>());
  x.input_status = first_fault(x.input_status, estimate.status);
  return estimate;
}

template <PortName Name, class Op, class Lane, class Dim>
FUSEGRAD_KERNEL void set_output(Item<Op, Lane, Dim>& x, const auto& value) {
  x.write(x.job.values[kPort<Op, Name>], value);
}

/// A covariance that has zeros on the other axes. Their variances become infinite.
template <PortName Name, class Op, class Lane, class Dim>
FUSEGRAD_KERNEL void set_output(Item<Op, Lane, Dim>& x, Symmetric<Lane, Dim> cov,
                                const Vector<Mask<Lane>, Dim>& measured) {
  const Operand& to = x.job.values[kPort<Op, Name>];
  if (to.data == nullptr) return;
  x.overflow += nan_unless_finite(cov);
  set_diagonal(cov, only_on(measured, diagonal(cov), constant<Lane>(kInfinity<Lane>)));
  store(to.as<RealOf<Lane>>(), x.rows, cov);
}

/// The loss's gradient with respect to an output.
template <PortName Name, class Op, class Lane, class Dim>
FUSEGRAD_KERNEL auto gradient_at(const Item<Op, Lane, Dim>& x) {
  return x.template load<kPort<Op, Name>, Lane>(x.job.gradients[kPort<Op, Name>]);
}

/// Whether the caller wants the gradient with respect to an input.
template <PortName Name, class Op, class Lane, class Dim>
FUSEGRAD_KERNEL bool wants(const Item<Op, Lane, Dim>& x) {
  return x.job.gradients[kPort<Op, Name>].data != nullptr;
}

template <PortName Name, class Op, class Lane, class Dim>
FUSEGRAD_KERNEL void set_gradient(Item<Op, Lane, Dim>& x, const auto& value) {
  x.write(x.job.gradients[kPort<Op, Name>], value);
}

/// The kernel of an operation.
template <class Op, class Real>
struct Map {
  static constexpr KernelTraits kTraits = Op::kTraits;

  MapJob job;

  template <class Lane, class Dim>
  FUSEGRAD_KERNEL void operator()(const Tile<Lane, Dim>& tile) const {
    Item<Op, Lane, Dim> item{.job = job, .rows = tile.rows(), .scratch = tile.scratch};
    Op::apply(item);
    item.finish();
  }
};

}  // namespace fusegrad::kernels
