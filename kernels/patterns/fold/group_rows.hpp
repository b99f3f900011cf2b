#pragma once

#include <cstddef>
#include <type_traits>

#include "kernels/linalg/rows.hpp"

namespace fusegrad::kernels {

/// The largest d at which a fold takes its members in input order. Above it, moving a group's row into a lane
/// and back takes longer than fetching a member from a random place.
template <class Real>
inline constexpr int kMostScatteredDim = std::is_same_v<Real, double> ? 3 : 2;

/// Rounds a count of doubles up to whole blocks of a transposition.
constexpr int in_whole_blocks(std::size_t count) { return static_cast<int>((count + 3) / 4 * 4); }

/// A row of doubles for each group, which holds any struct that has `each_field`. The fields lie together, so
/// a group at a random place costs few cache lines, and they move in one transposition.
struct GroupRows {
  static constexpr int kLargestRow = 24;  ///< The result of a `RoundTrip` at d = 3

  double* base;
  std::size_t stride;

  template <class Lane, class Fields>
  FUSEGRAD_KERNEL void load(const Rows<Lane>& groups, Fields& fields) const {
    Wide<Lane> row[kLargestRow];
    Lanes<Wide<Lane>>::load(base, groups.data(), stride, length_of<Lane>(fields), row);
    each_number<Lane>(fields, [&]<class Number>(Number& number, int at) {
      if constexpr (std::is_same_v<Number, Lane>) {
        number = narrow<Lane>(row[at]);
      } else {
        number = row[at];
      }
    });
  }

  template <class Lane, class Fields>
  FUSEGRAD_KERNEL void store(const Rows<Lane>& groups, Fields& fields) const {
    Wide<Lane> row[kLargestRow];
    const int count = each_number<Lane>(fields, [&]<class Number>(const Number& number, int at) {
      if constexpr (std::is_same_v<Number, Lane>) {
        row[at] = widen(number);
      } else {
        row[at] = number;
      }
    });
    FUSEGRAD_FOR(at, count, in_whole_blocks(count)) row[at] = Wide<Lane>{};
    Lanes<Wide<Lane>>::store(base, groups.data(), stride, in_whole_blocks(count), row);
  }

  /// Prefetches the rows of half a tile of groups, as far as `fields` takes them.
  template <class Lane, class Fields>
  FUSEGRAD_KERNEL void prefetch_half(const Index* groups, Fields& fields) const {
    const int length = length_of<Lane>(fields);
    FUSEGRAD_EACH(lane, kWidth<Lane> / 2) {
      FUSEGRAD_FOR(line, 0, (length + 7) / 8)
        __builtin_prefetch(base + groups[lane] * stride + 8 * line, 0, kFirstCache);
    }
  }

 private:
  /// Calls `visit(number, position)` for each number of the fields, and returns how many there are.
  template <class Lane, class Fields, class Visitor>
  static FUSEGRAD_KERNEL int each_number(Fields& fields, const Visitor& visit) {
    int at = 0;
    fields.each_field([&](auto& field) {
      if constexpr (requires { field.size(); }) {
        FUSEGRAD_FOR(k, 0, field.size()) visit(field[k], at++);
      } else {
        visit(field, at++);
      }
    });
    return at;
  }

  template <class Lane, class Fields>
  static FUSEGRAD_KERNEL int length_of(Fields& fields) {
    return in_whole_blocks(each_number<Lane>(fields, [](auto& /*number*/, int /*at*/) {}));
  }
};

}  // namespace fusegrad::kernels
