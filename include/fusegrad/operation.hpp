/// Any of the engine's operations, on arrays by name. docs/library.md lists them, with their ports.
///
///     const auto results = runtime.apply({"update"},
///                                        {{"mean", {means, {n, 4}}}, {"cov", covariances},
///                                         {"measured_mean", {fixes, {n, 2}}}, {"measured_cov", noise},
///                                         {"matrix", positions}},
///                                        {"measured_cov"});
///     const std::vector<double>& gradient = results.get<double>("grad_measured_cov");
///
/// An input is one for all items, or has one more axis in front with a row for each. The array grad_NAME is
/// the gradient of a loss with respect to the port NAME: you give it for outputs, and get it for inputs. If
/// you give none, the loss is the sum of the output `cost`. The gradient of a shared input is summed over the
/// items in a fixed order, without those that were set aside.
#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <ranges>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <variant>
#include <vector>

#include "fusegrad/models.hpp"
#include "fusegrad/motion.hpp"
#include "fusegrad/ports.hpp"
#include "fusegrad/poses.hpp"
#include "fusegrad/variables.hpp"

namespace fusegrad {

/// An operation's options. A typed call fills in the name.
struct Operation {
  std::string name{};
  std::optional<Cost> cost{};
  std::optional<Fusion> fusion{};
  Sensors sensors{};
  Index groups = 0;         ///< As `Grouping::count`
  bool sorted = false;      ///< As `Grouping::sorted`
  Index largest_group = 0;  ///< As `Grouping::largest`
  /// If set, each sender's members of a group are first fused into one by this rule, with equal weights for
  /// `intersection`. The input `sender` says who sent each.
  std::optional<Rule> within{};

  /// One for each axis of the estimates, before `Sensors::axes` picks among them. docs/frames.md says what
  /// they mean.
  std::vector<std::string> names{};
  Motion motion{};
  /// If set, each message gets its sender's pose at its corrected time. The arrays must be on the host.
  std::shared_ptr<const PoseTable> poses{};
  Correction correct{};
  /// Whether a cost takes roll, pitch and yaw as a rotation, as it always takes rx, ry and rz. Otherwise it
  /// compares each angle with the target's.
  bool compares_rotations = false;

  /// Whether the rule has a use for the input `sender`.
  [[nodiscard]] bool pools_senders() const { return within || (fusion && fusion->info().is_robust); }
};

/// Results have a row for every group number up to the largest. `results_of` refuses numbers so sparse that
/// the rows of empty groups would take more than this.
inline constexpr std::size_t kMostEmptyBytes = std::size_t{256} << 20;

template <class T>
concept ArrayElement = FloatingPoint<T> || std::same_as<T, Index> || std::same_as<T, Status>;

template <ArrayElement T>
inline constexpr VarType kVarType = VarType::f64;
template <>
inline constexpr VarType kVarType<float> = VarType::f32;
template <>
inline constexpr VarType kVarType<Index> = VarType::index;
template <>
inline constexpr VarType kVarType<Status> = VarType::status;

/// A view of a row-major array. It needs its shape only if no other array of the call shows d or k.
struct ArrayView {
  ArrayView() = default;

  template <std::ranges::contiguous_range Range>
    requires ArrayElement<std::ranges::range_value_t<Range>>
  ArrayView(Range&& values)
      : data(std::ranges::data(values)),
        size(std::ranges::size(values)),
        type(kVarType<std::ranges::range_value_t<Range>>),
        writable(!std::is_const_v<std::remove_reference_t<std::ranges::range_reference_t<Range>>>) {}

  template <std::ranges::contiguous_range Range>
    requires ArrayElement<std::ranges::range_value_t<Range>>
  ArrayView(Range&& values, std::vector<std::size_t> its_shape) : ArrayView(std::forward<Range>(values)) {
    shape = std::move(its_shape);
  }

  const void* data = nullptr;
  std::size_t size = 0;
  VarType type = VarType::f64;
  bool writable = false;
  std::optional<std::vector<std::size_t>> shape{};
};

using ArrayViews = std::map<std::string, ArrayView, std::less<>>;

/// The arrays that `Runtime::apply` gives.
struct Results {
  using Values =
      std::variant<std::vector<double>, std::vector<float>, std::vector<Index>, std::vector<Status>>;

  std::map<std::string, Values> by_name;

  /// Throws `std::out_of_range` for another name, and `std::bad_variant_access` for another type.
  template <ArrayElement T>
  [[nodiscard]] const std::vector<T>& get(const std::string& name) const {
    return std::get<std::vector<T>>(by_name.at(name));
  }
};

/// Moves one array out of a call's results, with floats as doubles. It is empty if there is no such result.
template <class T>
std::vector<T> take(Results& results, const std::string& name) {
  Results::Values& values = results.by_name[name];
  if (auto* own = std::get_if<std::vector<T>>(&values)) return std::move(*own);
  if constexpr (std::is_same_v<T, double>) {
    const auto& narrow = std::get<std::vector<float>>(values);
    return {narrow.begin(), narrow.end()};
  }
  return {};
}

/// The name of every operation.
std::vector<std::string_view> operations();

/// Throws `std::invalid_argument`, with the known names, for any other operation.
std::vector<PortInfo> ports_of(std::string_view operation, Precision precision = Precision::f64);

/// As `Plan::result_names` and `Plan::shapes`.
std::vector<std::string> result_names(const Operation& operation);
std::map<std::string, VarMeta> results_of(const Operation& operation, const ArrayViews& inputs,
                                          const std::vector<std::string>& wrt = {});

}  // namespace fusegrad
