/// The functions of rotations in a recording. The reference shares those with the kernels, and the tests
/// judge them by SciPy's.
#pragma once

#include <array>
#include <cstddef>
#include <vector>

#include "engine/backends/reference/autodiff.hpp"
#include "kernels/linalg/lie.hpp"

namespace fusegrad::engine::reference {

/// The matrix that takes these three axes out of so many.
inline Traced picking(Recording& recording, const kernels::Triple& at, Eigen::Index dim) {
  Matrix picks = Matrix::Zero(3, dim);
  for (int i = 0; i < 3; ++i) {
    if (at.axis[i] >= 0) picks(i, at.axis[i]) = 1;
  }
  return recording.add(picks);
}

inline Traced part_of(Traced x, const kernels::Triple& at) {
  return picking(*x.recording, at, x.value().rows()) * x;
}

/// With other rows in the place of those three.
inline Traced with_part(Traced x, const kernels::Triple& at, Traced rows) {
  return x + transpose(picking(*x.recording, at, x.value().rows())) * (rows - part_of(x, at));
}

/// Three rows of that width, which have these columns at those axes and are 0 elsewhere.
inline Traced rows_of(const Traced* columns, const kernels::Triple& at, Eigen::Index width) {
  Recording& recording = *columns->recording;
  Traced rows = recording.add(Matrix::Zero(3, width));
  for (int j = 0; j < 3; ++j)
    rows = rows + columns[j] * recording.add(picking(recording, at, width).value().row(j));
  return rows;
}

template <std::size_t Count, class Function>
std::vector<Traced> traced(const Function& function, const std::array<Traced, Count>& inputs) {
  kernels::Vectors<Number, Count> given;
  for (std::size_t k = 0; k < 3 * Count; ++k) given[k / 3][k % 3] = inputs[k / 3].value()(k % 3);
  const auto results = function(given);
  Recording& recording = *inputs[0].recording;
  Matrix stacked(3 * results.size(), 1);
  for (Eigen::Index k = 0; k < stacked.size(); ++k) stacked(k) = results[k / 3][k % 3];
  const Traced all = recording.add(stacked, [=](const Matrix& gradient) {
    auto at_results = results;
    for (Eigen::Index k = 0; k < gradient.size(); ++k) at_results[k / 3][k % 3] = gradient(k);
    const auto found = pull_back_on_lanes(function, given, at_results);
    for (std::size_t k = 0; k < 3 * Count; ++k) inputs[k / 3].gradient()(k % 3) += found[k / 3][k % 3];
  });
  std::vector<Traced> each;
  for (int first = 0; first < stacked.size(); first += 3)
    each.push_back(part_of(all, {{first, first + 1, first + 2}}));
  return each;
}

}  // namespace fusegrad::engine::reference
