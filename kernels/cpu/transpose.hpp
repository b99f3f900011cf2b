/// Moves numbers between row-major arrays and SIMD vectors that hold one row in each lane.
///
/// Every instruction set shuffles cheaply within a 16-byte block, and moves whole blocks to and from
/// memory for free. So rows are read a block at a time, and transposed block by block.
#pragma once

#include <cstddef>
#include <cstring>
#include <type_traits>
#include <utility>

#include "kernels/linalg/lane.hpp"

#define FUSEGRAD_SIMD __attribute__((always_inline)) inline

namespace fusegrad::kernels {

// GCC drops the attribute from a bare alias template that is passed as a template argument.
template <class Real, int Width>
struct SimdType {
  using Type [[gnu::vector_size(Width * sizeof(Real))]] = Real;
};

template <class Real, int Width>
using Simd = typename SimdType<Real, Width>::Type;

template <class V>
using ElementOf = std::remove_cvref_t<decltype(std::declval<V>()[0])>;

template <class V>
inline constexpr int kElements = sizeof(V) / sizeof(ElementOf<V>);

template <class V>
inline constexpr int kBlock = 16 / sizeof(ElementOf<V>);

template <class V>
using HalfOf = Simd<ElementOf<V>, kElements<V> / 2>;

template <int Which, class V, int... I>
FUSEGRAD_SIMD HalfOf<V> half(V x, std::integer_sequence<int, I...> /*lanes*/) {
  return __builtin_shufflevector(x, x, (Which * kElements<V> / 2 + I)...);
}

template <int Which, class V>
FUSEGRAD_SIMD HalfOf<V> half(V x) {
  return half<Which>(x, std::make_integer_sequence<int, kElements<V> / 2>{});
}

template <class V, int... I>
FUSEGRAD_SIMD auto join(V low, V high, std::integer_sequence<int, I...> /*lanes*/) {
  return __builtin_shufflevector(low, high, I...);
}

template <class V>
FUSEGRAD_SIMD auto join(V low, V high) {
  return join(low, high, std::make_integer_sequence<int, 2 * kElements<V>>{});
}

/// In each block, alternates the elements of the first or second half of `a` and `b`.
template <int Which, class V, int... I>
FUSEGRAD_SIMD V interleave(V a, V b, std::integer_sequence<int, I...> /*lanes*/) {
  constexpr int kSize = kBlock<V>;
  return __builtin_shufflevector(
      a, b, (I % 2 * kElements<V> + I / kSize * kSize + (Which * kSize + I % kSize) / 2)...);
}

/// Transposes the square that `kBlock<V>` vectors form in each block.
template <class V>
FUSEGRAD_SIMD void transpose_blocks(const V* in, V* out) {
  constexpr std::make_integer_sequence<int, kElements<V>> kLanes;
  if constexpr (kBlock<V> == 2) {
    out[0] = interleave<0>(in[0], in[1], kLanes);
    out[1] = interleave<1>(in[0], in[1], kLanes);
  } else {
    const V even[] = {interleave<0>(in[0], in[2], kLanes), interleave<1>(in[0], in[2], kLanes)};
    const V odd[] = {interleave<0>(in[1], in[3], kLanes), interleave<1>(in[1], in[3], kLanes)};
    out[0] = interleave<0>(even[0], odd[0], kLanes);
    out[1] = interleave<1>(even[0], odd[0], kLanes);
    out[2] = interleave<0>(even[1], odd[1], kLanes);
    out[3] = interleave<1>(even[1], odd[1], kLanes);
  }
}

/// Block b of the result is read from `starts[b * kBlock<V>] + offset`.
template <class V>
FUSEGRAD_SIMD V load_blocks(const ElementOf<V>* const* starts, int offset) {
  if constexpr (kElements<V> == kBlock<V>) {
    V block;
    std::memcpy(&block, starts[0] + offset, sizeof block);
    return block;
  } else {
    return join(load_blocks<HalfOf<V>>(starts, offset),
                load_blocks<HalfOf<V>>(starts + kElements<V> / 2, offset));
  }
}

template <class V>
FUSEGRAD_SIMD void store_blocks(ElementOf<V>* const* starts, int offset, V x) {
  if constexpr (kElements<V> == kBlock<V>) {
    std::memcpy(starts[0] + offset, &x, sizeof x);
  } else {
    store_blocks(starts, offset, half<0>(x));
    store_blocks(starts + kElements<V> / 2, offset, half<1>(x));
  }
}

/// Where block number `block` of a row of `count` starts. The last steps back so as not to pass the end.
template <class V>
FUSEGRAD_SIMD int block_offset(int block, int count) {
  return min(block * kBlock<V>, count - kBlock<V>);
}

template <class V>
FUSEGRAD_SIMD void load_rows(const ElementOf<V>* base, const Index* rows, std::size_t stride, int count,
                             V* out) {
  const ElementOf<V>* starts[kElements<V>];
  FUSEGRAD_FOR(lane, 0, kElements<V>) starts[lane] = base + rows[lane] * stride;
  if (count < kBlock<V>) {
    FUSEGRAD_FOR(j, 0, count) {
      V column{};
      FUSEGRAD_FOR(lane, 0, kElements<V>) column[lane] = starts[lane][j];
      out[j] = column;
    }
    return;
  }
  FUSEGRAD_FOR(block, 0, (count + kBlock<V> - 1) / kBlock<V>) {
    const int offset = block_offset<V>(block, count);
    V square[kBlock<V>];
    FUSEGRAD_FOR(k, 0, kBlock<V>) square[k] = load_blocks<V>(starts + k, offset);
    transpose_blocks(square, out + offset);
  }
}

template <class V>
FUSEGRAD_SIMD void store_rows(ElementOf<V>* base, const Index* rows, std::size_t stride, int count,
                              const V* in) {
  ElementOf<V>* starts[kElements<V>];
  FUSEGRAD_FOR(lane, 0, kElements<V>) starts[lane] = base + rows[lane] * stride;
  if (count < kBlock<V>) {
    FUSEGRAD_FOR(j, 0, count) {
      FUSEGRAD_FOR(lane, 0, kElements<V>) starts[lane][j] = in[j][lane];
    }
    return;
  }
  FUSEGRAD_FOR(block, 0, (count + kBlock<V> - 1) / kBlock<V>) {
    const int offset = block_offset<V>(block, count);
    V square[kBlock<V>];
    transpose_blocks(in + offset, square);
    FUSEGRAD_FOR(k, 0, kBlock<V>) store_blocks(starts + k, offset, square[k]);
  }
}

}  // namespace fusegrad::kernels
