/// Runs a model on the items of a tile. Its arithmetic is float64 in both precisions, as that of means is.
#pragma once

#include "kernels/jobs.hpp"
#include "kernels/linalg/axes.hpp"
#include "kernels/linalg/matrix_products.hpp"
#include "kernels/tape/functions.hpp"

namespace fusegrad::kernels {

/// One number for each item. In float32 it takes two lanes of scratch.
template <int Width>
struct ModelSlot {
  double of[Width];
};

/// Functions are slow, so only the `active` items get them.
template <int Width>
FUSEGRAD_CALLED void run_routine(const Routine& routine, const double* numbers, const bool* active,
                                 ModelSlot<Width>* slots) {
  for (int at = 0; at < routine.length; ++at) {
    const Instruction now = routine.code[at];
    const ModelSlot<Width> a = slots[now.a];
    const ModelSlot<Width> b = slots[now.b];
    double* out = slots[now.out].of;
    switch (now.op) {
      case Op::number:
        FUSEGRAD_EACH(k, Width) out[k] = numbers[now.i];
        break;
      case Op::add:
        FUSEGRAD_EACH(k, Width) out[k] = a.of[k] + b.of[k];
        break;
      case Op::multiply:
        FUSEGRAD_EACH(k, Width) out[k] = a.of[k] * b.of[k];
        break;
      case Op::divide:
        FUSEGRAD_EACH(k, Width) out[k] = a.of[k] / b.of[k];
        break;
      case Op::chain:
        FUSEGRAD_EACH(k, Width) out[k] = a.of[k] == 0 || b.of[k] == 0 ? 0 : a.of[k] * b.of[k];
        break;
      default:
        for (int k = 0; k < Width; ++k) out[k] = active[k] ? function_of(now.op, a.of[k], b.of[k]) : 0;
    }
  }
}

template <class Lane, class Dim>
struct Linearised {
  Vector<Wide<Lane>, Dim> value;
  Square<Lane, Dim> jacobian;
};

/// Set the extras and the parameters, and then go `forward` or `backward`. Only the active lanes mean
/// anything.
template <class Lane, class Dim>
class ModelRun {
 public:
  using Point = Vector<Wide<Lane>, Dim>;

  FUSEGRAD_KERNEL ModelRun(const ModelTape& tape, Lane* scratch, Mask<Lane> active)
      : tape_(tape), slots_(reinterpret_cast<Slot*>(scratch)) {
    for (int lane = 0; lane < kWidth<Lane>; ++lane) active_[lane] = Lanes<Mask<Lane>>::get(active, lane) != 0;
  }

  template <class T>
  FUSEGRAD_KERNEL void set_extra(int number, T value) const {
    FUSEGRAD_ONCE(crew) put(tape_.axes + number, value);
  }

  /// Each of these takes zeros from an array that is null.
  FUSEGRAD_KERNEL void load_extras(const Operand& from, const Rows<Lane>& rows) const {
    load(tape_.axes, tape_.extras, from, rows);
  }
  FUSEGRAD_KERNEL void load_parameters(const Operand& from, const Rows<Lane>& rows) const {
    load(tape_.first_parameter(), tape_.parameters, from, rows);
  }

  [[nodiscard]] FUSEGRAD_NOINLINE Linearised<Lane, Dim> forward(const Point& x) const {
    run(tape_.forward, x);
    const Dim outputs(tape_.outputs);
    Linearised<Lane, Dim> y{Point(outputs), Square<Lane, Dim>(Extents<Dim, Dim>(outputs, x.dim()))};
    const int* results = tape_.forward.results;
    FUSEGRAD_SHARE(crew, i, 0, outputs) y.value[i] = get<Wide<Lane>>(results[i]);
    FUSEGRAD_SHARE(crew, k, 0, y.jacobian.size()) y.jacobian[k] = get<Lane>(results[outputs + k]);
    return y;
  }

  /// From a loss's gradients at y and J to that at x. The others can then be asked for.
  [[nodiscard]] FUSEGRAD_NOINLINE Vector<Lane, Dim> backward(const Point& x,
                                                             const Vector<Lane, Dim>& grad_value,
                                                             const Square<Lane, Dim>& grad_jacobian) const {
    const int first = tape_.first_gradient();
    FUSEGRAD_SHARE(crew, i, 0, tape_.outputs) put(first + i, grad_value[i]);
    FUSEGRAD_SHARE(crew, k, 0, grad_jacobian.size()) put(first + tape_.outputs + k, grad_jacobian[k]);
    run(tape_.backward, x);
    Vector<Lane, Dim> grad_x(x.dim());
    FUSEGRAD_SHARE(crew, i, 0, tape_.axes) grad_x[i] = gradient(i);
    return grad_x;
  }

  [[nodiscard]] FUSEGRAD_KERNEL Lane grad_extra(int number) const { return gradient(tape_.axes + number); }
  [[nodiscard]] FUSEGRAD_KERNEL Lane grad_parameter(int number) const {
    return gradient(tape_.first_parameter() + number);
  }

  /// Into the rows of the active lanes. Returns a sum of `nan_unless_finite`.
  [[nodiscard]] FUSEGRAD_NOINLINE Lane store_grad_parameters(const Operand& to,
                                                             const Rows<Lane>& rows) const {
    Lane overflow{};
    for (int k = 0; to.data != nullptr && k < tape_.parameters; ++k) {
      const Lane gradient = grad_parameter(k);
      overflow += nan_unless_finite(gradient);
      FUSEGRAD_SHARE(crew, lane, 0, kWidth<Lane>) {
        if (active_[lane])
          to.as<RealOf<Lane>>()[rows[lane] * to.stride + k] = Lanes<Lane>::get(gradient, lane);
      }
    }
    return overflow;
  }

  /// The lanes in which some output that is `measured` depends on an axis that is not.
  [[nodiscard]] FUSEGRAD_NOINLINE Mask<Lane> lacks_an_axis(const Vector<Mask<Lane>, Dim>& measured) const {
    Mask<Lane> lacks{};
    const int* jacobian = tape_.forward.results + tape_.outputs;
    for (int i = 0; i < tape_.outputs; ++i) {
      for (int j = 0; j < tape_.axes; ++j) {
        if (*jacobian++ >= 0) lacks = lacks || (measured[i] && !measured[j]);
      }
    }
    return lacks;
  }

 private:
  using Slot = ModelSlot<kWidth<Lane>>;

  template <class T>
  FUSEGRAD_KERNEL void put(int slot, T value) const {
    for (int lane = 0; lane < kWidth<Lane>; ++lane) slots_[slot].of[lane] = Lanes<T>::get(value, lane);
  }

  template <class T>
  [[nodiscard]] FUSEGRAD_KERNEL T get(int slot) const {
    T value{};
    for (int lane = 0; slot >= 0 && lane < kWidth<Lane>; ++lane)
      Lanes<T>::set(value, lane, active_[lane] ? static_cast<RealOf<T>>(slots_[slot].of[lane]) : 0);
    return value;
  }

  [[nodiscard]] FUSEGRAD_NOINLINE Lane gradient(int input) const {
    return get<Lane>(tape_.backward.results[input]);
  }

  FUSEGRAD_NOINLINE void load(int first, int count, const Operand& from, const Rows<Lane>& rows) const {
    const Rows<Lane> at = look_up(from.index, rows);
    FUSEGRAD_SHARE(crew, k, 0, count) {
      for (int lane = 0; lane < kWidth<Lane>; ++lane)
        slots_[first + k].of[lane] = from.data != nullptr ? from.as<double>()[at[lane] * from.stride + k] : 0;
    }
  }

  FUSEGRAD_NOINLINE void run(const Routine& routine, const Point& x) const {
    FUSEGRAD_SHARE(crew, i, 0, tape_.axes) put(i, x[i]);
    FUSEGRAD_ONCE(crew) run_routine(routine, tape_.numbers, active_, slots_);
  }

  const ModelTape& tape_;
  Slot* slots_;
  bool active_[kWidth<Lane>];
};

}  // namespace fusegrad::kernels
