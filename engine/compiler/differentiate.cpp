#include "engine/compiler/differentiate.hpp"

#include <vector>

namespace fusegrad::engine {
namespace {

using Id = Graph::Id;
constexpr Id kNone = Graph::kNone;

/// A node's adjoint is the gradient of the cost with respect to it. That of a symmetric matrix, or of its
/// factor, is symmetric.
class Adjoints {
 public:
  Adjoints(Graph& graph, Id value) : g_(graph), adjoints_(value + 1, kNone) {
    adjoints_[value] = g_.literal(1);
    for (Id y = value; y >= 0; --y) {
      if (adjoints_[y] == kNone || !g_.varies(y)) continue;
      g_.kind(y) == Kind::number ? from_number(y) : from_array(y);
    }
  }

  Derivatives result() {
    const Id zero = g_.literal(0);
    return {grad_mean_ != kNone ? grad_mean_ : g_.scale(zero, g_.leaf(Op::unit, 0)),
            grad_cov_ != kNone ? grad_cov_ : g_.scale(zero, g_.make(Op::identity))};
  }

 private:
  void accumulate(Id& sum, Id term) { sum = sum == kNone ? term : g_.add(sum, term); }

  /// Adds a term to the adjoint of `x`. Scheduling drops those that nothing needs.
  void give(Id x, Id term) {
    if (!g_.varies(x)) return;
    const Kind kind = g_.kind(x);
    if (kind == Kind::square) term = g_.as_square(term);
    if (kind == Kind::symmetric || kind == Kind::factor) term = g_.as_symmetric(term);
    accumulate(adjoints_[x], term);
  }

  Id chain(Id adjoint, Id slope) {
    return g_.literal_value(adjoint) || g_.literal_value(slope) ? g_.scale(adjoint, slope)
                                                                : g_.make(Op::chain, adjoint, slope);
  }

  /// ∂y/∂a, for y = op(a, b) on numbers. With `second`, ∂y/∂b.
  Id slope(Id y, bool second) {
    const auto [op, a, b, index] = g_[y];
    const Id one = g_.literal(1);
    switch (op) {
      case Op::add: return one;
      case Op::multiply: return second ? a : b;
      case Op::divide: return g_.divide(second ? g_.negate(y) : one, b);
      case Op::power:
        return second ? chain(y, g_.make(Op::log, a))
                      : g_.make(Op::chain, b, g_.power(a, g_.subtract(b, one)));
      case Op::exp: return y;
      case Op::log: return g_.divide(one, a);
      case Op::sqrt: return g_.divide(g_.literal(0.5), y);
      case Op::sin: return g_.make(Op::cos, a);
      case Op::cos: return g_.negate(g_.make(Op::sin, a));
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
      case Op::part_value:
        accumulate(grad_mean_, g_.scale(bar, g_.leaf(Op::part_grad_mean, index)));
        return accumulate(grad_cov_, g_.scale(bar, g_.leaf(Op::part_grad_cov, index)));
      case Op::dot:
      case Op::inner:
      case Op::inner_square: give(a, g_.scale(bar, b)); return give(b, g_.scale(bar, a));
      case Op::log_det:
      case Op::log_det_square: return give(a, g_.scale(bar, g_.transpose(g_.inverse(a))));
      default:
        if (g_.varies(a)) give(a, chain(bar, slope(y, false)));
        if (g_.varies(b)) give(b, chain(bar, slope(y, true)));
    }
  }

  void from_array(Id y) {
    const auto [op, a, b, index] = g_[y];
    const Id bar = adjoints_[y];
    switch (op) {
      case Op::mean:
      case Op::error: return accumulate(grad_mean_, bar);
      case Op::cov: return accumulate(grad_cov_, bar);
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
  std::vector<Id> adjoints_;
  Id grad_mean_ = kNone;
  Id grad_cov_ = kNone;
};

}  // namespace

Derivatives differentiate(Graph& graph, Id value) { return Adjoints(graph, value).result(); }

}  // namespace fusegrad::engine
