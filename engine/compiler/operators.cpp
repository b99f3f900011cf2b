#include "engine/compiler/operators.hpp"

#include <algorithm>
#include <array>

namespace fusegrad::engine {
namespace {

using enum Shape;
using Id = Graph::Id;

bool is_vector(Value x) { return x.shape == column || x.shape == row; }

Value multiply(Graph& graph, Value a, Value b) {
  if (a.shape == number) return {graph.scale(a.id, b.id), b.shape};
  if (b.shape == number) return {graph.scale(b.id, a.id), a.shape};
  if (a.shape == matrix && b.shape != row) return {graph.times(a.id, b.id), b.shape};
  if (a.shape == row && b.shape == matrix) return {graph.times(graph.transpose(b.id), a.id), row};
  if (a.shape == row && b.shape == column) return {graph.inner(a.id, b.id)};
  if (a.shape == column && b.shape == row) return {graph.outer(Op::outer_square, a.id, b.id), matrix};
  throw ShapeError{"cannot take " + describe(a.shape) + " times " + describe(b.shape) +
                   (a.shape == b.shape ? "; for their inner product write dot(a, b)"
                                       : "; is a transpose (') missing or surplus?")};
}

struct Function {
  std::string_view name;
  std::string_view takes;
  std::size_t arity;
  Op op = Op::number;  ///< For those on numbers
};

constexpr std::array kFunctions{
    Function{"dot", "two vectors, or two matrices", 2},
    Function{"solve", "a matrix, and then a vector or matrix", 2},
    Function{"inv", "a matrix", 1},
    Function{"trace", "a matrix", 1},
    Function{"logdet", "a matrix", 1},
    Function{"exp", "a number", 1, Op::exp},
    Function{"log", "a number", 1, Op::log},
    Function{"sqrt", "a number", 1, Op::sqrt},
    Function{"sin", "a number", 1, Op::sin},
    Function{"cos", "a number", 1, Op::cos},
    Function{"sinc", "a number", 1, Op::sinc},
    Function{"atan2", "two numbers", 2, Op::atan2},
    Function{"tanh", "a number", 1, Op::tanh},
    Function{"abs", "a number", 1, Op::abs},
    Function{"min", "two numbers", 2, Op::max},
    Function{"max", "two numbers", 2, Op::max},
    Function{"softplus", "a number", 1, Op::softplus},
};

/// Nothing if the shapes do not fit. With one argument, `a` and `b` are both it.
std::optional<Value> call(Graph& graph, const Function& function, Value a, Value b) {
  const std::string_view name = function.name;
  if (function.op != Op::number) {
    if (a.shape != number || b.shape != number) return {};
    if (name == "sinc") return Value{graph.make(Op::sinc, a.id, graph.literal(0))};
    if (name != "min") return Value{graph.make(function.op, a.id, function.arity == 2 ? b.id : Graph::kNone)};
    const Id first = graph.negate(a.id);
    return Value{graph.negate(graph.make(Op::max, first, graph.negate(b.id)))};
  }
  if (name == "dot" && ((is_vector(a) && is_vector(b)) || (a.shape == matrix && b.shape == matrix)))
    return Value{graph.inner(a.id, b.id)};
  if (a.shape != matrix) return {};
  if (name == "solve" && (b.shape == column || b.shape == matrix))
    return Value{graph.solve(a.id, b.id), b.shape};
  if (name == "inv") return Value{graph.inverse(a.id), matrix};
  if (name == "trace") return Value{graph.inner(graph.make(Op::identity), a.id)};
  if (name == "logdet") return Value{graph.log_det(a.id)};
  return {};
}

}  // namespace

std::string describe(Shape shape) {
  return std::array{"a number", "a vector", "a transposed vector", "a matrix"}[static_cast<int>(shape)];
}

Value apply_operator(Graph& graph, char symbol, Value a, Value b) {
  const auto refuse = [&](const char* word, const char* advice = "") {
    return ShapeError{"cannot take " + describe(a.shape) + word + describe(b.shape) + advice};
  };
  switch (symbol) {
    case '*': return multiply(graph, a, b);
    case '/':
      if (b.shape != number) throw refuse(" over ", b.shape == matrix ? "; use solve or inv" : "");
      return {graph.divide(a.id, b.id), a.shape};
    case '^':
      if (a.shape != number || b.shape != number)
        throw refuse(" to the power of ", "; write S*S, inv(S) or dot(e, e)");
      return {graph.power(a.id, b.id)};
    default:
      if (a.shape != b.shape) throw refuse(symbol == '+' ? " plus " : " minus ");
      return {symbol == '+' ? graph.add(a.id, b.id) : graph.subtract(a.id, b.id), a.shape};
  }
}

Value transposed(Graph& graph, Value x) {
  if (is_vector(x)) return {x.id, x.shape == row ? column : row};
  return {graph.transpose(x.id), x.shape};
}

Value element(Graph& graph, Value x, const std::vector<int>& indices) {
  if (x.shape == number) throw ShapeError{"a number has no entries"};
  if (indices.size() != (x.shape == matrix ? 2U : 1U)) {
    throw ShapeError{x.shape == matrix ? "a matrix takes two indices, as in S[0,1]"
                                       : "a vector takes one index, as in m[0]"};
  }
  const Id vector = x.shape == matrix ? graph.times(x.id, graph.leaf(Op::unit, indices[1])) : x.id;
  return {graph.inner(graph.leaf(Op::unit, indices[0]), vector)};
}

std::vector<std::string> function_names() {
  std::vector<std::string> names(kFunctions.size());
  std::ranges::transform(kFunctions, names.begin(), &Function::name);
  return names;
}

Value apply_function(Graph& graph, std::string_view name, std::span<const Value> arguments) {
  const Function& function = *std::ranges::find(kFunctions, name, &Function::name);
  if (arguments.size() == function.arity) {
    if (const auto result = call(graph, function, arguments.front(), arguments.back())) return *result;
  }
  std::string given;
  for (const Value& argument : arguments)
    given.append(given.empty() ? "" : " and ").append(describe(argument.shape));
  throw ShapeError{std::string(name).append(" takes ").append(function.takes).append(", not ").append(given)};
}

}  // namespace fusegrad::engine
