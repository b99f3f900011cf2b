/// What the operators and functions of an expression take and give.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "engine/compiler/graph.hpp"

namespace fusegrad::engine {

enum class Shape : std::uint8_t { number, column, row, matrix };

struct Value {
  Graph::Id id;
  Shape shape = Shape::number;
};

/// Operands that do not fit. The parser adds where.
struct ShapeError {
  std::string cause;
};

/// Names a shape with its article, as in "a matrix".
std::string describe(Shape shape);

/// `symbol` is one of + - * / ^.
Value apply_operator(Graph& graph, char symbol, Value a, Value b);
Value transposed(Graph& graph, Value x);
Value element(Graph& graph, Value x, const std::vector<int>& indices);

std::vector<std::string> function_names();
Value apply_function(Graph& graph, std::string_view name, std::span<const Value> arguments);

}  // namespace fusegrad::engine
