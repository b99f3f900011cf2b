#pragma once

namespace fusegrad::kernels {

/// The sizes of C = A B: C has `height` rows and `width` columns, and A has `inner` columns.
struct ProductSizes {
  int height;
  int inner;
  int width;
};

/// The cubic work on one large matrix, which a tuned library does better than the kernels' loops. Matrices
/// are row-major, in the host's memory, and d × d unless they have other sizes.
class Dense {
 public:
  virtual ~Dense() = default;

  /// Overwrites A's lower triangle with its Cholesky factor. Returns whether there is one.
  [[nodiscard]] virtual bool factorise(int dim, double* a) const = 0;

  /// Overwrites B with L⁻¹B. Only what is below L's diagonal is read, and the diagonal counts as 1.
  virtual void solve_lower(int dim, const double* lower, double* b) const = 0;

  /// C = A B.
  virtual void multiply(ProductSizes sizes, const double* a, const double* b, double* c) const = 0;
};

const Dense& eigen_dense();

}  // namespace fusegrad::kernels
