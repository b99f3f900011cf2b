#pragma once

#include "kernels/cuda/batch/cholesky.hpp"
#include "kernels/linalg/bures.hpp"

namespace fusegrad::kernels {

template <BatchLane Lane>
Lane largest_row_sum(const BatchSymmetric<Lane>& a) {
  return max_over(Lane(abs(whole(a)).join_rows(EntryOp::add)));
}

/// The way of linalg/bures.hpp that takes products alone. An item that would need sorted axes, a singular
/// root or Jacobi's rotations is left to the crews, since how long those take depends on its numbers.
template <BatchLane Lane>
Bures<Lane, InBatch> bures(const BatchSymmetric<Lane>& s, const BatchSymmetric<Lane>& t, Mask<Lane> wanted) {
  const InBatch dim = s.dim();
  const auto root_of = [&](const Cholesky<Lane, InBatch>& factors) {
    return BatchMatrix<Lane>(
        dim, (factors.multipliers() + identity<Lane>(dim)[0]) * sqrt(factors.pivot()[0]).across());
  };
  const Cholesky of_s(s);
  const Cholesky of_t(t);
  const BatchMatrix<Lane> ls = root_of(of_s);
  const BatchMatrix<Lane> lt = root_of(of_t);
  const Lane sizes = sqrt(diagonal(s)[0]) * sqrt(diagonal(t)[0]);
  const Lane roots = sqrt(of_s.pivot()[0]) * sqrt(of_t.pivot()[0]);
  auto polar = product(transposed(lt), ls);
  const Mask<Lane> is_done = is_ok(first_fault(of_s.status(), of_t.status())) &&
                             !is_graded(min_over(sizes), max_over(sizes)) &&
                             !max_over(is_nearly_singular(of_t.pivot()[0], diagonal(t)[0])) &&
                             is_even(min_over(roots), max_over(roots)) && polar_by_products(polar);
  Batch::current().leave_to_crews(wanted && !is_done);

  const Lane rest = select(max_over(!(s[0] == t[0])), ls[0] - product(lt, polar)[0], Lane{});
  const Lane gradient = of_s.backward(rest.across() / sqrt(of_s.pivot()[0])).across();
  return {.value = select(is_done, sum_over(rest * rest), Lane{}),
          .gradient = {dim, select(is_done, gradient, Lane{})},
          .status = no_fault<Lane>()};
}

}  // namespace fusegrad::kernels
