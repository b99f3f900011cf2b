/// A port is a named input or output of an operation. docs/library.md lists them.
#pragma once

#include <cstdint>
#include <string_view>

#include "fusegrad/numbers.hpp"

namespace fusegrad {

enum class PortRole : std::uint8_t {
  input,
  setting,  ///< The port is part of the `Operation`, and has only a gradient.
  output,
  optional_output,  ///< The port is computed only if it is named.
};

/// What a port has one row for. An input may instead have one row for all.
enum class PortRows : std::uint8_t {
  item,
  group,
  sender,
  target,  ///< A row of a table of targets
  pair,    ///< An item and a target
  none,
};

struct PortInfo {
  std::string_view name;
  PortRole role;
  VarType type;
  int rank;  ///< How many axes one row has
  bool differentiable;
  PortRows rows;
  PortRows gradient_rows;
  /// The port whose numbers pick this port's rows. If a call has that port, `picked_rows` replaces `rows`.
  std::string_view picked_by;
  PortRows picked_rows;
  bool is_covariance;
};

}  // namespace fusegrad
