#pragma once

#include <cstddef>

namespace fusegrad::kernels {

template <class... Types>
struct TypeList {
  /// Calls `action(Type{})` for the type at `index`.
  template <class Action>
  static void visit(std::size_t index, const Action& action) {
    std::size_t position = 0;
    ((position++ == index ? action(Types{}) : void()), ...);
  }
};

}  // namespace fusegrad::kernels
