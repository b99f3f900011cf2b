/// A batch's loads and stores. A load is only a view, so what is not used is never read.
#pragma once

#include <limits>

#include "kernels/cuda/batch/arrays.hpp"
#include "kernels/linalg/screen.hpp"

namespace fusegrad::kernels {

/// Item i has the row `first + i`, or the one that `table` has at that position.
struct BatchRows {
  Index first = 0;
  const Index* table = nullptr;
};

template <class Real>
struct RowsOf<Batched<Real>> {
  using Type = BatchRows;
};

template <>
inline BatchRows rows_from<Batched<double>>(Index first, Index /*count*/) {
  return {first};
}

template <>
inline BatchRows rows_from<Batched<float>>(Index first, Index /*count*/) {
  return {first};
}

inline BatchRows look_up(const Index* table, const BatchRows& rows) {
  if (table == nullptr) return rows;
  if (rows.table != nullptr) throw std::logic_error("a batch looks up its rows only once");
  return {rows.first, table};
}

template <class Value>
View view_of(const Value* base, std::size_t stride, const BatchRows& rows, MatrixSize size) {
  static_assert(std::is_floating_point_v<Value> || std::is_same_v<Value, Index> || sizeof(Value) == 1);
  constexpr Stored kWhole = sizeof(Value) == 1 ? Stored::byte : Stored::index;
  constexpr Stored kReal = sizeof(Value) == sizeof(double) ? Stored::float64 : Stored::float32;
  View view = view_of({nullptr, stride, size.width}, size);
  view.type = std::is_floating_point_v<Value> ? kReal : kWhole;
  view.data = const_cast<Value*>(rows.table != nullptr ? base : base + rows.first * stride);
  if (rows.table != nullptr) view.row_of = rows.table + rows.first;
  return view;
}

template <class Lane, class Value>
Lane entries_at(const Value* base, std::size_t stride, const BatchRows& rows, MatrixSize size) {
  return Lane(Entries(view_of(base, stride, rows, size), size));
}

/// This one is read at once, since a status may be overwritten before its last use.
template <BatchLane Lane, class Value>
Lane gather(const Value* base, const Rows<Lane>& rows, std::size_t stride = 1) {
  return Lane(entries_at<Lane>(base, stride, rows, {}).copy({}));
}

template <BatchLane Lane>
BatchVector<Lane> load_vector(const RealOf<Lane>* base, std::size_t stride, const BatchRows& rows,
                              InBatch dim) {
  return {dim, entries_at<Lane>(base, stride, rows, {dim, 1})};
}

template <BatchLane Lane>
BatchMatrix<Lane> load_matrix(const RealOf<Lane>* base, std::size_t stride, const BatchRows& rows,
                              InBatch height, InBatch width) {
  return {{height, width}, entries_at<Lane>(base, stride, rows, {height, width})};
}

template <BatchLane Lane>
Lane symmetric_part(const Lane& given) {
  return given.across() + 0.5 * (given - given.across());
}

template <BatchLane Lane>
BatchSymmetric<Lane> load_symmetric_part(const RealOf<Lane>* base, std::size_t stride, const BatchRows& rows,
                                         InBatch dim) {
  const Lane given = entries_at<Lane>(base, stride, rows, {dim, dim});
  const Lane symmetric = select(below_diagonal_by(dim) == 0, given, symmetric_part(given));
  return BatchSymmetric<Lane>(dim, symmetric.copy({.mirrors = true}));
}

/// Gives each item the status that `diagnose` would.
template <BatchLane Lane, bool Unmeasured = false>
Estimate<Lane, InBatch> load_screened(const EstimateRows<RealOf<Lane>>& from, const BatchRows& rows,
                                      InBatch dim, const Prefetch<Lane>* /*to_prefetch*/ = nullptr) {
  const auto mean = load_vector<Wide<Lane>>(from.mean, from.mean_stride, rows, dim);
  const Lane given = entries_at<Lane>(from.cov, from.cov_stride, rows, {dim, dim});
  const Lane variance(given.diagonal().copy({}));
  const Mask<Lane> measured((!(variance >= kUnmeasuredVariance<RealOf<Lane>>)).evaluated());
  const Mask<Lane> counts = measured && measured.across();
  const Lane sigma(sqrt(variance).evaluated());
  const Mask<Lane> differs = abs(given - given.across()) > kAsymmetryLimit * sigma * sigma.across();

  // One pass over the matrix finds its worst entry: 2 for one that is not finite, and 1 for an asymmetry.
  const Lane worst =
      max_over(select(counts, select(abs(given) < kInfinity<Lane>, Lane(differs), Lane(2)), Lane{}));
  const Mask<Lane> bad_axis =
      select(measured, !(abs(mean[0]) < kInfinity<double>), Mask<Lane>(Unmeasured ? 0 : 1));
  const Lane status = first_fault(fault_unless<Lane>(worst < 2 && !max_over(bad_axis), Status::not_finite),
                                  fault_unless<Lane>(!max_over(variance < 0), Status::negative_variance),
                                  fault_unless<Lane>(worst < 1, Status::asymmetric));

  Lane cov = symmetric_part(given);
  if (Unmeasured)
    cov = select(counts, cov, select(below_diagonal_by(dim) == 0, Lane(kInfinity<Lane>), Lane{}));
  return {.mean = mean, .cov = BatchSymmetric<Lane>(dim, cov.copy({.mirrors = true})), .status = status};
}

template <BatchLane Lane, class Value>
void scatter(Value* base, const Rows<Lane>& rows, Lane x, std::size_t stride = 1) {
  x.store(view_of(base, stride, rows, {}));
}

template <BatchLane Lane>
void store(RealOf<Lane>* base, const Rows<Lane>& rows, Lane x) {
  scatter(base, rows, x);
}

template <BatchLane Lane>
void store_status(Status* base, const Rows<Lane>& rows, Lane status) {
  scatter(base, rows, status);
}

template <>
inline void store_ok<Batched<double>>(Status* base, const BatchRows& rows) {
  scatter(base, rows, Batched<double>{});
}

template <>
inline void store_ok<Batched<float>>(Status* base, const BatchRows& rows) {
  scatter(base, rows, Batched<float>{});
}

template <class Real>
void store_whole(Real* base, const BatchRows& rows, const Entries& entries, bool mirrors) {
  const MatrixSize size = entries.size();
  entries.store(view_of(base, size.height * size.width, rows, size), mirrors);
}

template <BatchLane Lane>
void store(RealOf<Lane>* base, const Rows<Lane>& rows, const BatchVector<Lane>& x) {
  store_whole(base, rows, whole(x), false);
}

template <BatchLane Lane>
void store(RealOf<Lane>* base, const Rows<Lane>& rows, const BatchMatrix<Lane>& a) {
  store_whole(base, rows, whole(a), false);
}

template <BatchLane Lane>
void store(RealOf<Lane>* base, const Rows<Lane>& rows, const BatchSymmetric<Lane>& a,
           const Prefetch<Lane>* /*to_prefetch*/ = nullptr) {
  store_whole(base, rows, whole(a), true);
}

template <class Real>
void blank_where_faulty(const Status* status, const BatchRows& rows, Real* base, std::size_t size) {
  if (base == nullptr || size == 0) return;
  const MatrixSize flat{1, static_cast<int>(size)};
  Entries(std::numeric_limits<double>::quiet_NaN())
      .repeated_to(flat)
      .store(view_of(base, size, rows, flat), false, entries_at<Entries>(status, 1, rows, {}));
}

/// Reads what a `FieldCursor` has stored.
template <class Summary>
void load_fields(Summary& summary, double* next, const BatchRows& rows, std::size_t row_size) {
  const auto take = [&]<class Real>(Batched<Real>& field, MatrixSize size, int count) {
    View view = view_of(reinterpret_cast<Real*>(next), row_size * sizeof(double) / sizeof(Real), rows, size);
    view.is_triangle = size.width > 1;
    field = Batched<Real>(Entries(view, size).copy({}));
    next += count;
  };
  summary.each_field([&]<class Field>(Field& field) {
    if constexpr (BatchLane<Field>) {
      take(field, {}, 1);
    } else {
      const MatrixSize size = whole(field).size();
      take(field[0], size, size.width > 1 ? SymmetricShape::size(size.width) : size.height);
    }
  });
}

}  // namespace fusegrad::kernels
