#include "kernels/dense.hpp"

#include <Eigen/Cholesky>

namespace fusegrad::kernels {
namespace {

/// Eigen sees a row-major matrix as its transpose, so each operation is written transposed.
class EigenDense final : public Dense {
 public:
  [[nodiscard]] bool factorise(int dim, double* a) const override {
    Eigen::Ref<Eigen::MatrixXd> matrix = Eigen::MatrixXd::Map(a, dim, dim);
    return Eigen::LLT<Eigen::Ref<Eigen::MatrixXd>, Eigen::Upper>(matrix).info() == Eigen::Success;
  }

  void solve_lower(int dim, const double* lower, double* b) const override {
    Eigen::MatrixXd::Map(lower, dim, dim)
        .triangularView<Eigen::UnitUpper>()
        .solveInPlace<Eigen::OnTheRight>(Eigen::MatrixXd::Map(b, dim, dim));
  }

  void multiply(ProductSizes sizes, const double* a, const double* b, double* c) const override {
    Eigen::MatrixXd::Map(c, sizes.width, sizes.height).noalias() =
        Eigen::MatrixXd::Map(b, sizes.width, sizes.inner) *
        Eigen::MatrixXd::Map(a, sizes.inner, sizes.height);
  }
};

}  // namespace

const Dense& eigen_dense() {
  static const EigenDense dense;
  return dense;
}

}  // namespace fusegrad::kernels
