/// The names of operations, costs, rules and reasons.
#include <algorithm>
#include <array>
#include <cmath>
#include <stdexcept>
#include <string>

#include "engine/api/cost_definition.hpp"
#include "engine/execute/call.hpp"
#include "fusegrad/rule.hpp"
#include "fusegrad/status.hpp"
#include "kernels/ops/costs/list.hpp"
#include "kernels/ops/list.hpp"
#include "kernels/ops/rules/list.hpp"

namespace fusegrad {
namespace {

template <class... More, class... Types>
constexpr auto info_of(kernels::TypeList<Types...> /*list*/) {
  return std::array{Types::kInfo..., More::kInfo...};
}

constexpr auto kCosts = info_of<kernels::Disagreement>(kernels::Costs{});
constexpr auto kRules = info_of(kernels::Rules{});

template <class... Ops>
constexpr auto declarations_of(kernels::TypeList<Ops...> /*list*/) {
  static_assert(((Ops::kPorts.size() <= kernels::kMostPorts) && ...));
  return std::array{engine::Declaration{Ops::kInfo, Ops::kPorts}...};
}

constexpr auto kOperations = declarations_of(kernels::Operations{});

template <class... Rules>
constexpr bool traits_match_methods(kernels::TypeList<Rules...> /*list*/) {
  return ((Rules::kInfo.inverts_members == decltype(Rules::method(Rule{}))::kInvertsMembers) && ...);
}

static_assert(traits_match_methods(kernels::Rules{}), "a rule must say whether its method inverts members");
static_assert(std::ranges::is_sorted(kRules, {}, &RuleInfo::rule), "a Rule is its position in the list");

template <class Info>
std::size_t position_of(std::string_view name, std::span<const Info> known, const std::string& kind) {
  const auto found = std::ranges::find_if(known, [name](const Info& info) { return info.name == name; });
  if (found != known.end()) return found - known.begin();
  std::string message = "there is no " + kind + " named '" + std::string(name) + "'; choose from ";
  for (const Info& info : known) message.append(info.name).append(&info == &known.back() ? "" : ", ");
  throw std::invalid_argument(message);
}

}  // namespace

std::span<const engine::Declaration> engine::declarations() { return kOperations; }

const engine::Declaration& engine::declaration_of(std::string_view name) {
  return kOperations[position_of(name, declarations(), "operation")];
}

std::span<const CostInfo> costs() { return kCosts; }

std::size_t engine::cost_index(std::string_view name) { return position_of(name, costs(), "cost"); }

namespace {

kernels::BuiltIn built_in_at(std::size_t index, double parameter, int dim, bool with_gradient) {
  kernels::BuiltIn result{.cost = static_cast<int>(index),
                          .parameter = parameter,
                          .offset = 0,
                          .offset_gradient = 0,
                          .default_target_variance = kCosts[index].default_target_variance};
  kernels::Costs::visit(index, [&]<class Chosen>(Chosen) {
    if constexpr (requires { Chosen::offset; }) {
      result.offset = Chosen::offset(result.parameter, dim);
      if (with_gradient) result.offset_gradient = Chosen::offset_gradient(result.parameter, dim);
    }
  });
  return result;
}

}  // namespace

kernels::BuiltIn engine::CostDefinition::built_in(int dim, bool with_gradient) const {
  return built_in_at(index, parameters.front(), dim, with_gradient);
}

kernels::BuiltIn engine::CostDefinition::built_in_part(std::size_t part, int dim, bool with_gradient) const {
  const std::size_t own = program->parts[part];
  const int parameter = program->part_parameters[part];
  return built_in_at(own, parameter < 0 ? kCosts[own].default_parameter : parameters[parameter], dim,
                     with_gradient);
}

std::span<const RuleInfo> rules() { return kRules; }

Rule rule_named(std::string_view name) { return kRules[position_of(name, rules(), "rule")].rule; }

const RuleInfo& Fusion::info() const { return kRules.at(static_cast<std::size_t>(rule)); }

int Fusion::max_dim() const {
  return info().weighs_members && weights != Weights::equal ? kernels::kMaxLaneDim : kMaxDim;
}

void Fusion::check() const {
  if (static_cast<std::size_t>(rule) >= kRules.size()) throw std::invalid_argument("not a fusegrad::Rule");
  if (!(smoothing >= 0) || std::isinf(smoothing)) throw std::invalid_argument("smoothing must be 0 or more");
  if (!info().weighs_members && (weights != Weights::det || smoothing > 0)) {
    throw std::invalid_argument("only intersection has weights and smoothing");
  }
}

std::string_view to_string(Status status) {
  switch (status) {
    case Status::ok: return "ok";
    case Status::malformed: return "malformed";
    case Status::not_finite: return "not-finite";
    case Status::negative_variance: return "negative-variance";
    case Status::asymmetric: return "asymmetric";
    case Status::not_positive_definite: return "not-positive-definite";
    case Status::dimension_mismatch: return "dimension-mismatch";
    case Status::no_target: return "no-target";
    case Status::too_few: return "too-few";
    case Status::unobserved: return "unobserved";
    case Status::gated: return "gated";
    case Status::unknown_sender: return "unknown-sender";
    case Status::superseded: return "superseded";
    case Status::no_pose: return "no-pose";
    case Status::expired: return "expired";
    case Status::masked: return "masked";
    case Status::unconfirmed: return "unconfirmed";
    case Status::over_limit: return "over-limit";
  }
  throw std::invalid_argument("not a fusegrad::Status");
}

}  // namespace fusegrad
