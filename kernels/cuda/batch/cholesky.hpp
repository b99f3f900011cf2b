/// A batch's factorisation A = L D Lᵀ, with the interface of linalg/cholesky.hpp.
#pragma once

#include "kernels/cuda/batch/arrays.hpp"
#include "kernels/linalg/divergence.hpp"

namespace fusegrad::kernels {

/// Reads the upper triangle, and leaves L below the diagonal and D on it. cuBLAS has no batched Cholesky, so
/// the matrix is halved until a team can take a diagonal block. With U = L₁₁⁻¹A₁₂, L₂₁ is (D₁⁻¹U)ᵀ, and what
/// is left to factorise is A₂₂ − L₂₁U.
// NOLINTNEXTLINE(misc-no-recursion): it is at most five calls deep.
inline void factorise_in_place(const Matrices& a, int dim) {
  constexpr int kBlock = BlockFactorisation::kLargest;
  const Batch& batch = Batch::current();
  const Index count = batch.count(a.stride == 0);
  if (dim <= kBlock) return batch.queue().run(BlockFactorisation{a, dim, count});

  const int top = (dim + 2 * kBlock - 1) / (2 * kBlock) * kBlock;
  const int rest = dim - top;
  const auto block = [](const Matrices& at, MatrixSize size) { return Entries(view_of(at, size), size); };
  factorise_in_place(a, top);
  substitute_in_place(a, a.from(0, top), {top, rest}, false);
  Entries::apply(EntryOp::divide, {block(a.from(0, top), {top, rest}), block(a, {top, top}).diagonal()})
      .transposed()
      .store(view_of(a.from(top, 0), {rest, top}));
  batch.queue().run(
      Multiplication{a.from(top, 0), a.from(0, top), a.from(top, top), {rest, rest}, top, count, true});
  factorise_in_place(a.from(top, top), rest);
}

template <class Real>
class Cholesky<Batched<Real>, InBatch> {
  using Lane = Batched<Real>;

 public:
  explicit Cholesky(const BatchSymmetric<Lane>& a) : factors_(whole(a).copy({})), pivot_(a.dim()) {
    const Lane floor = 100 * kUnitRoundoff<Lane> * min(diagonal(a)[0], Lane(kLargest<Lane>));
    factorise_in_place(factors_.matrices(), dim());
    pivot_[0] = Lane(factors_.diagonal().copy({}));
    status_ = fault_unless<Lane>(!max_over(!(pivot_[0] > floor)), Status::not_positive_definite);
  }

  [[nodiscard]] InBatch dim() const { return pivot_.dim(); }
  [[nodiscard]] Lane status() const { return status_; }
  [[nodiscard]] const BatchVector<Lane>& pivot() const { return pivot_; }
  [[nodiscard]] Lane log_det() const { return sum_over(log(pivot_[0])); }

  [[nodiscard]] Lane log_volume() const {
    return sum_over(select(measured_axes(pivot_)[0], log(pivot_[0]) + kLog2Pi, Lane{}));
  }

  struct Solution {
    BatchVector<Lane> x;
    Lane quadratic;
  };

  [[nodiscard]] Solution solve(const BatchVector<Lane>& b) const {
    const Lane half_way = forward(whole(b));
    const Lane scaled = half_way / pivot_[0];
    return {{dim(), backward(scaled)}, sum_over(half_way * scaled)};
  }

  void solve_in_place(BatchMatrix<Lane>& x) const { x[0] = backward(forward(whole(x)) / pivot_[0]); }

  [[nodiscard]] BatchSymmetric<Lane> inverse() const {
    const Lane n = forward(identity<Lane>(dim())[0]);
    return BatchSymmetric<Lane>(dim(), Entries::product(n.across(), n / pivot_[0]));
  }

  /// L − I.
  [[nodiscard]] Lane multipliers() const { return select(below_diagonal_by(dim()) > 0, factors_, Lane{}); }

  /// L⁻¹B.
  [[nodiscard]] Lane forward(const Lane& b) const { return substituted(b, false); }

  /// L⁻ᵀB.
  [[nodiscard]] Lane backward(const Lane& b) const { return substituted(b, true); }

 private:
  [[nodiscard]] Lane substituted(const Lane& b, bool transposes) const {
    Lane x(b.copy({.for_each_item = !factors_.is_shared()}));
    substitute_in_place(factors_.matrices(), x.matrices(), x.size(), transposes);
    return x;
  }

  Lane factors_;
  BatchVector<Lane> pivot_;
  Lane status_;
};

/// As in linalg/divergence.hpp, with M − I = L_T⁻¹(L_S − L_T).
template <BatchLane Lane>
Lane log_det_divergence(const Cholesky<Lane, InBatch>& s, const Cholesky<Lane, InBatch>& t) {
  const Lane m = t.forward(s.multipliers() - t.multipliers());
  const Lane& own = s.pivot()[0];
  const Lane& other = t.pivot()[0];
  const Lane squares((m * own.across() * m).join_rows(EntryOp::add));
  return sum_over(squares / other + one_pivot_divergence(own, other, 1 / other));
}

}  // namespace fusegrad::kernels
