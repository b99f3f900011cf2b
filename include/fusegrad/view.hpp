/// The arrays of the typed calls: a `View` of the caller's numbers goes in, and `Values` come out.
#pragma once

#include <concepts>
#include <cstddef>
#include <functional>
#include <ranges>
#include <type_traits>
#include <utility>
#include <vector>

namespace fusegrad {

/// Where the numbers of some items lie, whatever their type. An item is a number, a vector or a matrix.
struct ViewLayout {
  /// The distances from an item, a row and a column to the next, in numbers. All 0 means packed, row by row.
  struct Steps {
    int item = 0;
    int row = 0;
    int column = 0;

    bool operator==(const Steps&) const = default;
  };

  const void* first = nullptr;  ///< Null if the number is `own`
  std::size_t size = 0;         ///< The numbers of all items
  double own = 0;               ///< A single number that the view holds itself
  int height = 0;               ///< An item's height, or 0 if the other arrays must show it
  int width = 0;                ///< An item's width if it is a matrix, or 0
  Steps steps{};
  bool is_given = false;

  [[nodiscard]] const void* data() const { return first != nullptr ? first : &own; }
};

/// A specialisation with `static View<T> from(const Type&)` lets a type convert to a view. fusegrad/eigen.hpp
/// has those for Eigen.
template <class Type>
struct ViewOf {};

template <class Type>
concept Viewable = requires(const Type& value) { ViewOf<std::remove_cvref_t<Type>>::from(value); };

template <class Range, class T>
concept RangeOf = std::ranges::contiguous_range<Range> &&
                  std::same_as<std::ranges::range_value_t<Range>, T> && !Viewable<Range>;

/// The caller's numbers, which must outlive the call. It holds one item for all, or one for each.
///
///     {.mean = {means, 2}, .cov = covariances, .time = times, .process_noise = 0.1}
template <class T>
struct View : ViewLayout {
  View() = default;
  explicit View(const ViewLayout& layout) : ViewLayout(layout) {}

  /// Packed items: numbers, vectors of `height` numbers, or row-major matrices. `mean` needs its height, and
  /// so does any array whose size no other shows.
  template <RangeOf<T> Range>
  View(const Range& values, int its_height = 0, int its_width = 0)
      : ViewLayout{.first = std::ranges::data(values),
                   .size = std::ranges::size(values),
                   .height = its_height,
                   .width = its_width,
                   .is_given = true} {}

  View(double one)
    requires std::same_as<T, double>
      : ViewLayout{.size = 1, .own = one, .is_given = true} {}

  template <Viewable Type>
    requires std::same_as<decltype(ViewOf<Type>::from(std::declval<Type>())), View>
  View(const Type& value) : View(ViewOf<Type>::from(value)) {}
};

/// A result: its items one after another, and matrices row by row.
template <class T>
struct Values : std::vector<T> {
  int height = 0;  ///< The height of an item that is a vector or a matrix, or 0
  int width = 0;   ///< The width of an item that is a matrix, or 0
};

template <class T>
struct ViewOf<Values<T>> {
  static View<T> from(const Values<T>& values) {
    return {static_cast<const std::vector<T>&>(values), values.height, values.width};
  }
};

/// The view of one item that lies inside its own object: a number, or an array of numbers. fusegrad/eigen.hpp
/// adds Eigen's fixed sizes.
template <class Type>
struct ItemOf {
  static auto from(const Type& item) {
    if constexpr (std::is_arithmetic_v<Type>) {
      return View<Type>(ViewLayout{.first = &item, .size = 1, .is_given = true});
    } else {
      static_assert(
          std::is_bounded_array_v<Type> || requires { typename std::tuple_size<Type>::type; },
          "a member's numbers must lie inside its struct");
      return View<std::ranges::range_value_t<Type>>(item, static_cast<int>(std::ranges::size(item)));
    }
  }
};

/// The item `part(whole)` of each of some objects, in place.
template <std::ranges::contiguous_range Wholes, class Part>
auto view_of_each(const Wholes& wholes, const Part& part) {
  using Whole = std::ranges::range_value_t<Wholes>;
  using Item = std::remove_cvref_t<std::invoke_result_t<Part, const Whole&>>;
  static const Item kNone{};  // This item shows the shape of an empty batch.
  const std::size_t count = std::ranges::size(wholes);
  return [count]<class T>(View<T> view) {
    static_assert(sizeof(Whole) % sizeof(T) == 0, "the members of packed structs are not aligned");
    view.size *= count;
    if (view.steps == ViewLayout::Steps()) view.steps.row = 1;
    view.steps.item = sizeof(Whole) / sizeof(T);
    return view;
  }(ItemOf<Item>::from(count > 0 ? std::invoke(part, *std::ranges::data(wholes)) : kNone));
}

/// One member of each struct, in place.
///
///     {.mean = members(seen, &Sighting::position), .group = members(seen, &Sighting::object)}
template <std::ranges::contiguous_range Structs, class Member, class Struct>
auto members(const Structs& structs, Member Struct::* member) {
  return view_of_each(structs, member);
}

}  // namespace fusegrad
