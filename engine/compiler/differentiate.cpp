#include "engine/compiler/differentiate.hpp"

#include <algorithm>
#include <vector>

namespace fusegrad::engine {
namespace {

using Id = Graph::Id;
constexpr Id kNone = Graph::kNone;

/// A node's adjoint is the gradient of the cost with respect to it. That of a symmetric matrix, or of its
/// factor, is symmetric.
class Adjoints {
 public:
  Adjoints(Graph& graph, Id value, Side side, std::span<const int> part_parameters)
      : g_(graph), side_(side), part_parameters_(part_parameters), adjoints_(value + 1, kNone) {
    if (side == Side::target) found_.parameter_gradients.assign(g_.parameter_count(), kNone);
    adjoints_[value] = g_.literal(1);
    for (Id y = value; y >= 0; --y) {
      if (adjoints_[y] == kNone || !varies(y)) continue;
      g_.kind(y) == Kind::number ? from_number(y) : from_array(y);
    }
  }

  Derivatives result() {
    const Derivatives zero = zero_derivatives(g_);
    if (found_.grad_mean == kNone) found_.grad_mean = zero.grad_mean;
    if (found_.grad_cov == kNone) found_.grad_cov = zero.grad_cov;
    std::ranges::replace(found_.parameter_gradients, kNone, g_.literal(0));
    return found_;
  }

 private:
  [[nodiscard]] bool varies(Id x) const { return g_.depends_on(x, side_); }

  void accumulate(Id& sum, Id term) { sum = sum == kNone ? term : g_.add(sum, term); }

  /// Adds a term to the adjoint of `x`. Scheduling drops those that nothing needs.
  void give(Id x, Id term) {
    if (!varies(x)) return;
    const Kind kind = g_.kind(x);
    if (kind == Kind::square) term = g_.as_square(term);
    if (kind == Kind::symmetric || kind == Kind::factor) term = g_.as_symmetric(term);
    accumulate(adjoints_[x], term);
  }

  Id chain(Id adjoint, Id derivative) {
    return g_.literal_value(adjoint) || g_.literal_value(derivative)
               ? g_.scale(adjoint, derivative)
               : g_.make(Op::chain, adjoint, derivative);
  }

  /// ∂y/∂a, for y = op(a, b) on numbers. With `second`, ∂y/∂b.
  Id derivative(Id y, bool second) {
    const auto [op, a, b, index] = g_[y];
    const Id one = g_.literal(1);
    switch (op) {
      case Op::add: return one;
      case Op::multiply:
      case Op::chain: return second ? a : b;
      case Op::divide: return g_.divide(second ? g_.negate(y) : one, b);
      case Op::power:
        return second ? chain(y, g_.make(Op::log, a))
                      : g_.make(Op::chain, b, g_.power(a, g_.subtract(b, one)));
      case Op::exp: return y;
      case Op::log: return g_.divide(one, a);
      case Op::sqrt:
        return g_.make(Op::chain, g_.make(Op::sign, y), g_.divide(g_.literal(0.5), y));  // 0 at 0
      case Op::sin: return g_.make(Op::cos, a);
      case Op::cos: return g_.negate(g_.make(Op::sin, a));
      case Op::sinc: return g_.make(Op::sinc, a, g_.add(b, one));
      case Op::logistic: return g_.scale(y, g_.make(Op::logistic, g_.negate(a)));
      case Op::atan2: {
        const Id first_square = g_.scale(a, a);
        const Id squares = g_.add(first_square, g_.scale(b, b));
        return g_.divide(second ? g_.negate(a) : b, squares);
      }
      case Op::tanh: {  // 1 − y² cancels in the tails.
        const Id rising = g_.make(Op::logistic, g_.scale(g_.literal(2), a));
        const Id both = g_.scale(rising, g_.make(Op::logistic, g_.scale(g_.literal(-2), a)));
        return g_.scale(g_.literal(4), both);
      }
      case Op::softplus: return g_.make(Op::logistic, a);
      case Op::abs: return g_.make(Op::sign, a);
      default: {  // max, which at a tie follows its first argument
        const Id first_wins = g_.make(Op::at_least, a, b);
        return second ? g_.subtract(one, first_wins) : first_wins;
      }
    }
  }

  void from_number(Id y) {
    const auto [op, a, b, index] = g_[y];
    const Id bar = adjoints_[y];
    switch (op) {
      case Op::number: return accumulate(found_.parameter_gradients[index], bar);
      case Op::part_value:
        if (const int parameter = part_parameters_[index]; side_ == Side::target && parameter >= 0)
          accumulate(found_.parameter_gradients[parameter],
                     g_.scale(bar, g_.leaf(Op::part_parameter_gradient, index)));
        accumulate(found_.grad_mean, g_.scale(bar, g_.leaf(Op::part_grad_mean, index)));
        return accumulate(found_.grad_cov, g_.scale(bar, g_.leaf(Op::part_grad_cov, index)));
      case Op::sign:
      case Op::at_least: return;
      case Op::dot:
      case Op::inner:
      case Op::inner_square: give(a, g_.scale(bar, b)); return give(b, g_.scale(bar, a));
      case Op::log_det:
      case Op::log_det_square: return give(a, g_.scale(bar, g_.transpose(g_.inverse(a))));
      default:
        if (varies(a)) give(a, chain(bar, derivative(y, false)));
        if (varies(b)) give(b, chain(bar, derivative(y, true)));
    }
  }

  void from_array(Id y) {
    const auto [op, a, b, index] = g_[y];
    const Id bar = adjoints_[y];
    switch (op) {
      case Op::mean:
      case Op::target_mean: return accumulate(found_.grad_mean, bar);
      case Op::error: return accumulate(found_.grad_mean, side_ == Side::estimate ? bar : g_.negate(bar));
      case Op::cov:
      case Op::target_cov: return accumulate(found_.grad_cov, bar);
      case Op::scale_vector:
      case Op::scale_symmetric:
      case Op::scale_square: give(a, g_.inner(b, bar)); return give(b, g_.scale(a, bar));
      case Op::apply: give(a, g_.outer(Op::outer, bar, b)); return give(b, g_.times(a, bar));
      case Op::apply_square:
        give(a, g_.outer(Op::outer_square, bar, b));
        return give(b, g_.times(g_.transpose(a), bar));
      case Op::solve: {
        const Id back = g_.solve(a, bar);
        give(a, g_.negate(g_.outer(Op::outer, back, y)));
        return give(b, back);
      }
      case Op::outer:
      case Op::outer_square: give(a, g_.times(bar, b)); return give(b, g_.times(g_.transpose(bar), a));
      case Op::inverse:
      case Op::inverse_square: {
        const Id turned = g_.transpose(y);
        return give(a, g_.negate(g_.times(g_.times(turned, bar), turned)));
      }
      case Op::transpose: return give(a, g_.transpose(bar));
      case Op::product:
        give(a, g_.times(bar, g_.transpose(b)));
        return give(b, g_.times(g_.transpose(a), bar));
      default:  // A sum, or a change of form
        give(a, bar);
        give(b, bar);
    }
  }

  Graph& g_;
  Side side_;
  std::span<const int> part_parameters_;
  std::vector<Id> adjoints_;
  Derivatives found_;
};

}  // namespace

Derivatives zero_derivatives(Graph& graph) {
  const Id zero = graph.literal(0);
  return {graph.scale(zero, graph.leaf(Op::unit, 0)), graph.scale(zero, graph.make(Op::identity))};
}

Derivatives differentiate(Graph& graph, Id value, Side side, std::span<const int> part_parameters) {
  return Adjoints(graph, value, side, part_parameters).result();
}

}  // namespace fusegrad::engine
