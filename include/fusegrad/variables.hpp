/// What a runtime's named variables hold, and what can be run on them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "fusegrad/arrays.hpp"
#include "fusegrad/cost.hpp"
#include "fusegrad/rule.hpp"
#include "fusegrad/sensors.hpp"

namespace fusegrad {

struct VarMeta {
  std::vector<std::size_t> shape;
  VarType precision = VarType::f64;
  std::string place = "host";  ///< or "cuda:0"

  bool operator==(const VarMeta&) const = default;
};

/// An operation on variables. Its ports, with the optional ones in brackets:
///
/// - With a `cost`: from mean, cov, [target_mean, target_cov, target_index] to cost, grad_mean, grad_cov and
///   status. With a `fusion` too, it goes through that, and also takes group.
/// - With a `fusion` alone: from mean, cov and group to fused_mean, fused_cov, count, fused_status,
///   member_status and, under `intersection`, weight.
/// - With a `fusion` and `pull_back`: from mean, cov, group, fused_grad_mean and fused_grad_cov to grad_mean,
///   grad_cov and status.
struct Executable {
  std::optional<Cost> cost{};
  std::optional<Fusion> fusion{};
  bool pull_back = false;
  Sensors sensors{};
};

/// The variable at each port. A port that is left out takes the variable of its own name, unless it is
/// optional.
using Bindings = std::map<std::string, std::string>;

}  // namespace fusegrad
