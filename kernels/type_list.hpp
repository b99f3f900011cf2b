#pragma once

#include <cstddef>
#include <type_traits>

namespace fusegrad::kernels {

template <class... Types>
struct TypeList {
  template <class Type>
  static constexpr std::size_t index_of() {
    static_assert((std::is_same_v<Type, Types> || ...));
    std::size_t index = 0;
    static_cast<void>(((std::is_same_v<Type, Types> || (++index, false)) || ...));
    return index;
  }

  /// Calls `action(Type{})` for the type at `index`.
  template <class Action>
  static void visit(std::size_t index, const Action& action) {
    std::size_t position = 0;
    ((position++ == index ? action(Types{}) : void()), ...);
  }
};

}  // namespace fusegrad::kernels
