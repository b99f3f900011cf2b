/// The variant of the vocabulary for a small run-time d. Its short, triangular loops would spend three
/// instructions in four on counting. So the hottest are compiled for each such d, once for all costs and
/// rules.
#pragma once

#include "kernels/cpu/simd.hpp"
#include "kernels/linalg/products.hpp"
#include "kernels/linalg/triangular.hpp"
#include "kernels/steps/rows.hpp"

namespace fusegrad::kernels {

/// Any d up to `kMaxLaneDim`.
struct AnyDim : UpTo<kMaxLaneDim> {
  using UpTo::UpTo;
};

/// The signatures are those of the general loops.
template <class Lane>
struct UnrolledLoops {
  decltype(&kernels::decompose<Lane, AnyDim>) decompose;
  decltype(&kernels::divide<Lane, AnyDim>) divide;
  decltype(&kernels::gram<Lane, AnyDim>) gram;
  Vector<Lane, AnyDim> (*multiply)(const Symmetric<Lane, AnyDim>&, const Vector<Lane, AnyDim>&);
  decltype(&load_symmetric<Lane, AnyDim>) load;
  void (*store)(RealOf<Lane>*, const Rows<Lane>&, const Symmetric<Lane, AnyDim>&);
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
void divide(const UnitLower<Lane, AnyDim>& lower, UnitLower<Lane, AnyDim>& b) {
  const auto* loops = unrolled_loops<Lane>(b.dim());
  (loops ? loops->divide : divide<Lane, AnyDim>)(lower, b);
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
                    Symmetric<Lane, AnyDim>& cov, const Rows<Lane>* coming = nullptr) {
  const auto* loops = unrolled_loops<Lane>(cov.dim());
  return (loops ? loops->load : load_symmetric<Lane, AnyDim>)(base, stride, rows, cov, coming);
}

template <SimdVector Lane>
void store(RealOf<Lane>* base, const Rows<Lane>& rows, const Symmetric<Lane, AnyDim>& a) {
  const auto* loops = unrolled_loops<Lane>(a.dim());
  loops ? loops->store(base, rows, a) : store<Lane, AnyDim>(base, rows, a);
}

}  // namespace fusegrad::kernels
