/// Moves numbers between row-major arrays and SIMD vectors that hold one row in each lane.
///
/// Every instruction set shuffles cheaply within a 16-byte block, and moves whole blocks to and from
/// memory for free. So rows are read a block at a time, and transposed block by block. A 64-byte register
/// takes blocks of 32 bytes while they fit, which halves its loads and stores.
#pragma once

#include <bit>
#include <cstddef>
#include <cstring>
#include <type_traits>
#include <utility>

#ifdef __AVX__
#include <immintrin.h>
#endif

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

// The elements in a block.
template <class V>
inline constexpr int kNarrowBlock = 16 / sizeof(ElementOf<V>);
template <class V>
inline constexpr int kWideBlock = sizeof(V) == 64 ? 2 * kNarrowBlock<V> : kNarrowBlock<V>;

template <class V>
using HalfOf = Simd<ElementOf<V>, kElements<V> / 2>;

/// The elements at these positions of `a` followed by `b`.
template <int... I, class V>
FUSEGRAD_SIMD Simd<ElementOf<V>, sizeof...(I)> shuffled(V a, V b) {
#if __has_builtin(__builtin_shufflevector)
  return __builtin_shufflevector(a, b, I...);
#else  // GCC 11
  if constexpr (sizeof...(I) == kElements<V>) {
    return __builtin_shuffle(a, b, decltype(a < b){I...});
  } else {
    return Simd<ElementOf<V>, sizeof...(I)>{(I < kElements<V> ? a : b)[I % kElements<V>]...};
  }
#endif
}

template <int Which, class V, int... I>
FUSEGRAD_SIMD HalfOf<V> half(V x, std::integer_sequence<int, I...> /*lanes*/) {
  return shuffled<(Which * kElements<V> / 2 + I)...>(x, x);
}

template <int Which, class V>
FUSEGRAD_SIMD HalfOf<V> half(V x) {
  return half<Which>(x, std::make_integer_sequence<int, kElements<V> / 2>{});
}

template <class V, int... I>
FUSEGRAD_SIMD auto join(V low, V high, std::integer_sequence<int, I...> /*lanes*/) {
  return shuffled<I...>(low, high);
}

template <class V>
FUSEGRAD_SIMD auto join(V low, V high) {
  return join(low, high, std::make_integer_sequence<int, 2 * kElements<V>>{});
}

/// In each block, alternates the elements of the first or second half of `a` and `b`.
template <int Block, int Which, class V, int... I>
FUSEGRAD_SIMD V interleave(V a, V b, std::integer_sequence<int, I...> /*lanes*/) {
  return shuffled<(I % 2 * kElements<V> + I / Block * Block + (Which * Block + I % Block) / 2)...>(a, b);
}

/// Transposes the square that `Block` vectors form in each block, by log₂ `Block` perfect shuffles.
template <int Block, int Left = Block, class V>
FUSEGRAD_SIMD void transpose_blocks(const V* in, V* out) {
  constexpr std::make_integer_sequence<int, kElements<V>> kLanes;
  V between[Block];
  V* to = Left == 2 ? out : between;
  FUSEGRAD_EACH(k, Block / 2) {
    to[2 * k] = interleave<Block, 0>(in[k], in[k + Block / 2], kLanes);
    to[2 * k + 1] = interleave<Block, 1>(in[k], in[k + Block / 2], kLanes);
  }
  if constexpr (Left > 2) transpose_blocks<Block, Left / 2>(between, out);
}

/// Block b of the result is read from `starts[b * Block] + offset`. On x86 the blocks go straight between
/// memory and their places, which takes no shuffle; GCC does not find those instructions by itself.
template <int Block, class V>
FUSEGRAD_SIMD V load_blocks(const ElementOf<V>* const* starts, int offset) {
  const auto at = [&](int block) { return starts[block * Block] + offset; };
  if constexpr (kElements<V> == Block) {
    V whole;
    std::memcpy(&whole, at(0), sizeof whole);
    return whole;
  } else {
#ifdef __AVX__
    const auto from = [&](int block) { return reinterpret_cast<const double*>(at(block)); };
    if constexpr (sizeof(V) == 32) {
      return std::bit_cast<V>(_mm256_loadu2_m128d(from(1), from(0)));
    } else if constexpr (kElements<V> == 2 * Block) {
      return std::bit_cast<V>(
          _mm512_insertf64x4(_mm512_castpd256_pd512(_mm256_loadu_pd(from(0))), _mm256_loadu_pd(from(1)), 1));
    } else {
      const __m512d low = _mm512_castpd256_pd512(_mm256_loadu2_m128d(from(1), from(0)));
      return std::bit_cast<V>(_mm512_insertf64x4(low, _mm256_loadu2_m128d(from(3), from(2)), 1));
    }
#else
    static_assert(kElements<V> == Block, "only x86 has registers of several blocks");
#endif
  }
}

template <int Block, class V>
FUSEGRAD_SIMD void store_blocks(ElementOf<V>* const* starts, int offset, V x) {
  const auto at = [&](int block) { return starts[block * Block] + offset; };
  if constexpr (kElements<V> == Block) {
    std::memcpy(at(0), &x, sizeof x);
  } else {
#ifdef __AVX__
    const auto to = [&](int block) { return reinterpret_cast<double*>(at(block)); };
    if constexpr (sizeof(V) == 32) {
      _mm256_storeu2_m128d(to(1), to(0), std::bit_cast<__m256d>(x));
    } else if constexpr (const auto whole = std::bit_cast<__m512d>(x); kElements<V> == 2 * Block) {
      _mm256_storeu_pd(to(0), _mm512_castpd512_pd256(whole));
      _mm256_storeu_pd(to(1), _mm512_extractf64x4_pd(whole, 1));
    } else {
      _mm_storeu_pd(to(0), _mm512_castpd512_pd128(whole));
      _mm_storeu_pd(to(1), _mm512_extractf64x2_pd(whole, 1));
      _mm_storeu_pd(to(2), _mm512_extractf64x2_pd(whole, 2));
      _mm_storeu_pd(to(3), _mm512_extractf64x2_pd(whole, 3));
    }
#endif
  }
}

/// The `Block` columns from `offset` on.
template <int Block, class V>
FUSEGRAD_SIMD void load_columns(const ElementOf<V>* const* starts, int offset, V* out) {
  V square[Block];
  FUSEGRAD_EACH(k, Block) square[k] = load_blocks<Block, V>(starts + k, offset);
  transpose_blocks<Block>(square, out + offset);
}

template <int Block, class V>
FUSEGRAD_SIMD void store_columns(ElementOf<V>* const* starts, int offset, const V* in) {
  V square[Block];
  transpose_blocks<Block>(in + offset, square);
  FUSEGRAD_EACH(k, Block) store_blocks<Block>(starts + k, offset, square[k]);
}

/// Stores the four columns from `offset` on, of four rows. Stores are scarcer than shuffles, and this takes
/// half as many as two narrow blocks.
template <class V>
FUSEGRAD_SIMD void store_square(ElementOf<V>* const* starts, int offset, const V* in) {
  V left[2];
  V right[2];
  transpose_blocks<2>(in + offset, left);
  transpose_blocks<2>(in + offset + 2, right);
  FUSEGRAD_EACH(k, 2) {
    store_blocks<4>(starts + k, offset, shuffled<0, 1, 4, 5>(left[k], right[k]));
    store_blocks<4>(starts + k + 2, offset, shuffled<2, 3, 6, 7>(left[k], right[k]));
  }
}

// Wide blocks go first. The last narrow one steps back, so as not to pass the end of the row.

template <class V>
FUSEGRAD_SIMD void load_rows(const ElementOf<V>* base, const Index* rows, std::size_t stride, int count,
                             V* out) {
  constexpr int kWide = kWideBlock<V>;
  constexpr int kNarrow = kNarrowBlock<V>;
  const ElementOf<V>* starts[kElements<V>];
  FUSEGRAD_EACH(lane, kElements<V>) starts[lane] = base + rows[lane] * stride;
  if (count < kNarrow) {
    FUSEGRAD_FOR(j, 0, count) {
      V column{};
      FUSEGRAD_FOR(lane, 0, kElements<V>) column[lane] = starts[lane][j];
      out[j] = column;
    }
    return;
  }
  FUSEGRAD_FOR(block, 0, count / kWide) load_columns<kWide>(starts, block * kWide, out);
  FUSEGRAD_FOR(block, count / kWide * (kWide / kNarrow), (count + kNarrow - 1) / kNarrow)
    load_columns<kNarrow>(starts, min(block * kNarrow, count - kNarrow), out);
}

template <class V>
FUSEGRAD_SIMD void store_rows(ElementOf<V>* base, const Index* rows, std::size_t stride, int count,
                              const V* in) {
  constexpr int kWide = kWideBlock<V>;
  constexpr int kNarrow = kNarrowBlock<V>;
  ElementOf<V>* starts[kElements<V>];
  FUSEGRAD_EACH(lane, kElements<V>) starts[lane] = base + rows[lane] * stride;
  if (count < kNarrow) {
    FUSEGRAD_FOR(j, 0, count) {
      FUSEGRAD_FOR(lane, 0, kElements<V>) starts[lane][j] = in[j][lane];
    }
    return;
  }
  if constexpr (std::is_same_v<V, Simd<double, 4>>) {
    FUSEGRAD_FOR(block, 0, count / 4) store_square(starts, block * 4, in);
    if (count % 4 >= 2) store_columns<2>(starts, count / 4 * 4, in);
    if (count % 2 == 0) return;
    FUSEGRAD_EACH(lane, 4) starts[lane][count - 1] = in[count - 1][lane];
  } else {
    FUSEGRAD_FOR(block, 0, count / kWide) store_columns<kWide>(starts, block * kWide, in);
    FUSEGRAD_FOR(block, count / kWide * (kWide / kNarrow), (count + kNarrow - 1) / kNarrow)
      store_columns<kNarrow>(starts, min(block * kNarrow, count - kNarrow), in);
  }
}

}  // namespace fusegrad::kernels
