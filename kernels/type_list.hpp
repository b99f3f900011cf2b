#pragma once

#include <cstddef>
#include <type_traits>

namespace fusegrad::kernels {

template <std::size_t Position, class First, class... Rest>
constexpr auto type_at() {
  if constexpr (Position == 0) {
    return std::type_identity<First>{};
  } else {
    return type_at<Position - 1, Rest...>();
  }
}

template <class... Types>
struct TypeList {
  template <std::size_t Position>
  using At = typename decltype(type_at<Position, Types...>())::type;

  template <class Type>
  static constexpr bool kHas = (std::is_same_v<Type, Types> || ...);

  template <class Type>
  static constexpr std::size_t index_of() {
    static_assert(kHas<Type>);
    std::size_t index = 0;
    static_cast<void>(((std::is_same_v<Type, Types> || (++index, false)) || ...));
    return index;
  }

  /// Calls `action(Type{})` for the type at `index`.
  template <class Action>
  static void visit(std::size_t index, const Action& action) {
    std::size_t position = 0;
    static_cast<void>(((position++ == index && (action(Types{}), true)) || ...));
  }

  /// Like `visit`, with `std::type_identity<Type>`, for types that are not made from nothing.
  template <class Action>
  static void visit_type(std::size_t index, const Action& action) {
    TypeList<std::type_identity<Types>...>::visit(index, action);
  }

  template <class... More>
  constexpr TypeList<Types..., More...> operator+(TypeList<More...> /*other*/) const {
    return {};
  }

  /// The list of `Template<Type, Argument>`.
  template <template <class, class> class Template, class Argument>
  using Each = TypeList<Template<Types, Argument>...>;
};

template <class... Lists>
using Joined = decltype((Lists{} + ...));

}  // namespace fusegrad::kernels
