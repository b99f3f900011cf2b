/// What a motion and a filter do with an orientation. The state has it as a rotation vector, with the
/// covariance of a small rotation, and its rates are about the fixed axes too.
#pragma once

#include "kernels/linalg/angles.hpp"
#include "kernels/linalg/axes.hpp"
#include "kernels/linalg/matrix_products.hpp"
#include "kernels/scan_job.hpp"

namespace fusegrad::kernels {

/// From an orientation, its rate, its acceleration and a gap, to the orientation after that gap and its three
/// blocks of F.
struct TurnOn {
  template <class T>
  FUSEGRAD_NOINLINE Vectors<T, 10> operator()(const Vectors<T, 4>& given) const {
    const T gap = given[3][0];
    const Vector3<T> step = gap * (given[1] + (gap / 2) * given[2]);
    const Matrix3<T> by_rate = scaled(gap, jacobian_of(step));
    const Matrix3<T> blocks[]{exp_of(step).matrix(), by_rate, scaled(gap / 2, by_rate)};
    Vectors<T, 10> results{plus(given[0], step)};
    for (int k = 0; k < 9; ++k) results[1 + k] = blocks[k / 3][k % 3];
    return results;
  }
};

/// Replaces the orientation's rows in a linear motion's results.
template <class Lane, class Dim>
class Turning {
 public:
  using T = Wide<Lane>;

  FUSEGRAD_NOINLINE Turning(const FrameAxes& axes, const Vector<T, Dim>& x, T gap)
      : axes_(axes), inputs_{part(x, level(0)), part(x, level(1)), part(x, level(2)), {gap, T{}, T{}}} {}

  FUSEGRAD_NOINLINE void apply(Vector<T, Dim>& moved, Square<Lane, Dim>& f) const {
    const auto results = on_lanes(TurnOn{}, inputs_);
    set_part(moved, axes_.angles, results[0]);
    for (int k = 0; k < 3; ++k) set_block(f, axes_.angles, level(k), matrix_at(results, 1 + 3 * k));
  }

  /// Takes those rows out of a loss's gradient at F. Adds to the gradient at x, and returns that at the gap.
  FUSEGRAD_NOINLINE T pull_back(const Vector3<T>& grad_moved, Square<Lane, Dim>& grad_f,
                                Vector<T, Dim>& grad_x) const {
    Vectors<T, 10> at_results{grad_moved};
    for (int k = 0; k < 9; ++k) at_results[1 + k] = block(grad_f, axes_.angles, level(k / 3))[k % 3];
    const auto found = pull_back_on_lanes(TurnOn{}, inputs_, at_results, 10);
    for (int k = 0; k < 3; ++k) {
      set_block(grad_f, axes_.angles, level(k), {});
      add_to_part(grad_x, level(k), found[k]);
    }
    return found[3][0];
  }

 private:
  [[nodiscard]] FUSEGRAD_KERNEL const Triple& level(int k) const {
    return k == 0 ? axes_.angles : axes_.vectors[FrameAxes::kSpin + k - 1];
  }

  const FrameAxes& axes_;
  Vectors<T, 4> inputs_;
};

/// An update adds a step to the orientation. From that sum and the orientation before, this turns it instead.
struct Retract {
  template <class T>
  FUSEGRAD_NOINLINE Vectors<T, 1> operator()(const Vectors<T, 2>& given) const {
    return {plus(given[1], given[0] - given[1])};
  }
};

template <class Lane, class Dim>
FUSEGRAD_NOINLINE Vector<Lane, Dim> retracted(Vector<Lane, Dim> updated, const Vector<Lane, Dim>& before,
                                              const Triple& at) {
  set_part(updated, at, on_lanes(Retract{}, Vectors<Lane, 2>{part(updated, at), part(before, at)})[0]);
  return updated;
}

/// Turns the gradient into that at the sum, and returns the part that goes straight to the orientation
/// before.
template <class Lane, class Dim>
FUSEGRAD_NOINLINE Vector3<Lane> pull_back_retraction(Vector<Lane, Dim>& gradient,
                                                     const Vector<Lane, Dim>& updated,
                                                     const Vector<Lane, Dim>& before, const Triple& at) {
  const auto found = pull_back_on_lanes(Retract{}, Vectors<Lane, 2>{part(updated, at), part(before, at)},
                                        Vectors<Lane, 1>{part(gradient, at)});
  set_part(gradient, at, found[0]);
  return found[1];
}

/// From a measured orientation, the state's, and how many of the three axes were not measured, to the
/// innovation and its block of H. A message that has only some of its angles has kept them as angles.
struct Difference {
  template <class T>
  FUSEGRAD_NOINLINE Vectors<T, 4> operator()(const Vectors<T, 3>& given) const {
    const Matrix3<T> unit = identity3<T>();
    if (given[2][0] < 0.5) return {minus(given[0], given[1]), unit[0], unit[1], unit[2]};
    auto results = ChangeOfChart{Chart::vector, Chart::angles}(Vectors<T, 2>{given[1]});
    results[0] = given[0] - results[0];
    for (T& angle : results[0].at) angle = angle - whole_turns(plain(angle));
    return results;
  }

  static FUSEGRAD_KERNEL double plain(const auto& number) {
    if constexpr (kIsDual<std::decay_t<decltype(number)>>) {
      return number.value;
    } else {
      return number;
    }
  }
};

/// From an object's orientation and a point on it, to where that point is and its block of H.
struct Reach {
  Chart chart;

  template <class T>
  FUSEGRAD_NOINLINE Vectors<T, 4> operator()(const Vectors<T, 2>& given) const {
    const Vector3<T> point = rotation_at(chart, given[0]).turn(given[1]);
    const Matrix3<T> h = cross(T(-1) * point, axes_at(chart, given[0]));
    return {point, h[0], h[1], h[2]};
  }
};

template <class Lane>
FUSEGRAD_NOINLINE Vector3<Lane> arm_of(const ScanJob& job, const Rows<Lane>& rows) {
  const Operand& from = job.values.arm;
  Vector3<Lane> arm{};
  for (int i = 0; from.data != nullptr && i < 3; ++i)
    arm[i] = gather<Lane>(from.as<double>() + i, rows, from.stride);
  return arm;
}

/// Compares a message with a state that has an orientation. The message may measure that, or else the
/// position of a point at the end of an arm.
template <class Lane, class Dim>
class Sight {
 public:
  FUSEGRAD_NOINLINE Sight(const ScanJob& job, const Rows<Lane>& rows, const Vector<Lane, Dim>& x,
                          const Estimate<Lane, Dim>& seen)
      : job_(job), own_(*job.message_axes), state_(*job.state_axes) {
    const auto measured = measured_axes(diagonal(seen.cov));
    const Lane lacking = constant<Lane>(3) - count_in<Lane>(measured, own_.angles);
    turn_ = {part(only_on(measured, seen.mean), own_.angles), part(x, state_.angles), {lacking}};
    arm_ = {turn_[1], arm_of<Lane>(job, rows)};
    const Mask<Lane> is_placed = count_in<Lane>(measured, own_.vectors[0]) > Lane{};
    for (Lane& length : arm_[1].at) length = select(is_placed, length, Lane{});
  }

  /// Mends the innovation and H, which come from picking the state's axes.
  FUSEGRAD_NOINLINE void apply(Vector<Lane, Dim>& innovation, Square<Lane, Dim>& h) const {
    if (job_.turns) {
      const auto results = on_lanes(Difference{}, turn_);
      set_part(innovation, own_.angles, results[0]);
      set_block(h, own_.angles, state_.angles, matrix_at(results, 1));
    }
    if (job_.values.arm.data == nullptr) return;
    const auto results = on_lanes(Reach{state_.chart}, arm_);
    add_to_part(innovation, own_.vectors[0], Vector3<Lane>{} - results[0]);
    set_block(h, own_.vectors[0], state_.angles, matrix_at(results, 1));
  }

  /// Turns the gradient at the innovation into that at the message, and returns that at the state.
  FUSEGRAD_NOINLINE Vector<Lane, Dim> pull_back(Vector<Lane, Dim>& grad_seen, const Square<Lane, Dim>& grad_h,
                                                const Square<Lane, Dim>& picks,
                                                Vector3<Lane>& grad_arm) const {
    const auto at_results = [&](const Triple& at, Lane sign) {
      const Matrix3<Lane> at_h = block(grad_h, at, state_.angles);
      return Vectors<Lane, 4>{sign * part(grad_seen, at), at_h[0], at_h[1], at_h[2]};
    };
    auto grad_x = -1.0F * (transposed(picks) * grad_seen);
    if (job_.turns) {
      const auto found =
          pull_back_on_lanes(Difference{}, turn_, at_results(own_.angles, constant<Lane>(1)), 6);
      set_part(grad_seen, own_.angles, found[0]);
      set_part(grad_x, state_.angles, found[1]);
    }
    if (job_.values.arm.data == nullptr) return grad_x;
    const auto found =
        pull_back_on_lanes(Reach{state_.chart}, arm_, at_results(own_.vectors[0], constant<Lane>(-1)));
    add_to_part(grad_x, state_.angles, found[0]);
    grad_arm = found[1];
    return grad_x;
  }

 private:
  const ScanJob& job_;
  const FrameAxes& own_;
  const FrameAxes& state_;
  Vectors<Lane, 3> turn_;
  Vectors<Lane, 2> arm_;
};

}  // namespace fusegrad::kernels
