/// The variant of the kernels' vocabulary for large d. Matrices live on the heap, a lane is one scalar, and
/// the cubic operations go to a `Dense`, in float64. Every cost, rule and step then compiles unchanged.
#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>
#include <type_traits>
#include <vector>

#include "engine/backends/dense/dense.hpp"
#include "kernels/linalg/cholesky.hpp"
#include "kernels/linalg/matrix_products.hpp"

namespace fusegrad::kernels {

struct Large : UpTo<kMaxDim> {
  using UpTo::UpTo;

  /// Kernels make their dimension from a number alone, so the driver leaves this here for them.
  static inline thread_local const engine::Dense* dense = nullptr;
};

template <class Real, int Capacity>
struct Storage<Real, Large, Capacity> {
  explicit Storage(int size) : values(std::make_unique_for_overwrite<Real[]>(size)) {}
  std::unique_ptr<Real[]> values;
};

/// The row-major matrix whose entries are `at(i, j)`.
template <class At>
std::vector<double> unpack(int dim, const At& at) {
  std::vector<double> matrix(static_cast<std::size_t>(dim) * dim);
  for (int i = 0; i < dim; ++i) {
    for (int j = 0; j < dim; ++j) matrix[i * dim + j] = at(i, j);
  }
  return matrix;
}

template <class Real>
void decompose(const Symmetric<Real, Large>& a, UnitLower<Real, Large>& lower, Vector<Real, Large>& pivot,
               Vector<Real, Large>& inverse_pivot) {
  const int dim = a.dim();
  const auto unmeasured = [&](int i) { return a(i, i) == kInfinity<Real>; };
  auto root = unpack(
      dim, [&](int i, int j) { return unmeasured(i) || unmeasured(j) ? Real(i == j) : entry(a, i, j); });
  const bool definite = Large::dense->factorise(dim, root.data());
  for (int i = 0; i < dim; ++i) {
    const double diagonal = definite ? root[i * dim + i] : 0;
    pivot[i] = unmeasured(i) && definite ? kInfinity<Real> : static_cast<Real>(diagonal * diagonal);
    inverse_pivot[i] = 1 / pivot[i];
    for (int j = 0; j < i; ++j) lower(i, j) = static_cast<Real>(root[i * dim + j] / root[j * dim + j]);
  }
}

/// As I + L⁻¹(B − L), which is exact at B = L.
template <class Real>
void divide(const UnitLower<Real, Large>& lower, UnitLower<Real, Large>& b) {
  const int dim = b.dim();
  auto quotient = unpack(dim, [&](int i, int j) { return j < i ? double{b(i, j)} - lower(i, j) : 0; });
  Large::dense->divide(dim, unpack(dim, [&](int i, int j) { return j < i ? lower(i, j) : 0; }).data(),
                       quotient.data());
  for (int i = 0; i < dim; ++i) {
    for (int j = 0; j < i; ++j) b(i, j) = static_cast<Real>(quotient[i * dim + j]);
  }
}

template <class Shape, class Real, class A, class B>
Array<Real, Large, Shape> dense_product(Large dim, const A& a, const B& b) {
  std::vector<double> full(static_cast<std::size_t>(dim) * dim);
  Large::dense->multiply(dim, unpack(dim, a).data(), unpack(dim, b).data(), full.data());
  Array<Real, Large, Shape> result(dim);
  for (int i = 0; i < dim; ++i) {
    for (int j = 0; j < (std::is_same_v<Shape, SquareShape> ? dim : i + 1); ++j)
      result(i, j) = static_cast<Real>(full[i * dim + j]);
  }
  return result;
}

template <class Real>
Symmetric<Real, Large> gram(const UnitLower<Real, Large>& n, const Vector<Real, Large>& scale) {
  const auto at = [&](int i, int j) -> double { return j < i ? n(i, j) : Real(i == j); };
  return dense_product<SymmetricShape, Real>(n.dim(), [&](int i, int k) { return at(k, i) * scale[k]; }, at);
}

template <class Shape = SquareShape, class A, class B>
  requires std::is_same_v<decltype(std::declval<A>().dim()), Large>
auto product(const A& a, const B& b) {
  return dense_product<Shape, decltype(entry(a, 0, 0))>(
      a.dim(), [&](int i, int j) { return entry(a, i, j); }, [&](int i, int j) { return entry(b, i, j); });
}

}  // namespace fusegrad::kernels
