/// Eigen's vectors and matrices as inputs, in either storage order, and results as Eigen maps.
///
///     struct Sighting { Eigen::Vector3d position; Eigen::Matrix3d noise; int object; };
///     const auto found = plan.run(runtime, {.mean = fusegrad::members(seen, &Sighting::position),
///                                           .cov = fusegrad::members(seen, &Sighting::noise),
///                                           .group = fusegrad::members(seen, &Sighting::object)});
///     const Eigen::Vector3d first = fusegrad::vector_at<3>(found.fused_mean, 0);
///
/// A vector or a matrix converts to a `View` of one item, and a `std::vector` of them to a view of many. A
/// vector also serves where each item is one number, as for `time`.
#pragma once

#include <algorithm>
#include <concepts>
#include <cstddef>
#include <ranges>
#include <stdexcept>
#include <string>
#include <type_traits>

#include <Eigen/Core>

#include "fusegrad/view.hpp"

namespace fusegrad {

/// A matrix, a map or a block of one. An expression such as `a + b` has no numbers to view.
template <class Type>
concept EigenArray =
    std::derived_from<Type, Eigen::DenseBase<Type>> && (Type::Flags & Eigen::DirectAccessBit) != 0;

/// One whose numbers lie inside its own object.
template <class Type>
concept FixedEigenArray = EigenArray<Type> && std::derived_from<Type, Eigen::PlainObjectBase<Type>> &&
                          Type::SizeAtCompileTime != Eigen::Dynamic;

template <EigenArray Type>
struct ViewOf<Type> {
  using Scalar = std::remove_const_t<typename Type::Scalar>;

  static View<Scalar> from(const Type& array) {
    return View<Scalar>(ViewLayout{.first = array.data(),
                                   .size = static_cast<std::size_t>(array.size()),
                                   .height = static_cast<int>(array.rows()),
                                   .width = static_cast<int>(array.cols()),
                                   .steps = {.item = static_cast<int>(array.size()),
                                             .row = static_cast<int>(array.rowStride()),
                                             .column = static_cast<int>(array.colStride())},
                                   .is_given = true});
  }
};

template <EigenArray Type>
struct ItemOf<Type> : ViewOf<Type> {
  static_assert(FixedEigenArray<Type>,
                "a member's numbers must lie inside its struct, so give it a fixed size");
};

template <std::ranges::contiguous_range Range>
  requires FixedEigenArray<std::ranges::range_value_t<Range>>
struct ViewOf<Range> {
  static auto from(const Range& arrays) {
    return view_of_each(arrays, [](const auto& array) -> const auto& { return array; });
  }
};

/// A vector for each column of a matrix, such as an `Eigen::Matrix3Xd`.
template <EigenArray Type>
auto each_column(const Type& matrix) {
  auto view = ViewOf<Type>::from(matrix);
  view.width = 0;
  view.steps = {.item = view.steps.column, .row = view.steps.row};
  return view;
}

/// A vector for each row.
template <EigenArray Type>
auto each_row(const Type& matrix) {
  return each_column(matrix.transpose());
}

namespace detail {

/// Returns where an item of a result starts. Throws if there is none, or if it has another shape.
template <int Rows, int Columns, class T>
const T* item_at(const Values<T>& values, std::size_t item) {
  const int height = std::max(values.height, 1);
  const int width = std::max(values.width, 1);
  if ((Rows != Eigen::Dynamic && Rows != height) || (Columns != Eigen::Dynamic && Columns != width))
    throw std::invalid_argument("the items of this result are " + std::to_string(height) + " × " +
                                std::to_string(width));
  if (item >= values.size() / (height * width))
    throw std::out_of_range("this result has no item " + std::to_string(item));
  return values.data() + item * height * width;
}

}  // namespace detail

// A map lasts as long as its result. Each of these throws if the result has no such item, or other sizes.

template <int Rows = Eigen::Dynamic, class T>
auto vector_at(const Values<T>& values, std::size_t item) {
  return Eigen::Map<const Eigen::Matrix<T, Rows, 1>>(detail::item_at<Rows, 1>(values, item),
                                                     std::max(values.height, 1));
}

template <int Rows = Eigen::Dynamic, int Columns = Rows, class T>
auto matrix_at(const Values<T>& values, std::size_t item) {
  constexpr int kOrder = Columns == 1 && Rows != 1 ? Eigen::ColMajor : Eigen::RowMajor;
  return Eigen::Map<const Eigen::Matrix<T, Rows, Columns, kOrder>>(
      detail::item_at<Rows, Columns>(values, item), std::max(values.height, 1), std::max(values.width, 1));
}

/// All the vectors of a result, as the columns of one matrix. Numbers make one row.
template <int Rows = Eigen::Dynamic, class T>
auto as_columns(const Values<T>& values) {
  const auto height = static_cast<Eigen::Index>(Rows != Eigen::Dynamic ? Rows : std::max(values.height, 1));
  return Eigen::Map<const Eigen::Matrix<T, Rows, Eigen::Dynamic>>(
      values.empty() ? nullptr : detail::item_at<Rows, 1>(values, 0), height, std::ssize(values) / height);
}

}  // namespace fusegrad
