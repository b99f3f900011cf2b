#include "engine/compiler/graph.hpp"

#include <bit>
#include <cmath>
#include <utility>

namespace fusegrad::engine {

using Id = Graph::Id;

Id Graph::intern(Node node) {
  const Op op = node.op;
  const bool commutes = op == Op::add || op == Op::multiply || op == Op::dot || op == Op::inner ||
                        op == Op::outer || op == Op::inner_square || op == Op::add_vectors ||
                        op == Op::add_symmetric || op == Op::add_square;
  if (commutes && node.b < node.a) std::swap(node.a, node.b);
  const auto [entry, is_new] = ids_.try_emplace(node, size());
  if (is_new) {
    nodes_.push_back(node);
    const bool of_both = op == Op::error || op == Op::part_value;
    const bool of_estimate = of_both || op == Op::mean || op == Op::cov;
    const bool of_target = of_both || op == Op::target_mean || op == Op::target_cov ||
                           (op == Op::number && node.index < parameter_count_);
    sides_.push_back((of_estimate ? static_cast<unsigned>(Side::estimate) : 0) |
                     (of_target ? static_cast<unsigned>(Side::target) : 0) | sides_of(node.a) |
                     sides_of(node.b));
  }
  return entry->second;
}

Id Graph::literal(double value) {
  const auto [entry, is_new] =
      literal_numbers_.try_emplace(std::bit_cast<std::uint64_t>(value), literals_.size());
  if (is_new) literals_.push_back(value);
  return leaf(Op::number, parameter_count_ + entry->second);
}

std::optional<double> Graph::literal_value(Id id) const {
  const Node& node = nodes_[id];
  if (node.op != Op::number || node.index < parameter_count_) return std::nullopt;
  return literals_[node.index - parameter_count_];
}

Id Graph::add(Id a, Id b) {
  if (const auto x = literal_value(a), y = literal_value(b); x && y) return literal(*x + *y);
  if (a == b) return scale(literal(2), a);
  if (kind(a) == Kind::number) return make(Op::add, a, b);
  if (kind(a) == Kind::vector) return make(Op::add_vectors, a, b);
  if (kind(a) == Kind::symmetric && kind(b) == Kind::symmetric) return make(Op::add_symmetric, a, b);
  const Id first = as_square(a);
  return make(Op::add_square, first, as_square(b));
}

Id Graph::scale(Id number, Id x) {
  if (literal_value(number) == 1) return x;
  if (kind(x) == Kind::number) {
    if (const auto a = literal_value(number), b = literal_value(x); a && b) return literal(*a * *b);
    return literal_value(x) == 1 ? number : make(Op::multiply, number, x);
  }
  const Op of_matrix = kind(x) == Kind::square ? Op::scale_square : Op::scale_symmetric;
  const Op op = kind(x) == Kind::vector ? Op::scale_vector : of_matrix;
  const Node inner = nodes_[x];
  return inner.op == op ? scale(scale(number, inner.a), inner.b) : make(op, number, x);
}

Id Graph::divide(Id x, Id number) {
  return kind(x) == Kind::number ? make(Op::divide, x, number) : scale(divide(literal(1), number), x);
}

/// A small whole exponent becomes products, which are quicker than `pow`. A half becomes `sqrt`.
Id Graph::power(Id base, Id exponent) {
  const double n = literal_value(exponent).value_or(0);
  if (n == 0.5) return make(Op::sqrt, base);
  if (n < 1 || n > 4 || n != std::floor(n)) return make(Op::power, base, exponent);
  if (n == 1) return base;
  const Id lower = power(base, literal(std::floor(n / 2)));
  return scale(lower, power(base, literal(std::ceil(n / 2))));
}

Id Graph::times(Id matrix, Id x) {
  if (kind(x) == Kind::vector) {
    if (nodes_[matrix].op == Op::inverse) return solve(nodes_[matrix].a, x);
    return make(kind(matrix) == Kind::square ? Op::apply_square : Op::apply, matrix, x);
  }
  const Id first = as_square(matrix);
  const Id product = make(Op::product, first, as_square(x));
  return x == transpose(matrix) ? as_symmetric(product) : product;
}

/// Factors move outside, here and in `outer`, so that a gradient finds the work of its value done.
Id Graph::solve(Id matrix, Id x) {
  if (kind(matrix) == Kind::square || kind(x) != Kind::vector) return times(inverse(matrix), x);
  const Node right = nodes_[x];
  return right.op == Op::scale_vector ? scale(right.a, solve(matrix, right.b))
                                      : make(Op::solve, factor(matrix), x);
}

Id Graph::outer(Op op, Id u, Id v) {
  if (const Node left = nodes_[u]; left.op == Op::scale_vector) return scale(left.a, outer(op, left.b, v));
  if (const Node right = nodes_[v]; right.op == Op::scale_vector)
    return scale(right.a, outer(op, u, right.b));
  return make(u == v ? Op::outer : op, u, v);
}

Id Graph::inner(Id a, Id b) {
  if (kind(a) == Kind::vector) return make(Op::dot, a, b);
  if (kind(a) == Kind::square && kind(b) == Kind::square) return make(Op::inner_square, a, b);
  const Id first = as_symmetric(a);
  return make(Op::inner, first, as_symmetric(b));
}

Id Graph::transpose(Id matrix) {
  if (kind(matrix) != Kind::square) return matrix;
  return nodes_[matrix].op == Op::transpose ? nodes_[matrix].a : make(Op::transpose, matrix);
}

Id Graph::inverse(Id matrix) {
  return kind(matrix) == Kind::square ? make(Op::inverse_square, matrix) : make(Op::inverse, factor(matrix));
}

Id Graph::log_det(Id matrix) {
  return kind(matrix) == Kind::square ? make(Op::log_det_square, matrix) : make(Op::log_det, factor(matrix));
}

}  // namespace fusegrad::engine
