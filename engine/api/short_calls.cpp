/// The runtime's calls on structs of arrays, each of which names its arrays for one operation.
#include <cmath>
#include <utility>

#include "engine/api/total_cost.hpp"
#include "engine/plan/check.hpp"
#include "fusegrad/runtime.hpp"

namespace fusegrad {
namespace {

/// The shape of means: [N, d].
std::vector<std::size_t> shape_of_means(int dim, std::size_t size) {
  if (dim < 1 || dim > kMaxDim) engine::refuse("dim must be from 1 to ", kMaxDim, ", not ", dim);
  if (size % dim != 0) engine::refuse("mean has ", size, " values, which is not a multiple of dim = ", dim);
  return {size / dim, static_cast<std::size_t>(dim)};
}

/// The arrays of a call, by their ports.
class NamedArrays {
 public:
  template <class Real>
  explicit NamedArrays(const Estimates<Real>& estimates) {
    add("mean", {estimates.mean, shape_of_means(estimates.dim, estimates.mean.size())});
    add("cov", estimates.cov);
    if (estimates.cov.size() != estimates.mean.size() * estimates.dim) {
      engine::refuse("cov has ", estimates.cov.size(), " values, but ", estimates.mean.size() / estimates.dim,
                     " estimates of dim = ", estimates.dim, " need ", estimates.mean.size() * estimates.dim);
    }
  }

  [[gnu::noinline]] NamedArrays& add(const char* name, ArrayView array) {
    views.emplace(name, std::move(array));
    return *this;
  }

  NamedArrays& add_unless_empty(const char* name, ArrayView array) {
    return array.size > 0 ? add(name, std::move(array)) : *this;
  }

  template <class Real>
  NamedArrays& add(const Targets<Real>& targets) {
    return add_unless_empty("target_mean", targets.mean)
        .add_unless_empty("target_cov", targets.cov)
        .add_unless_empty("target_index", targets.index);
  }

  template <class Real>
  NamedArrays& add(const GradientSpans<Real>& out) {
    return add("cost", out.cost)
        .add("grad_mean", out.grad_mean)
        .add("grad_cov", out.grad_cov)
        .add("status", out.status);
  }

  ArrayViews views;
};

Operation on_groups(const char* name, const Fusion& fusion, const Grouping& grouping,
                    const Sensors& sensors) {
  return {.name = name,
          .fusion = fusion,
          .sensors = sensors,
          .groups = grouping.count,
          .sorted = grouping.sorted,
          .largest_group = grouping.largest};
}

template <class Real>
Gradients<Real> as_gradients(Results results, const Grouping& grouping = {}) {
  Gradients<Real> found{take<Real>(results, "cost"), take<Real>(results, "grad_mean"),
                        take<Real>(results, "grad_cov"), take<Status>(results, "status")};
  found.total_cost = engine::total_cost<Real>(found.cost, found.status, {grouping.group, grouping.count});
  return found;
}

template <class Real>
void add_up(const GradientSpans<Real>& out, bool on_gpu, const Grouping& grouping = {}) {
  if (out.total_cost != nullptr)
    *out.total_cost =
        on_gpu ? NAN : engine::total_cost<Real>(out.cost, out.status, {grouping.group, grouping.count});
}

template <class Result>
Result with_total_cost(Result found) {
  found.total_cost = engine::total_cost(std::span(std::as_const(found.cost)), found.status);
  return found;
}

template <class Real>
NewEstimates<Real> as_estimates(int dim, Results results) {
  return with_total_cost(NewEstimates<Real>{dim, take<double>(results, "new_mean"),
                                            take<Real>(results, "new_cov"), take<Real>(results, "cost"),
                                            take<Status>(results, "status")});
}

/// Gives an array the shape of `row` if it is that long, and else one more axis in front.
ArrayView with_rows(ArrayView array, std::vector<std::size_t> row, std::size_t row_size) {
  if (array.size != row_size) row.insert(row.begin(), row_size > 0 ? array.size / row_size : 0);
  array.shape = std::move(row);
  return array;
}

}  // namespace

template <class Real>
void Runtime::fuse_into(const Fusion& fusion, const Estimates<Real>& estimates, const Grouping& grouping,
                        const FusedSpans<Real>& out, const Sensors& sensors) const {
  NamedArrays arrays(estimates);
  arrays.add("group", grouping.group)
      .add("fused_mean", out.mean)
      .add("fused_cov", out.cov)
      .add("count", out.count);
  arrays.add("fused_status", out.status).add("member_status", out.member_status);
  fusion.check();
  if (fusion.info().weighs_members || !out.weight.empty()) arrays.add("weight", out.weight);
  arrays.add_unless_empty("agreement", out.agreement);
  apply_into(on_groups("fuse", fusion, grouping, sensors), arrays.views);
}

template <class Real>
void Runtime::gradients_into(const Estimates<Real>& estimates,
                             const std::vector<CostCall<Real>>& calls) const {
  std::vector<Plan> plans;
  plans.reserve(calls.size());
  std::vector<Plan::Run> runs;
  runs.reserve(calls.size());
  for (const CostCall<Real>& call : calls) {
    runs.push_back(
        {&plans.emplace_back(Operation{.name = "cost", .cost = call.cost, .sensors = call.sensors}),
         std::move(NamedArrays(estimates).add(call.targets).add(call.out).views)});
  }
  Plan::run_together(*this, runs);
  for (const CostCall<Real>& call : calls) add_up(call.out, stream_.has_value());
}

template <class Real>
void Runtime::gradients_through_into(const Fusion& fusion, const Estimates<Real>& estimates,
                                     const Grouping& grouping, const CostCall<Real>& call) const {
  Operation operation = on_groups("through", fusion, grouping, call.sensors);
  operation.cost = call.cost;
  apply_into(operation,
             NamedArrays(estimates).add("group", grouping.group).add(call.targets).add(call.out).views);
  add_up(call.out, stream_.has_value(), grouping);
}

template <class Real>
void Runtime::pull_back_into(const Fusion& fusion, const Estimates<Real>& estimates, const Grouping& grouping,
                             const FusedGradients<Real>& fused_gradients, const GradientSpans<Real>& out,
                             const Sensors& sensors) const {
  NamedArrays arrays(estimates);
  arrays.add("group", grouping.group)
      .add("grad_fused_mean", fused_gradients.grad_mean)
      .add("grad_fused_cov", fused_gradients.grad_cov);
  arrays.add_unless_empty("cost", out.cost)
      .add("grad_mean", out.grad_mean)
      .add("grad_cov", out.grad_cov)
      .add("member_status", out.status);
  apply_into(on_groups("fuse", fusion, grouping, sensors), arrays.views);
  if (out.total_cost != nullptr) *out.total_cost = 0;
}

template <class Real>
Fused<Real> Runtime::fuse(const Fusion& fusion, const Estimates<Real>& estimates,
                          std::span<const Index> group, const Sensors& sensors) const {
  std::vector<std::string> optional;
  fusion.check();
  if (fusion.info().inverts_members) optional.emplace_back("agreement");
  if (fusion.info().weighs_members) optional.emplace_back("weight");
  Results results = apply(on_groups("fuse", fusion, {}, sensors),
                          NamedArrays(estimates).add("group", group).views, optional);
  return {take<double>(results, "fused_mean"),    take<Real>(results, "fused_cov"),
          take<Index>(results, "count"),          take<Status>(results, "fused_status"),
          take<Status>(results, "member_status"), take<double>(results, "weight"),
          take<double>(results, "agreement")};
}

template <class Real>
Gradients<Real> Runtime::gradients(const Cost& cost, const Estimates<Real>& estimates,
                                   const Targets<Real>& targets, const Sensors& sensors) const {
  return as_gradients<Real>(apply({.name = "cost", .cost = cost, .sensors = sensors},
                                  NamedArrays(estimates).add(targets).views, {"mean", "cov"}));
}

template <class Real>
Gradients<Real> Runtime::gradients_through(const Cost& cost, const Fusion& fusion,
                                           const Estimates<Real>& estimates, std::span<const Index> group,
                                           const Targets<Real>& targets, const Sensors& sensors) const {
  return as_gradients<Real>(
      apply({"through", cost, fusion, sensors}, NamedArrays(estimates).add("group", group).add(targets).views,
            {"mean", "cov"}),
      {group});
}

template <class Real>
Gradients<Real> Runtime::pull_back(const Fusion& fusion, const Estimates<Real>& estimates,
                                   std::span<const Index> group, const FusedGradients<Real>& fused_gradients,
                                   const Sensors& sensors) const {
  refuse_if_on_stream();
  const std::size_t count = shape_of_means(estimates.dim, estimates.mean.size()).front();
  const std::size_t dim = sensors.kept_dim(estimates.dim);
  Gradients<Real> out{
      {}, std::vector<Real>(count * dim), std::vector<Real>(count * dim * dim), std::vector<Status>(count)};
  pull_back_into(fusion, estimates, {group}, fused_gradients, out.spans(), sensors);
  return out;
}

template <class Real>
NewEstimates<Real> Runtime::transform(const Estimates<Real>& estimates, const LinearMap<Real>& map) const {
  NamedArrays arrays(estimates);
  const int dim = map.dim != 0 ? map.dim : estimates.dim;
  const std::size_t k = shape_of_means(dim, 0).back();
  const std::size_t d = estimates.dim;
  if (k != d && map.matrix.empty()) engine::refuse("a map from ", d, " axes to ", k, " needs its matrix");
  arrays.add_unless_empty("matrix", with_rows(map.matrix, {k, d}, k * d))
      .add_unless_empty("offset", map.offset)
      .add_unless_empty("noise", map.noise);
  return as_estimates<Real>(dim, apply({"transform"}, arrays.views));
}

template <class Real>
NewEstimates<Real> Runtime::update(const Estimates<Real>& estimates, const Estimates<Real>& measured,
                                   std::span<const std::type_identity_t<Real>> matrix) const {
  const std::size_t k = shape_of_means(measured.dim, measured.mean.size()).back();
  NamedArrays arrays(estimates);
  arrays.add("measured_mean", with_rows(measured.mean, {k}, k))
      .add("measured_cov", measured.cov)
      .add_unless_empty("matrix", matrix);
  return as_estimates<Real>(estimates.dim, apply({"update"}, arrays.views));
}

template <class Real>
PairCosts<Real> Runtime::pairwise(const Cost& cost, const Estimates<Real>& estimates,
                                  const Estimates<Real>& targets, const Sensors& sensors) const {
  NamedArrays arrays(estimates);
  arrays.add("target_mean", {targets.mean, shape_of_means(targets.dim, targets.mean.size())})
      .add_unless_empty("target_cov", targets.cov);
  Results results = apply({.name = "pairwise", .cost = cost, .sensors = sensors}, arrays.views);
  return with_total_cost(PairCosts<Real>{take<Real>(results, "cost"), take<Status>(results, "status")});
}

// NOLINTBEGIN(bugprone-macro-parentheses): `Real` is a type.
#define FUSEGRAD_INSTANTIATE(Real)                                                                           \
  template Fused<Real> Runtime::fuse(const Fusion&, const Estimates<Real>&, std::span<const Index>,          \
                                     const Sensors&) const;                                                  \
  template Gradients<Real> Runtime::gradients(const Cost&, const Estimates<Real>&, const Targets<Real>&,     \
                                              const Sensors&) const;                                         \
  template Gradients<Real> Runtime::gradients_through(const Cost&, const Fusion&, const Estimates<Real>&,    \
                                                      std::span<const Index>, const Targets<Real>&,          \
                                                      const Sensors&) const;                                 \
  template Gradients<Real> Runtime::pull_back(const Fusion&, const Estimates<Real>&, std::span<const Index>, \
                                              const FusedGradients<Real>&, const Sensors&) const;            \
  template NewEstimates<Real> Runtime::transform(const Estimates<Real>&, const LinearMap<Real>&) const;      \
  template NewEstimates<Real> Runtime::update(const Estimates<Real>&, const Estimates<Real>&,                \
                                              std::span<const Real>) const;                                  \
  template PairCosts<Real> Runtime::pairwise(const Cost&, const Estimates<Real>&, const Estimates<Real>&,    \
                                             const Sensors&) const;                                          \
  template void Runtime::fuse_into(const Fusion&, const Estimates<Real>&, const Grouping&,                   \
                                   const FusedSpans<Real>&, const Sensors&) const;                           \
  template void Runtime::gradients_into(const Estimates<Real>&, const std::vector<CostCall<Real>>&) const;   \
  template void Runtime::gradients_through_into(const Fusion&, const Estimates<Real>&, const Grouping&,      \
                                                const CostCall<Real>&) const;                                \
  template void Runtime::pull_back_into(const Fusion&, const Estimates<Real>&, const Grouping&,              \
                                        const FusedGradients<Real>&, const GradientSpans<Real>&,             \
                                        const Sensors&) const;
// NOLINTEND(bugprone-macro-parentheses)

FUSEGRAD_INSTANTIATE(double)
FUSEGRAD_INSTANTIATE(float)

}  // namespace fusegrad
