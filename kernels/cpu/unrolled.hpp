/// The linear-algebra primitives for a small run-time d. Their short, triangular loops would spend three
/// instructions in four on counting. So the hottest are compiled for each such d, once for all costs and
/// rules.
#pragma once

#include "kernels/cpu/simd.hpp"
#include "kernels/linalg/matrix_products.hpp"
#include "kernels/linalg/products.hpp"
#include "kernels/linalg/rows.hpp"
#include "kernels/linalg/triangular.hpp"

namespace fusegrad::kernels {

/// Any d up to `kMaxLaneDim`.
struct AnyDim : UpTo<kMaxLaneDim> {
  using UpTo::UpTo;
};

/// Any larger one up to `kMaxMediumDim`. Of this file it takes only the product.
struct MediumDim : UpTo<kMaxMediumDim> {
  static constexpr bool kOnHeap = true;
  using UpTo::UpTo;
};

template <class Dim>
concept RunTimeDim = std::is_same_v<Dim, AnyDim> || std::is_same_v<Dim, MediumDim>;

/// The signatures are those of the general loops.
template <class Lane>
struct UnrolledLoops {
  decltype(&kernels::decompose<Lane, AnyDim>) decompose;
  decltype(&kernels::solve_lower<Lane, AnyDim>) solve_lower;
  decltype(&kernels::gram<Lane, AnyDim>) gram;
  Vector<Lane, AnyDim> (*multiply)(const Symmetric<Lane, AnyDim>&, const Vector<Lane, AnyDim>&);
  decltype(&load_symmetric<Lane, AnyDim>) load;
  void (*store)(RealOf<Lane>*, const Rows<Lane>&, const Symmetric<Lane, AnyDim>&, const Prefetch<Lane>*);
};

/// Null if there are none for this d.
template <class Lane>
const UnrolledLoops<Lane>* unrolled_loops(int dim);

#ifndef FUSEGRAD_FIXED_SIZES
template <class Lane>
const UnrolledLoops<Lane>* unrolled_loops(int /*dim*/) {
  return nullptr;
}
#endif

template <SimdVector Lane>
void decompose(const Symmetric<Lane, AnyDim>& a, UnitLower<Lane, AnyDim>& lower, Vector<Lane, AnyDim>& pivot,
               Vector<Lane, AnyDim>& inverse_pivot) {
  const auto* loops = unrolled_loops<Lane>(a.dim());
  (loops ? loops->decompose : decompose<Lane, AnyDim>)(a, lower, pivot, inverse_pivot);
}

template <SimdVector Lane>
void solve_lower(const UnitLower<Lane, AnyDim>& lower, UnitLower<Lane, AnyDim>& b) {
  const auto* loops = unrolled_loops<Lane>(b.dim());
  (loops ? loops->solve_lower : solve_lower<Lane, AnyDim>)(lower, b);
}

template <SimdVector Lane>
Symmetric<Lane, AnyDim> gram(const UnitLower<Lane, AnyDim>& n, const Vector<Lane, AnyDim>& scale) {
  const auto* loops = unrolled_loops<Lane>(n.dim());
  return (loops ? loops->gram : gram<Lane, AnyDim>)(n, scale);
}

template <SimdVector Lane>
Vector<Lane, AnyDim> operator*(const Symmetric<Lane, AnyDim>& a, const Vector<Lane, AnyDim>& x) {
  const auto* loops = unrolled_loops<Lane>(a.dim());
  return loops ? loops->multiply(a, x) : operator* <Lane, AnyDim>(a, x);
}

template <SimdVector Lane>
Lane load_symmetric(const RealOf<Lane>* base, std::size_t stride, const Rows<Lane>& rows,
                    Symmetric<Lane, AnyDim>& cov, const Prefetch<Lane>* to_prefetch = nullptr) {
  const auto* loops = unrolled_loops<Lane>(cov.dim());
  return (loops ? loops->load : load_symmetric<Lane, AnyDim>)(base, stride, rows, cov, to_prefetch);
}

template <SimdVector Lane>
void store(RealOf<Lane>* base, const Rows<Lane>& rows, const Symmetric<Lane, AnyDim>& a,
           const Prefetch<Lane>* to_prefetch = nullptr) {
  const auto* loops = unrolled_loops<Lane>(a.dim());
  loops ? loops->store(base, rows, a, to_prefetch) : store<Lane, AnyDim>(base, rows, a, to_prefetch);
}

/// A full matrix, or its transpose.
template <class Lane>
struct Strided {
  const Lane* entries;
  int row_step;
  int column_step;
  bool is_lower = false;  ///< Whether all is 0 above the diagonal
};

/// Calls `use(a)` with a `Strided` view, which for a packed matrix is of a full copy.
template <class Lane, RunTimeDim Dim, class Use>
void as_strided(const Square<Lane, Dim>& a, const Use& use) {
  use(Strided<Lane>{&a[0], width(a), 1});
}

template <class Lane, RunTimeDim Dim, class Shape, class Use>
void as_strided(const Array<Lane, Dim, Shape>& a, const Use& use) {
  as_strided(full(a), use);
}

template <class Lane, RunTimeDim Dim, class Use>
void as_strided(const Lower<Lane, Dim>& a, const Use& use) {
  const auto whole = full(a);
  use(Strided<Lane>{&whole[0], width(a), 1, true});
}

template <class Stored, class Use>
void as_strided(const Transposed<Stored>& a, const Use& use) {
  as_strided(a.matrix,
             [&](auto view) { use(decltype(view){view.entries, view.column_step, view.row_step}); });
}

/// A B into `out`: all of it row by row, or else its packed lower triangle. It goes in blocks of 3 × 3, whose
/// sums and operands just fit in 16 registers. Past the edge, a block repeats the last row or column.
template <class Lane>
[[gnu::noinline]] void multiply(int height, int inner, int width, Strided<Lane> a, Strided<Lane> b,
                                bool lower, Lane* out) {
  constexpr int kSide = 3;
  for (int top = 0; top < height; top += kSide) {
    const int end = a.is_lower ? min(top + kSide, inner) : inner;
    for (int left = 0; left < (lower ? top + 1 : width); left += kSide) {
      const Lane* rows[kSide];
      const Lane* columns[kSide];
      Lane sums[kSide][kSide];
      FUSEGRAD_EACH(i, kSide) {
        rows[i] = a.entries + min(top + i, height - 1) * a.row_step;
        columns[i] = b.entries + min(left + i, width - 1) * b.column_step;
        FUSEGRAD_EACH(j, kSide) sums[i][j] = Lane{};
      }
      for (std::ptrdiff_t k = 0; k < end; ++k) {
        FUSEGRAD_EACH(i, kSide) {
          FUSEGRAD_EACH(j, kSide) sums[i][j] += rows[i][k * a.column_step] * columns[j][k * b.row_step];
        }
      }
      FUSEGRAD_EACH(i, kSide) {
        const int row = top + i;
        Lane* start = out + (lower ? SymmetricShape::size(row) : row * width) + left;
        const int count = row < height ? (lower ? row + 1 : width) - left : 0;
        FUSEGRAD_EACH(j, kSide) {
          if (j < count) start[j] = sums[i][j];
        }
      }
    }
  }
}

template <class Shape = FullShape, class A, class B>
  requires RunTimeDim<decltype(height(std::declval<A>()))>
[[gnu::noinline]] auto product(const A& a, const B& b) {
  auto result = array_for_product<Shape>(a, b);
  as_strided(a, [&](auto left) {
    as_strided(b, [&](auto right) {
      multiply(height(a), width(a), width(b), left, right, !std::is_same_v<Shape, FullShape>, &result[0]);
    });
  });
  return result;
}

}  // namespace fusegrad::kernels
