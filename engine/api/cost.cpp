#include "fusegrad/cost.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "engine/api/cost_definition.hpp"
#include "kernels/linalg/lane.hpp"

namespace fusegrad {
namespace {

using engine::CostDefinition;

constexpr CostInfo kExpression{.name = "expr", .summary = "an expression"};

std::vector<std::string> parameter_names(const CostDefinition& definition) {
  if (definition.program) return definition.program->parameters;
  const std::string_view own = costs()[definition.index].parameter;
  return own.empty() ? std::vector<std::string>() : std::vector{std::string(own)};
}

void check_value(const std::string& name, double value, bool must_be_positive) {
  if (std::isfinite(value) && (!must_be_positive || value > 0)) return;
  throw std::invalid_argument(name + (must_be_positive ? " must be positive and finite" : " must be finite"));
}

Cost wrapped(const Cost& cost, const CostDefinition::Wrapper& wrapper) {
  CostDefinition definition = CostDefinition::of(cost);
  definition.wrappers.push_back(wrapper);
  return definition.cost();
}

}  // namespace

Cost::Cost(CostDefinition definition)
    : definition_(std::make_shared<const CostDefinition>(std::move(definition))) {}

Cost::Cost(std::string_view name, const Parameters& parameters) {
  const std::size_t index = engine::cost_index(name);
  *this = CostDefinition{.index = index, .parameters = {costs()[index].default_parameter}}.cost().with(
      parameters);
}

Cost engine::cost_of(std::shared_ptr<const Program> program, const Parameters& parameters) {
  const std::size_t count = program->parameters.size();
  return CostDefinition{.program = std::move(program), .parameters = std::vector<double>(count)}.cost().with(
      parameters);
}

const CostInfo& Cost::info() const { return is_expression() ? kExpression : costs()[definition_->index]; }

Cost Cost::with(const Parameters& parameters) const {
  CostDefinition definition = *definition_;
  const std::vector<std::string> names = parameter_names(definition);
  for (const auto& [name, value] : parameters) {
    const auto found = std::ranges::find(names, name);
    if (found == names.end()) {
      std::string message = std::string(info().name) + " has no parameter '" + name + "'";
      for (const std::string& known : names)
        message.append(&known == names.data() ? "; it has " : ", ").append(known);
      throw std::invalid_argument(message);
    }
    check_value(name, value, info().default_parameter > 0);
    definition.parameters[found - names.begin()] = value;
  }
  for (std::size_t part = 0; is_expression() && part < definition.program->parts.size(); ++part) {
    static_cast<void>(definition.part(part));  // Checks its parameter.
  }
  return definition.cost();
}

Parameters Cost::parameters() const {
  Parameters values;
  for (const std::string& name : parameter_names(*definition_))
    values.emplace(name, definition_->parameters[values.size()]);
  return values;
}

bool Cost::fits(int dim) const {
  return !is_expression() || (dim >= definition_->program->least_dim && dim <= kernels::kMaxLaneDim);
}

bool Cost::is_expression() const { return definition_->program != nullptr; }

bool Cost::is_wrapped() const { return !definition_->wrappers.empty(); }

std::string_view Cost::source() const {
  return is_expression() ? definition_->program->source : std::string_view();
}

std::pair<double, double> Cost::outermost_wrapper() const {
  const CostDefinition::Wrapper last =
      is_wrapped() ? definition_->wrappers.back() : CostDefinition::Wrapper();
  return {last.scale, last.limit};
}

Cost Cost::unwrap() const {
  CostDefinition definition = *definition_;
  if (is_wrapped()) definition.wrappers.pop_back();
  return definition.cost();
}

Cost Cost::unwrap_all() const {
  CostDefinition definition = *definition_;
  definition.wrappers.clear();
  return definition.cost();
}

std::partial_ordering Cost::operator<=>(const Cost& other) const {
  return definition_ == other.definition_ ? std::partial_ordering::equivalent
                                          : *definition_ <=> *other.definition_;
}

Cost scaled(const Cost& cost, double factor) {
  check_value("a cost's scale", factor, false);
  return wrapped(cost, {.scale = factor});
}

Cost clipped(const Cost& cost, double limit) {
  check_value("a gradient's limit", limit, true);
  return wrapped(cost, {.limit = limit});
}

Cost timed(const Cost& cost, std::shared_ptr<CostTimer> timer) {
  if (!timer) throw std::invalid_argument("a timed cost needs a timer");
  return wrapped(cost, {.timer = std::move(timer)});
}

CostDefinition::Wrapper CostDefinition::combined() const {
  Wrapper all;
  for (const Wrapper& next : wrappers) {
    all.scale *= next.scale;
    all.limit = std::min(all.limit == kNoLimit ? kNoLimit : all.limit * std::abs(next.scale), next.limit);
  }
  return all;
}

Cost CostDefinition::part(std::size_t part) const {
  const CostInfo& info = costs()[program->parts[part]];
  const int parameter = program->part_parameters[part];
  if (parameter < 0) return Cost(info.name);
  return Cost(info.name, {{program->parameters[parameter], parameters[parameter]}});
}

bool CostDefinition::iterates() const {
  static const std::size_t kWasserstein = engine::cost_index("wasserstein");
  return program ? std::ranges::count(program->parts, kWasserstein) > 0 : index == kWasserstein;
}

}  // namespace fusegrad
