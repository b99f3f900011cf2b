#pragma once

#include <cstddef>
#include <type_traits>
#include <utility>

#include "kernels/linalg/rows.hpp"

namespace fusegrad::kernels {

/// The largest d at which a fold takes its members in input order. Above it, moving a group's row into a lane
/// and back takes longer than fetching a member from a random place.
template <class Real>
inline constexpr int kMostScatteredDim = std::is_same_v<Real, double> ? 4 : 3;

/// So many numbers move in one transposition.
inline constexpr int kRowBlock = 4;

constexpr int in_whole_blocks(std::size_t count) {
  return static_cast<int>((count + kRowBlock - 1) / kRowBlock * kRowBlock);
}

/// A row for each group, which holds any struct that has `each_field`. The fields lie together, so a group at
/// a random place costs few cache lines. Those in float64 come first, and then any in float32.
struct GroupRows {
  static constexpr int kLargestRow = 36;  ///< The result of a `RoundTrip` at d = 4

  /// A row of this many doubles or more may lack the fields of its last block, which then load as 0. That
  /// keeps a summary at d = 3 in two cache lines.
  static constexpr int kShortestCutRow = 16;

  double* base;
  std::size_t stride;

  template <class Lane, class Fields>
  FUSEGRAD_KERNEL void load(const Rows<Lane>& groups, Fields& fields) const {
    load_numbers<Wide<Lane>>(base, groups.data(), fields);
    if constexpr (kHasFloats<Lane>)
      load_numbers<Lane>(reinterpret_cast<float*>(base + length_of<Wide<Lane>>(fields)), groups.data(),
                         fields);
  }

  template <class Lane, class Fields>
  FUSEGRAD_KERNEL void store(const Rows<Lane>& groups, Fields& fields) const {
    store_numbers<Wide<Lane>>(base, groups.data(), fields);
    if constexpr (kHasFloats<Lane>)
      store_numbers<Lane>(reinterpret_cast<float*>(base + length_of<Wide<Lane>>(fields)), groups.data(),
                          fields);
  }

  /// Prefetches the rows of half a tile of groups, as far as `fields` takes them.
  template <class Lane, class Fields>
  FUSEGRAD_KERNEL void prefetch_half(const Index* groups, Fields& fields) const {
    const int length = length_of<Wide<Lane>>(fields) + (kHasFloats<Lane> ? length_of<Lane>(fields) / 2 : 0);
    FUSEGRAD_EACH(lane, kWidth<Lane> / 2) {
      FUSEGRAD_FOR(line, 0, (length + 7) / 8) {
        if (holds<double>(8 * line))
          __builtin_prefetch(base + groups[lane] * stride + 8 * line, 0, kFirstCache);
      }
    }
  }

 private:
  template <class Lane>
  static constexpr bool kHasFloats = std::is_same_v<RealOf<Lane>, float>;

  /// Whether the rows have this position, among their numbers of one type.
  template <class Real>
  [[nodiscard]] FUSEGRAD_KERNEL bool holds(int position) const {
    return std::is_same_v<Real, float> || position < kShortestCutRow || std::cmp_less(position, stride);
  }

  template <class Number, class Real, class Fields>
  FUSEGRAD_KERNEL void load_numbers(const Real* start, const Index* groups, Fields& fields) const {
    const std::size_t step = kHasFloats<Number> ? 2 * stride : stride;
    const int length = length_of<Number>(fields);
    const int last = length - kRowBlock;
    Number row[kLargestRow];
    if (holds<Real>(last)) {
      Lanes<Number>::load(start, groups, step, length, row);
    } else {
      Lanes<Number>::load(start, groups, step, last, row);
      FUSEGRAD_FOR(at, last, length) row[at] = Number{};
    }
    each_number<Number>(fields, [&](Number& number, int at) { number = row[at]; });
  }

  template <class Number, class Real, class Fields>
  FUSEGRAD_KERNEL void store_numbers(Real* start, const Index* groups, Fields& fields) const {
    const std::size_t step = kHasFloats<Number> ? 2 * stride : stride;
    const int length = length_of<Number>(fields);
    const int last = length - kRowBlock;
    Number row[kLargestRow];
    const int count = each_number<Number>(fields, [&](const Number& number, int at) { row[at] = number; });
    FUSEGRAD_FOR(at, count, length) row[at] = Number{};
    if (holds<Real>(last)) {
      Lanes<Number>::store(start, groups, step, length, row);
    } else {
      Lanes<Number>::store(start, groups, step, last, row);
    }
  }

  /// Calls `visit(number, position)` for each number of one type in the fields, and returns how many there
  /// are.
  template <class Number, class Fields, class Visitor>
  static FUSEGRAD_KERNEL int each_number(Fields& fields, const Visitor& visit) {
    int at = 0;
    fields.each_field([&]<class Field>(Field& field) {
      if constexpr (std::is_same_v<Field, Number>) {
        visit(field, at++);
      } else if constexpr (requires { visit(field[field.size()], 0); }) {
        FUSEGRAD_FOR(k, 0, field.size()) visit(field[k], at++);
      }
    });
    return at;
  }

  template <class Number, class Fields>
  static FUSEGRAD_KERNEL int length_of(Fields& fields) {
    return in_whole_blocks(each_number<Number>(fields, [](Number& /*number*/, int /*at*/) {}));
  }
};

}  // namespace fusegrad::kernels
