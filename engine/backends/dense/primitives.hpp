/// The linear-algebra primitives for large d. Matrices live on the heap, a lane is one scalar, and
/// the cubic operations go to a `Dense`, in float64. Every operation and pattern then compiles unchanged.
#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>
#include <type_traits>
#include <vector>

#include "kernels/dense.hpp"
#include "kernels/linalg/cholesky.hpp"
#include "kernels/linalg/matrix_products.hpp"

namespace fusegrad::kernels {

struct Large : UpTo<kMaxDim> {
  static constexpr bool kOnHeap = true;
  using UpTo::UpTo;

  /// Kernels make their dimension from a number alone, so the driver leaves this here for them.
  static inline thread_local const Dense* dense = nullptr;
};

template <class Real, int Capacity>
struct Storage<Real, true, Capacity> {
  explicit Storage(int size) : values(std::make_unique_for_overwrite<Real[]>(size)) {}
  std::unique_ptr<Real[]> values;
};

/// The row-major matrix whose entries are `at(i, j)`.
template <class At>
std::vector<double> tabulate(int height, int width, const At& at) {
  std::vector<double> matrix(static_cast<std::size_t>(height) * width);
  for (int i = 0; i < height; ++i) {
    for (int j = 0; j < width; ++j) matrix[i * width + j] = at(i, j);
  }
  return matrix;
}

template <class A>
[[gnu::noinline]] std::vector<double> tabulate(const A& a) {
  return tabulate(height(a), width(a), [&](int i, int j) { return entry(a, i, j); });
}

template <class Real>
void decompose(const Symmetric<Real, Large>& a, UnitLower<Real, Large>& lower, Vector<Real, Large>& pivot,
               Vector<Real, Large>& inverse_pivot) {
  const int dim = a.dim();
  const auto unmeasured = [&](int i) { return a(i, i) == kInfinity<Real>; };
  auto root = tabulate(
      dim, dim, [&](int i, int j) { return unmeasured(i) || unmeasured(j) ? Real(i == j) : entry(a, i, j); });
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
void solve_lower(const UnitLower<Real, Large>& lower, UnitLower<Real, Large>& b) {
  const int dim = b.dim();
  auto quotient = tabulate(dim, dim, [&](int i, int j) { return j < i ? double{b(i, j)} - lower(i, j) : 0; });
  Large::dense->solve_lower(
      dim, tabulate(dim, dim, [&](int i, int j) { return j < i ? lower(i, j) : 0; }).data(), quotient.data());
  for (int i = 0; i < dim; ++i) {
    for (int j = 0; j < i; ++j) b(i, j) = static_cast<Real>(quotient[i * dim + j]);
  }
}

/// Sets `result` to A B, where A has `inner` columns.
template <class Real, class Dim, class Shape>
[[gnu::noinline]] void multiply_into(Array<Real, Dim, Shape>& result, int inner, const std::vector<double>& a,
                                     const std::vector<double>& b) {
  const int rows = height(result);
  const int columns = width(result);
  std::vector<double> whole(static_cast<std::size_t>(rows) * columns);
  Large::dense->multiply({rows, inner, columns}, a.data(), b.data(), whole.data());
  for (int i = 0; i < rows; ++i) {
    for (int j = 0; j < (std::is_same_v<Shape, FullShape> ? columns : i + 1); ++j)
      result(i, j) = static_cast<Real>(whole[i * columns + j]);
  }
}

template <class Real>
Symmetric<Real, Large> gram(const UnitLower<Real, Large>& n, const Vector<Real, Large>& scale) {
  const int dim = n.dim();
  const auto at = [&](int i, int j) -> double { return j < i ? n(i, j) : Real(i == j); };
  Symmetric<Real, Large> result(n.dim());
  multiply_into(result, dim, tabulate(dim, dim, [&](int i, int k) { return at(k, i) * scale[k]; }),
                tabulate(dim, dim, at));
  return result;
}

template <class Shape = FullShape, class A, class B>
  requires std::is_same_v<decltype(height(std::declval<A>())), Large>
[[gnu::noinline]] auto product(const A& a, const B& b) {
  auto result = array_for_product<Shape>(a, b);
  multiply_into(result, width(a), tabulate(a), tabulate(b));
  return result;
}

}  // namespace fusegrad::kernels
