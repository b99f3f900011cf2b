#pragma once

#include <compare>
#include <cstdint>
#include <map>
#include <optional>
#include <vector>

#include "kernels/tape/tape.hpp"

namespace fusegrad::engine {

using kernels::Kind;
using kernels::Op;

/// What a cost is differentiated with respect to. The parameters go with the target.
enum class Side : std::uint8_t { estimate = 1, target = 2 };

/// The operations of an expression, each one once, and each after its operands.
class Graph {
 public:
  using Id = int;
  static constexpr Id kNone = -1;

  struct Node {
    Op op;
    Id a = kNone;
    Id b = kNone;
    int index = 0;

    auto operator<=>(const Node&) const = default;
  };

  /// Numbers from `parameter_count` on are literals.
  explicit Graph(int parameter_count) : parameter_count_(parameter_count) {}

  /// The node that exists already, if there is one.
  Id make(Op op, Id a = kNone, Id b = kNone) { return intern({op, a, b}); }
  Id leaf(Op op, int index) { return intern({.op = op, .index = index}); }
  Id literal(double value);

  // These pick the operation by their operands' kinds, and leave out what is needless.

  Id add(Id a, Id b);
  Id negate(Id x) { return scale(literal(-1), x); }
  Id subtract(Id a, Id b) { return add(a, negate(b)); }
  Id scale(Id number, Id x);
  Id divide(Id x, Id number);
  Id power(Id base, Id exponent);

  /// The product A x and the solution A⁻¹x, where x is a vector or a matrix.
  Id times(Id matrix, Id x);
  Id solve(Id matrix, Id x);

  /// The sum of the products of their entries.
  Id inner(Id a, Id b);
  Id outer(Op op, Id u, Id v);
  Id transpose(Id matrix);
  Id inverse(Id matrix);
  Id log_det(Id matrix);
  Id as_square(Id matrix) { return kind(matrix) == Kind::square ? matrix : make(Op::unpack, matrix); }
  Id as_symmetric(Id matrix) {
    return kind(matrix) == Kind::square ? make(Op::symmetric_part, matrix) : matrix;
  }

  [[nodiscard]] Node operator[](Id id) const { return nodes_[id]; }
  [[nodiscard]] Id size() const { return static_cast<Id>(nodes_.size()); }
  [[nodiscard]] Kind kind(Id id) const { return kind_of(nodes_[id].op); }
  [[nodiscard]] std::optional<double> literal_value(Id id) const;
  [[nodiscard]] const std::vector<double>& literals() const { return literals_; }

  [[nodiscard]] int parameter_count() const { return parameter_count_; }
  [[nodiscard]] bool depends_on(Id id, Side side) const {
    return (sides_of(id) & static_cast<unsigned>(side)) != 0;
  }

 private:
  Id intern(Node node);

  /// Returns the sides that a node depends on, as bits.
  [[nodiscard]] unsigned sides_of(Id id) const { return id != kNone ? sides_[id] : 0; }

  /// A factorisation of a symmetric matrix, or the matrix itself if it is one.
  Id factor(Id matrix) { return kind(matrix) == Kind::factor ? matrix : make(Op::cholesky, matrix); }

  int parameter_count_;
  std::vector<Node> nodes_;
  std::vector<unsigned> sides_;
  std::map<Node, Id> ids_;
  std::vector<double> literals_;
  std::map<std::uint64_t, int> literal_numbers_;  // By their bits, which tell 0 from −0
};

}  // namespace fusegrad::engine
