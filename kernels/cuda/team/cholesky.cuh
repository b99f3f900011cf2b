/// A team's factorisation A = L D Lᵀ, with the interface of linalg/cholesky.hpp.
#pragma once

#include "kernels/cuda/team/products.cuh"
#include "kernels/linalg/divergence.hpp"

namespace fusegrad::kernels {

template <class Lane, int Size>
FUSEGRAD_KERNEL Lane log_product(const Vector<Lane, Team<Size>>& x) {
  Product<Lane> product;
  FUSEGRAD_ROLLED for (int j = 0; j < x.dim(); ++j) product.multiply(Team<Size>::from(j, x[0]));
  return product.in_range() ? log(product.value) : x.dim().sum(log(x[0]));
}

template <class Lane, int Size>
class Cholesky<Lane, Team<Size>> {
  using T = Team<Size>;

 public:
  /// At step j, the threads share column j of what is left, and each takes its multiple from its own row.
  FUSEGRAD_KERNEL explicit Cholesky(const Symmetric<Lane, T>& a) : lower_(a.dim()), pivot_(a.dim(), 1) {
    FUSEGRAD_FOR(j, 0, Size) lower_[j] = a[j];
    const Lane floor = 100 * kUnitRoundoff<Lane> * min(diagonal(a)[0], kLargest<Lane>);
    T::sync();
    FUSEGRAD_BELOW(j, dim(), Size) {
      T::template at<Lane>(j, T::me()) = lower_[j];
      T::sync();
      pivot_[0] = select(T::me() == j, lower_[j], pivot_[0]);
      lower_[j] = select(T::me() > j, lower_[j] * (1 / T::template at<Lane>(j, j)), Lane{});
      FUSEGRAD_FOR(k, j + 1, Size) lower_[k] -= lower_[j] * T::template at<Lane>(j, k);
    }
    inverse_pivot_ = 1 / pivot_[0];
    status_ = fault_unless<Lane>(dim().all(pivot_[0] > floor), Status::not_positive_definite);
  }

  [[nodiscard]] FUSEGRAD_KERNEL T dim() const { return pivot_.dim(); }
  [[nodiscard]] FUSEGRAD_KERNEL Lane status() const { return status_; }
  [[nodiscard]] FUSEGRAD_KERNEL const UnitLower<Lane, T>& lower() const { return lower_; }
  [[nodiscard]] FUSEGRAD_KERNEL const Vector<Lane, T>& pivot() const { return pivot_; }
  [[nodiscard]] FUSEGRAD_KERNEL Lane log_det() const { return log_product(pivot_); }

  [[nodiscard]] FUSEGRAD_KERNEL Lane log_volume() const {
    const auto measured = measured_axes(pivot_);
    return log_product(only_on(measured, pivot_, Lane{1})) +
           dim().sum(select(measured[0], Lane{1}, Lane{})) * constant<Lane>(kLog2Pi);
  }

  struct Solution {
    Vector<Lane, T> x;
    Lane quadratic;
  };

  [[nodiscard]] FUSEGRAD_KERNEL Solution solve(const Vector<Lane, T>& b) const {
    Lane x = b[0];
    show(lower_);
    FUSEGRAD_BELOW(j, dim() - 1, Size) x -= lower_[j] * T::from(j, x);
    const Lane quadratic = dim().sum(x * (x * inverse_pivot_));
    x *= inverse_pivot_;
    FUSEGRAD_ROLLED for (int i = dim() - 1; i > 0; --i) x -= T::template at<Lane>(i, T::me()) * T::from(i, x);
    return {{dim(), x}, quadratic};
  }

  FUSEGRAD_KERNEL void solve_in_place(TeamMatrix<Lane, Size>& x) const {
    auto columns = held(transposed(x));
    solve_own_column(columns);
    x = held(transposed(columns));
  }

  [[nodiscard]] FUSEGRAD_KERNEL Symmetric<Lane, T> inverse() const {
    auto columns = identity<Lane>(dim());
    solve_own_column(columns);
    return mirrored(columns);
  }

  /// As in linalg/divergence.hpp, for S and this T. Each thread has a column of M − I = L_T⁻¹(L_S − L_T).
  [[nodiscard]] FUSEGRAD_KERNEL Lane divergence_of(const Cholesky& s) const {
    auto m = held(transposed(s.lower_ - lower_));
    solve_lower_in(m);
    const Lane own = s.pivot_[0];
    Lane squares{};
    FUSEGRAD_BELOW(i, dim(), Size) squares += m[i] * own * m[i] * T::template at<Lane>(i, Size);
    return dim().sum(squares + one_pivot_divergence(own, pivot_[0], inverse_pivot_));
  }

 private:
  /// This thread's x becomes L⁻¹x. It leaves L on the board, with D⁻¹ in the spare column.
  FUSEGRAD_KERNEL void solve_lower_in(auto& x) const {
    T::sync();
    write_on<0>(lower_);
    T::template at<Lane>(T::me(), Size) = inverse_pivot_;
    T::sync();
    FUSEGRAD_BELOW(i, dim(), Size) {
      FUSEGRAD_FOR(k, 0, i) x[i] -= T::template at<Lane>(i, k) * x[k];
    }
  }

  FUSEGRAD_KERNEL void solve_own_column(auto& x) const {
    solve_lower_in(x);
    T::sync();  // Keeps the compiler from holding all of L in registers for the way back.
    FUSEGRAD_FOR(i, 0, Size) x[i] *= T::template at<Lane>(i, Size);
    FUSEGRAD_FOR(done, 1, Size) {
      const int i = Size - done;
      if (i >= dim()) continue;
      FUSEGRAD_FOR(k, 0, i) x[k] -= T::template at<Lane>(i, k) * x[i];
    }
  }

  UnitLower<Lane, T> lower_;  // With zeros from the diagonal on
  Vector<Lane, T> pivot_;
  Lane inverse_pivot_;
  Lane status_;
};

template <class Lane, int Size>
FUSEGRAD_KERNEL Lane log_det_divergence(const Cholesky<Lane, Team<Size>>& s,
                                        const Cholesky<Lane, Team<Size>>& t) {
  return t.divergence_of(s);
}

}  // namespace fusegrad::kernels
