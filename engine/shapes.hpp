/// Checks that a caller's arrays fit together. Each function throws `std::invalid_argument` if not.
#pragma once

#include <cstddef>
#include <span>
#include <string_view>

#include "engine/sensors.hpp"
#include "fusegrad/arrays.hpp"
#include "fusegrad/cost.hpp"
#include "fusegrad/rule.hpp"

namespace fusegrad::engine {

/// `size` as an `Index`.
Index checked_count(std::size_t size);

/// The number of estimates in arrays of these sizes.
Index count_estimates(int dim, std::size_t mean_size, std::size_t cov_size);

/// That `name` has one entry for each of `count` items.
void check_one_each(std::string_view name, std::size_t size, Index count);

void check_size(std::string_view name, std::size_t size, std::size_t needed);

/// One more than the largest of `numbers`, none of which may be negative.
Index count_numbered(std::string_view name, std::span<const Index> numbers);

/// The step from one target to the next in an array of `size` values: 0 if all share one, and else
/// `row_size`. Without an index there must be `needed` rows, and with one at least that many.
std::size_t target_stride(std::string_view name, std::size_t size, std::size_t row_size, Index needed,
                          bool indexed);

/// The sizes of a call's results, against which its other arguments are checked.
struct Sizes {
  template <class Real>
  Sizes(const Estimates<Real>& estimates, const Sensors& sensors)
      : count(count_estimates(estimates.dim, estimates.mean.size(), estimates.cov.size())),
        dim(checked_kept_dim(sensors, estimates.dim)) {}

  void check(const Cost& cost) const;

  /// Returns the grouping with its count filled in. Numbers on a GPU cannot be read, so they are trusted.
  [[nodiscard]] Grouping check(const Fusion& fusion, Grouping grouping, bool on_gpu) const;

  template <class Real>
  void check(const GradientSpans<Real>& out, bool with_cost) const {
    const std::size_t rows = count;
    check_size("the results' cost", out.cost.size(), with_cost ? rows : 0);
    check_size("the results' grad_mean", out.grad_mean.size(), rows * dim);
    check_size("the results' grad_cov", out.grad_cov.size(), rows * dim * dim);
    check_size("the results' status", out.status.size(), rows);
  }

  template <class Real>
  void check(const FusedSpans<Real>& out, std::size_t groups, const Fusion& fusion) const {
    check_size("the results' mean", out.mean.size(), groups * dim);
    check_size("the results' cov", out.cov.size(), groups * dim * dim);
    check_size("the results' count", out.count.size(), groups);
    check_size("the results' status", out.status.size(), groups);
    check_size("the results' member_status", out.member_status.size(), count);
    check_size("the results' weight", out.weight.size(), fusion.rule == Rule::intersection ? count : 0);
  }

  Index count;
  int dim;
};

}  // namespace fusegrad::engine
