/// A cost and its gradients on a small batch, through a kept plan. For a few estimates, the package's general
/// way into the engine takes many times as long as the engine does.
#include <algorithm>
#include <cstdint>
#include <stdexcept>

#include "fusegrad/kept_plan.hpp"
#include "host/python/binding.hpp"

namespace fusegrad::python {
namespace {

/// The most entries of covariances in a small batch, which runs with the interpreter's lock held.
constexpr std::size_t kMostEntries = 1 << 14;

using AnyArray = nb::ndarray<nb::ro, nb::c_contig, nb::device::cpu>;

/// What a backward pass needs.
template <class Real>
struct SmallGradients {
  std::size_t dim;
  std::vector<Real> grad_mean;
  std::vector<Real> grad_cov;
  std::vector<Index> group;  ///< Empty if each estimate has a cost of its own

  /// Returns both gradients, with each row multiplied by the loss's gradient at its cost.
  [[nodiscard]] nb::tuple scaled(const nb::ndarray<const Real, nb::ndim<1>, nb::device::cpu>& at_cost) const {
    const std::size_t count = grad_mean.size() / dim;
    const auto times_factors = [&](std::vector<Real> rows, const std::vector<std::size_t>& shape) {
      for (std::size_t row = 0, width = rows.size() / count; row < count; ++row) {
        const Real factor = at_cost(group.empty() ? row : group[row]);
        for (Real& entry : std::span(rows).subspan(row * width, width)) entry *= factor;
      }
      return to_numpy(std::move(rows), shape);
    };
    return nb::make_tuple(times_factors(grad_mean, {count, dim}), times_factors(grad_cov, {count, dim, dim}));
  }
};

/// Views an array whose items have `rank` axes, in `copy` if it has the other type. Throws for a third.
template <class T, class Other>
View<T> view_of(const std::optional<AnyArray>& given, std::size_t rank, std::vector<T>& copy) {
  if (!given) return {};
  const AnyArray& array = *given;
  std::span values(static_cast<const T*>(array.data()), array.size());
  if (array.dtype() == nb::dtype<Other>()) {
    const std::span others(static_cast<const Other*>(array.data()), array.size());
    if (std::is_integral_v<T> &&
        std::ranges::any_of(others, [](Other own) { return own != static_cast<T>(own); }))
      throw std::invalid_argument("a number is out of range");
    copy.assign(others.begin(), others.end());
    values = copy;
  } else if (array.dtype() != nb::dtype<T>()) {
    throw std::invalid_argument("an array has another type");
  }
  if (array.size() == 0 || array.ndim() < rank || array.ndim() > rank + 1)
    throw std::invalid_argument("an array has another shape");
  const auto extent = [&](std::size_t axis) {
    return axis < rank ? static_cast<int>(array.shape(array.ndim() - rank + axis)) : 0;
  };
  return {values, extent(0), extent(1)};
}

template <class Real>
class SmallCost {
 public:
  SmallCost(const Plan& plan, const Runtime& runtime, Routes routes)
      : context_(runtime.context()),
        routes_(std::move(routes)),
        plan_(plan, runtime, 0, {.grad_mean = true, .grad_cov = true}) {}

  /// Returns the cost of each estimate or group, and the gradients. Returns None if the batch is large, or if
  /// anything is wrong with it, which the general way then reports.
  nb::object run(const AnyArray& mean, const AnyArray& cov, const std::optional<AnyArray>& target_mean,
                 const std::optional<AnyArray>& target_cov, const std::optional<AnyArray>& group) try {
    using OtherReal = std::conditional_t<std::is_same_v<Real, float>, double, float>;
    if (cov.size() > kMostEntries || mean.ndim() != 2 || cov.ndim() != 3 || cov.shape(0) != mean.shape(0))
      return nb::none();
    const Inputs<Real> inputs{.mean = view_of<double, float>(mean, 1, mean_),
                              .cov = view_of<Real, OtherReal>(cov, 2, cov_),
                              .group = view_of<Index, std::int64_t>(group, 0, group_),
                              .target_mean = view_of<double, float>(target_mean, 1, target_mean_),
                              .target_cov = view_of<Real, OtherReal>(target_cov, 2, target_cov_)};
    const std::span numbers(static_cast<const Index*>(inputs.group.data()), inputs.group.size);
    const Index groups = numbers.empty() ? 0 : std::ranges::max(numbers);
    if (std::cmp_greater(groups, kMostEntries) || (group && numbers.size() != mean.shape(0)))
      return nb::none();
    const RouteScope scope(context_, routes_);
    const Outputs<Real>& found = plan_.run(inputs);
    if (std::ranges::count(found.status, Status::ok) < std::ssize(found.status)) return nb::none();

    std::vector<Real> cost = found.cost;
    if (!numbers.empty()) cost.assign(groups + 1, 0);
    for (std::size_t member = 0; member < numbers.size(); ++member)
      cost[numbers[member]] = found.cost[member];
    return nb::make_tuple(
        to_numpy(std::move(cost)),
        SmallGradients<Real>{
            mean.shape(1), found.grad_mean, found.grad_cov, {numbers.begin(), numbers.end()}});
  } catch (const std::invalid_argument&) {
    return nb::none();
  }

 private:
  Context context_;
  Routes routes_;
  KeptPlan<Real> plan_;
  std::vector<double> mean_;
  std::vector<Real> cov_;
  std::vector<Index> group_;
  std::vector<double> target_mean_;
  std::vector<Real> target_cov_;
};

template <class Real>
void bind_in(nb::module_& module, const char* cost, const char* gradients) {
  nb::class_<SmallGradients<Real>>(module, gradients).def("scaled", &SmallGradients<Real>::scaled);
  nb::class_<SmallCost<Real>>(module, cost)
      .def(nb::init<const Plan&, const Runtime&, Routes>())
      .def("run", &SmallCost<Real>::run, "mean"_a, "cov"_a, "target_mean"_a = nb::none(),
           "target_cov"_a = nb::none(), "group"_a = nb::none());
}

}  // namespace

void bind_small_cost(nb::module_& module) {
  bind_in<double>(module, "SmallCost64", "SmallGradients64");
  bind_in<float>(module, "SmallCost32", "SmallGradients32");
}

}  // namespace fusegrad::python
