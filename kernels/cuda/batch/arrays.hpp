/// A batch's vectors and matrices. One lane holds a whole array, so linalg/'s entrywise loops have one
/// iteration. This file replaces the others.
#pragma once

#include <stdexcept>

#include "kernels/cuda/batch/lane.hpp"
#include "kernels/linalg/angles.hpp"
#include "kernels/linalg/variances.hpp"

namespace fusegrad::kernels {

struct InBatch : UpTo<kMaxDim> {
  static constexpr bool kOnHeap = true;
  static constexpr bool kHasOwnLoads = true;
  using UpTo::UpTo;
};

/// A matrix of any shape has all its entries.
template <class Real, class Dim, class Shape>
class Array<Batched<Real>, Dim, Shape> {
  using Lane = Batched<Real>;

 public:
  // NOLINTBEGIN(modernize-pass-by-value): a batch has nothing to move
  explicit Array(Dim dim, const Entries& entries = {}) : dim_(dim), entries_(entries) {}
  Array(Dim dim, const Lane& entries) : dim_(dim), entries_(entries) {}
  // NOLINTEND(modernize-pass-by-value)

  [[nodiscard]] Dim dim() const { return dim_; }
  static constexpr int size() { return 1; }

  Lane& operator[](int k) { return (&entries_)[only_iteration(k)]; }
  const Lane& operator[](int k) const { return (&entries_)[only_iteration(k)]; }

  void operator+=(const Array& other) { entries_ += other.entries_; }
  void operator*=(const Lane& factor) { entries_ *= factor; }

 private:
  static int only_iteration(int k) {
    if (k != 0) throw std::logic_error("a loop over entries has no form for batches");
    return k;
  }

  Dim dim_;
  Lane entries_;
};

template <class Lane>
using BatchVector = Vector<Lane, InBatch>;
template <class Lane>
using BatchSymmetric = Symmetric<Lane, InBatch>;
template <class Lane>
using BatchMatrix = Square<Lane, InBatch>;

/// The entries at their full size.
template <BatchLane Lane, class Dim, class Shape>
Lane whole(const Array<Lane, Dim, Shape>& a) {
  return Lane(a[0].repeated_to({height(a), std::is_same_v<Shape, VectorShape> ? 1 : width(a)}));
}

template <class Stored>
auto whole(const Transposed<Stored>& a) {
  return whole(a.matrix).across();
}

template <class A>
concept InBatches = std::is_same_v<decltype(height(std::declval<A>())), InBatch>;

template <BatchLane Lane>
Lane sum_over(const Lane& entries) {
  return Lane(entries.join_all(EntryOp::add));
}

/// A NaN may be passed over.
template <BatchLane Lane>
Lane max_over(const Lane& entries) {
  return Lane(entries.join_all(EntryOp::max));
}

template <BatchLane Lane>
Lane min_over(const Lane& entries) {
  return -max_over(-entries);
}

/// i − j, for entry (i, j).
inline Batched<double> below_diagonal_by(int dim) {
  return Batched<double>(Entries(View{.row_stride = 1, .column_stride = -1}, {dim, dim}));
}

template <BatchLane Lane, class Dim, class Shape>
Lane nan_unless_finite(const Array<Lane, Dim, Shape>& a) {
  return sum_over(nan_unless_finite(a[0]));
}

template <BatchLane Condition>
Condition on_some_axis(const BatchVector<Condition>& axes) {
  return max_over(axes[0]);
}

template <BatchLane Condition>
Condition on_every_axis(const BatchVector<Condition>& axes) {
  return !max_over(!axes[0]);
}

template <BatchLane Lane>
Lane count_axes(const BatchVector<Batched<bool>>& axes) {
  return sum_over(Lane(whole(axes)));
}

template <BatchLane Lane>
Lane dot(const BatchVector<Lane>& a, const BatchVector<Lane>& b) {
  return sum_over(whole(hadamard(a, b)));
}

template <BatchLane Lane>
Lane dot(const BatchSymmetric<Lane>& a, const BatchSymmetric<Lane>& b) {
  return sum_over(whole(hadamard(a, b)));
}

template <BatchLane Lane>
Lane dot(const BatchMatrix<Lane>& a, const BatchMatrix<Lane>& b) {
  return sum_over(whole(hadamard(a, b)));
}

template <BatchLane Lane>
BatchVector<Lane> diagonal(const BatchSymmetric<Lane>& a) {
  return BatchVector<Lane>(a.dim(), a[0].diagonal());
}

template <BatchLane Lane>
void set_diagonal(BatchSymmetric<Lane>& a, const BatchVector<Lane>& entries) {
  a[0] = select(below_diagonal_by(a.dim()) == 0, entries[0], a[0]);
}

template <BatchLane Lane>
void add_to_diagonal(BatchSymmetric<Lane>& a, const BatchVector<Lane>& entries) {
  a[0] += select(below_diagonal_by(a.dim()) == 0, entries[0], Lane{});
}

template <BatchLane Lane>
Lane trace(const BatchSymmetric<Lane>& a) {
  return sum_over(whole(diagonal(a)));
}

template <BatchLane Lane>
BatchSymmetric<Lane> identity(InBatch dim) {
  return BatchSymmetric<Lane>(dim, below_diagonal_by(dim) == 0);
}

template <BatchLane Lane>
void subtract_from_identity(BatchMatrix<Lane>& a) {
  a[0] = identity<Lane>(height(a))[0] - a[0];
}

template <BatchLane Lane>
BatchSymmetric<Lane> outer(const BatchVector<Lane>& x) {
  const Lane column(x[0].evaluated());
  return {x.dim(), column * column.across()};
}

template <BatchLane Lane>
BatchSymmetric<Lane> outer(const BatchVector<Lane>& x, const BatchVector<Lane>& y) {
  const Lane half = Lane(x[0].evaluated()) * Lane(y[0].evaluated()).across();
  return {x.dim(), 0.5 * (half + half.across())};
}

template <BatchLane Lane>
void add_outer(BatchMatrix<Lane>& a, const BatchVector<Lane>& x, const BatchVector<Lane>& y) {
  a[0] += x[0] * y[0].across();
}

template <class A, BatchLane Element>
BatchVector<Element> times(const A& a, const BatchVector<Element>& x) {
  return BatchVector<Element>(height(a), (Element(whole(a)) * x[0].across()).join_rows(EntryOp::add));
}

template <BatchLane Lane>
BatchVector<Lane> operator*(const BatchSymmetric<Lane>& a, const BatchVector<Lane>& x) {
  return times(a, x);
}

template <BatchLane Lane>
BatchMatrix<Lane> full(const BatchSymmetric<Lane>& a) {
  return {a.dim(), a[0]};
}

template <class Shape = FullShape, class A, class B>
  requires InBatches<A>
auto product(const A& a, const B& b) {
  using Lane = decltype(whole(a));
  const Entries entries = Entries::product(whole(a), whole(b));
  if constexpr (std::is_same_v<Shape, FullShape>) {
    return BatchMatrix<Lane>({height(a), width(b)}, entries);
  } else {
    return BatchSymmetric<Lane>(height(a), entries);
  }
}

template <BatchLane Lane>
BatchVector<Lane> variance_bound(const BatchMatrix<Lane>& a, const BatchSymmetric<Lane>& s) {
  const auto bound = BatchMatrix<Lane>(a.dim(), abs(a[0])) * BatchVector<Lane>(s.dim(), sqrt(diagonal(s)[0]));
  return hadamard(bound, bound);
}

template <BatchLane Lane>
BatchVector<Lane> whole_turns(const BatchVector<Lane>& x, const std::uint8_t* is_angle) {
  const View flags{.data = const_cast<std::uint8_t*>(is_angle), .row_stride = 1, .type = Stored::byte};
  return {x.dim(),
          select(Batched<bool>(Entries(flags, {x.dim(), 1})), Lane::of(EntryOp::whole_turns, x[0]), Lane{})};
}

}  // namespace fusegrad::kernels
