/// A step with its arrays, once they have been checked.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>

#include <boost/container/static_vector.hpp>

#include "engine/plan/step.hpp"
#include "fusegrad/plan.hpp"
#include "kernels/scan_job.hpp"

namespace fusegrad::engine {

/// One of the caller's arrays.
struct Argument {
  bool given = false;
  std::byte* data = nullptr;
  std::size_t row_size = 0;  ///< In numbers
  std::size_t row_bytes = 0;
  std::size_t rows = 0;
  bool shared = false;           ///< Whether its one row is for all
  const Index* index = nullptr;  ///< The row of each item or group; null if that is its own number
  /// From one row to the next, in numbers, if there are gaps between them. Only `mean` and `cov` may have
  /// any.
  std::size_t stride = 0;

  [[nodiscard]] std::size_t step() const { return stride > 0 ? stride : row_size; }
  [[nodiscard]] std::size_t step_bytes() const {
    return stride > 0 ? stride * (row_bytes / row_size) : row_bytes;
  }
};

struct Call {
  const Step* step;
  const Declaration* declaration = step->declaration;  ///< A block of pairs has that of a plain cost.
  Precision precision = Precision::f64;
  int given_dim = 0;  ///< The estimates' dimension, before the sensors choose their axes
  kernels::Sizes sizes{};
  Index count = 0;   ///< The number of items
  Index others = 0;  ///< The number of items in the second set
  Grouping grouping{};
  std::shared_ptr<const MotionLayout> layout{};  ///< Null without a motion, or if a matrix shows the state
  std::array<Argument, kernels::kMostPorts> values{};  ///< In the order of the ports
  std::array<Argument, kernels::kMostPorts> gradients{};
  /// The ports that have an array or a stand-in. A small call would spend much of its time on the others.
  boost::container::static_vector<std::uint8_t, kernels::kMostPorts> used_ports{};
  const std::function<void(const kernels::ScanJob&)>* scan = nullptr;  ///< If set, it takes a track's scan.
  /// May be null. A CPU that has each group's cost at hand stores their sum here, in the order of the groups.
  /// The sum holds only if no member is set aside.
  double* total_cost = nullptr;

  [[nodiscard]] const Operation& operation() const { return step->operation; }
  /// For an operation that takes one, as its step has checked.
  [[nodiscard]] const Cost& cost() const {
    return *operation().cost;  // NOLINT(bugprone-unchecked-optional-access)
  }
  [[nodiscard]] std::span<const kernels::Port> ports() const { return declaration->ports; }
  [[nodiscard]] bool is_input(std::size_t port) const { return ports()[port].role < PortRole::output; }

  /// Whether the port has an array. It is negative if the operation has no such port.
  [[nodiscard]] bool has(int port) const { return port >= 0 && values[port].given; }

  /// Whether a gradient is asked for at this port, as opposed to given.
  [[nodiscard]] bool wants(std::size_t port) const { return gradients[port].given && is_input(port); }

  [[nodiscard]] bool pulls_back() const {
    return std::ranges::any_of(used_ports, [this](std::size_t port) { return wants(port); });
  }

  /// Whether some array has a row for each group. With `outputs_only`, gradients and inputs do not count.
  [[nodiscard]] bool has_rows_for_groups(bool outputs_only = false) const {
    const auto has_rows = [](const Argument& array) { return array.given && !array.shared; };
    return std::ranges::any_of(used_ports, [&](std::size_t at) {
      const kernels::Port& port = ports()[at];
      return (port.rows == kernels::Per::group && has_rows(values[at]) && !(outputs_only && is_input(at))) ||
             (port.gradient_rows == kernels::Per::group && has_rows(gradients[at]) && !outputs_only);
    });
  }

  /// How many rows there are to have one for each.
  [[nodiscard]] std::size_t rows_per(kernels::Per per) const {
    switch (per) {
      case kernels::Per::group: return grouping.count;
      case kernels::Per::other: return others;
      case kernels::Per::pair: return static_cast<std::size_t>(count) * others;
      default: return count;
    }
  }
};

}  // namespace fusegrad::engine
