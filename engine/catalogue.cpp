/// The names of costs, rules and reasons.
#include <algorithm>
#include <array>
#include <stdexcept>
#include <string>

#include "fusegrad/cost.hpp"
#include "fusegrad/rule.hpp"
#include "fusegrad/status.hpp"
#include "kernels/costs/list.hpp"
#include "kernels/rules/list.hpp"

namespace fusegrad {
namespace {

template <class... Types>
constexpr auto info_of(kernels::TypeList<Types...> /*list*/) {
  return std::array{Types::kInfo...};
}

constexpr auto kCosts = info_of(kernels::Costs{});
constexpr auto kRules = info_of(kernels::Rules{});

static_assert(std::ranges::is_sorted(kRules, {}, &RuleInfo::rule), "a Rule is its position in the list");

template <class Info>
std::size_t position_of(std::string_view name, std::span<const Info> known, const std::string& kind) {
  const auto found = std::ranges::find(known, name, &Info::name);
  if (found != known.end()) return found - known.begin();
  std::string message = "there is no " + kind + " named '" + std::string(name) + "'; choose from ";
  for (const Info& info : known) message.append(info.name).append(&info == &known.back() ? "" : ", ");
  throw std::invalid_argument(message);
}

}  // namespace

std::span<const CostInfo> costs() { return kCosts; }

Cost::Cost(std::string_view name) : index_(position_of(name, costs(), "cost")) {}

std::span<const RuleInfo> rules() { return kRules; }

Rule rule_named(std::string_view name) { return kRules[position_of(name, rules(), "rule")].rule; }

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
  }
  throw std::invalid_argument("not a fusegrad::Status");
}

}  // namespace fusegrad
