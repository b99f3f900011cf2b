/// A team's loads and stores. Neighbouring threads take neighbouring numbers, so each thread moves a column.
#pragma once

#include "kernels/cuda/team/products.cuh"
#include "kernels/linalg/field_cursor.hpp"
#include "kernels/linalg/screen.hpp"

namespace fusegrad::kernels {

/// Loads the columns of a row-major matrix, one for each thread.
template <class Lane, int Size>
FUSEGRAD_KERNEL TeamMatrix<Lane, Size> load_columns(const Lane* start, Team<Size> height, Team<Size> width) {
  TeamMatrix<Lane, Size> columns(Extents<Team<Size>, Team<Size>>(width, height));
  FUSEGRAD_BELOW(i, width.is_in() ? height : 0, Size) columns[i] = start[i * width + width.me()];
  return columns;
}

template <class Lane, class Dim, class Shape>
FUSEGRAD_KERNEL void store_columns(Lane* base, Index row, const Array<Lane, Dim, Shape>& columns) {
  const auto count = height(columns);
  Lane* start = base + static_cast<std::size_t>(row) * count * width(columns);
  FUSEGRAD_BELOW(i, count.is_in() ? width(columns) : 0, columns.size())
    start[i * count + count.me()] = columns[i];
}

/// Returns this row's part of the asymmetry.
template <class Lane, int Size>
FUSEGRAD_KERNEL Lane load_symmetrised(const Lane* start, Symmetric<Lane, Team<Size>>& cov) {
  using T = Team<Size>;
  const auto column = load_columns(start, cov.dim(), cov.dim());
  show(transposed(column));
  Lane asymmetry{};
  FUSEGRAD_FOR(j, 0, Size) {
    const Lane row = T::template at<Lane>(T::me(), j);
    const Lane upper = select(j < T::me(), column[j], row);
    const Lane gap = select(j == T::me(), Lane{}, select(j < T::me(), row, column[j]) - upper);
    cov[j] = upper + 0.5F * gap;
    asymmetry += abs(gap);
  }
  return asymmetry / 2;
}

template <class Lane, InTeam Dim>
FUSEGRAD_KERNEL Vector<Lane, Dim> load_vector(const RealOf<Lane>* base, std::size_t stride,
                                              const Rows<Lane>& rows, Dim dim) {
  return {dim, dim.is_in() ? base[rows[0] * stride + dim.me()] : Lane{}};
}

template <class Lane, InTeam Dim>
FUSEGRAD_KERNEL Symmetric<Lane, Dim> load_symmetric_part(const RealOf<Lane>* base, std::size_t stride,
                                                         const Rows<Lane>& rows, Dim dim) {
  Symmetric<Lane, Dim> matrix(dim);
  load_symmetrised(base + rows[0] * stride, matrix);
  return matrix;
}

template <class Lane, InTeam Height, class Width>
FUSEGRAD_KERNEL Matrix<Lane, Height, Width> load_matrix(const RealOf<Lane>* base, std::size_t stride,
                                                        const Rows<Lane>& rows, Height height, Width width) {
  return held(transposed(load_columns(base + rows[0] * stride, height, width)));
}

template <class Lane, bool Unmeasured = false, InTeam Dim>
FUSEGRAD_KERNEL Estimate<Lane, Dim> load_screened(const EstimateRows<RealOf<Lane>>& from,
                                                  const Rows<Lane>& rows, Dim dim,
                                                  const Prefetch<Lane>* /*to_prefetch*/ = nullptr) {
  Estimate<Lane, Dim> estimate{.mean = load_vector<double>(from.mean, from.mean_stride, rows, dim),
                               .cov = Symmetric<Lane, Dim>(dim),
                               .status = no_fault<Lane>()};
  const Lane* cov = from.cov + rows[0] * from.cov_stride;
  const Lane asymmetry = dim.sum(load_symmetrised(cov, estimate.cov));
  const Lane variance = diagonal(estimate.cov)[0];
  if (dim.all(variance >= asymmetry * constant<Lane>(2 / kAsymmetryLimit) &&
              variance < kUnmeasuredVariance<Lane> && nan_unless_finite(estimate.mean[0]) == 0))
    return estimate;

  estimate.status = static_cast<Lane>(diagnose<Unmeasured>(from.mean + rows[0] * from.mean_stride, cov, dim));
  if constexpr (Unmeasured) {
    const bool is_unmeasured = variance >= kUnmeasuredVariance<Lane>;
    const unsigned unmeasured = dim.where(is_unmeasured);
    FUSEGRAD_FOR(j, 0, Dim::kCapacity) {
      if (is_unmeasured || (unmeasured >> j & 1) != 0) estimate.cov[j] = j == dim.me() ? kInfinity<Lane> : 0;
    }
  }
  return estimate;
}

template <class Lane, int Size>
FUSEGRAD_KERNEL void store(RealOf<Lane>* base, const Rows<Lane>& rows, const Vector<Lane, Team<Size>>& x) {
  if (x.dim().is_in()) base[static_cast<std::size_t>(rows[0]) * x.dim() + x.dim().me()] = x[0];
}

template <class Lane, int Size>
FUSEGRAD_KERNEL void store(RealOf<Lane>* base, const Rows<Lane>& rows, const Symmetric<Lane, Team<Size>>& a,
                           const Prefetch<Lane>* /*to_prefetch*/ = nullptr) {
  store_columns(base, rows[0], mirrored(a));
}

template <class Lane, int Size>
FUSEGRAD_KERNEL void store(RealOf<Lane>* base, const Rows<Lane>& rows, const TeamMatrix<Lane, Size>& a) {
  store_columns(base, rows[0], held(transposed(a)));
}

/// A summary has only the lower triangle of a matrix.
template <bool Store, class Lane, int Size, class Shape>
FUSEGRAD_KERNEL void move_array(FieldCursor<Store>& cursor, Array<Lane, Team<Size>, Shape>& field) {
  constexpr bool kIsVector = std::is_same_v<Shape, VectorShape>;
  const int me = field.dim().me();
  auto* start = reinterpret_cast<Lane*>(cursor.next + cursor.rows[0] * cursor.row_size);
  FUSEGRAD_BELOW(j, field.dim().is_in() ? field.dim() : 0, field.size()) {
    Lane& stored = start[kIsVector ? me : SymmetricShape::at(max(me, j), min(me, j), 0)];
    if constexpr (!Store) {
      field[j] = stored;
    } else if (j <= me) {
      stored = field[j];
    }
  }
  cursor.next += Shape::size(field.dim());
}

}  // namespace fusegrad::kernels
