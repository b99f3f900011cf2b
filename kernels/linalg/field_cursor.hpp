#pragma once

#include <array>
#include <cstddef>
#include <type_traits>

#include "kernels/linalg/array.hpp"

namespace fusegrad::kernels {

/// Walks the fields of a summary, and loads or stores each in turn in the lanes' rows of an array.
template <bool Store>
struct FieldCursor {
  double* next;
  const Index* rows;
  std::size_t row_size;

  template <class Lane>
  FUSEGRAD_KERNEL void operator()(Lane& field) {
    if constexpr (std::is_arithmetic_v<Lane>) {  // Each thread of a team or a crew has it.
      Lane& stored = *reinterpret_cast<Lane*>(next++ + rows[0] * row_size);
      if constexpr (Store)
        FUSEGRAD_ONCE(crew) stored = field;
      if constexpr (!Store) field = stored;
    } else {
      move(&field, Fixed<1>(1));
    }
  }

  template <class Lane, class Dim, class Shape>
  FUSEGRAD_KERNEL void operator()(Array<Lane, Dim, Shape>& field) {
    move_array(*this, field);
  }

  template <class Lane>
  FUSEGRAD_PRIMITIVE void move(Lane* values, auto count) {
    auto* base = reinterpret_cast<RealOf<Lane>*>(next);
    const std::size_t stride = row_size * sizeof(double) / sizeof(RealOf<Lane>);
    if constexpr (Store) {
      Lanes<Lane>::store(base, rows, stride, count, values);
    } else {
      Lanes<Lane>::load(base, rows, stride, count, values);
    }
    next += count;
  }
};

template <bool Store, class Lane, class Dim, class Shape>
FUSEGRAD_KERNEL void move_array(FieldCursor<Store>& cursor, Array<Lane, Dim, Shape>& field) {
  using Count = std::conditional_t<Dim::kFixed, Fixed<Shape::size(Dim::kCapacity)>, int>;
  cursor.move(&field[0], Count(field.size()));
}

template <class Summary, std::size_t Width>
// NOLINTNEXTLINE(readability-non-const-parameter): the cursor that stores has the same member.
FUSEGRAD_KERNEL void load_fields(Summary& summary, double* base, const std::array<Index, Width>& rows,
                                 std::size_t row_size) {
  summary.each_field(FieldCursor<false>{base, rows.data(), row_size});
}

}  // namespace fusegrad::kernels
