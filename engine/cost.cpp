#include "fusegrad/cost.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "engine/recipe.hpp"
#include "kernels/linalg/lane.hpp"

namespace fusegrad {
namespace {

using engine::Recipe;

constexpr CostInfo kExpression{.name = "expr", .summary = "an expression"};

std::vector<std::string> parameter_names(const Recipe& recipe) {
  if (recipe.program) return recipe.program->parameters;
  const std::string_view own = costs()[recipe.index].parameter;
  return own.empty() ? std::vector<std::string>() : std::vector{std::string(own)};
}

void check_value(const std::string& name, double value, bool must_be_positive) {
  if (std::isfinite(value) && (!must_be_positive || value > 0)) return;
  throw std::invalid_argument(name + (must_be_positive ? " must be positive and finite" : " must be finite"));
}

Cost wrapped(const Cost& cost, const Recipe::Wrapper& wrapper) {
  Recipe recipe = Recipe::of(cost);
  recipe.wrappers.push_back(wrapper);
  return recipe.cost();
}

}  // namespace

Cost::Cost(Recipe recipe) : recipe_(std::make_shared<const Recipe>(std::move(recipe))) {}

Cost::Cost(std::string_view name, const Parameters& parameters) {
  const std::size_t index = engine::cost_index(name);
  *this = Recipe{.index = index, .parameters = {costs()[index].default_parameter}}.cost().with(parameters);
}

Cost engine::cost_of(std::shared_ptr<const Program> program, const Parameters& parameters) {
  const std::size_t count = program->parameters.size();
  return Recipe{.program = std::move(program), .parameters = std::vector<double>(count)}.cost().with(
      parameters);
}

const CostInfo& Cost::info() const { return is_expression() ? kExpression : costs()[recipe_->index]; }

Cost Cost::with(const Parameters& parameters) const {
  Recipe recipe = *recipe_;
  const std::vector<std::string> names = parameter_names(recipe);
  for (const auto& [name, value] : parameters) {
    const auto found = std::ranges::find(names, name);
    if (found == names.end()) {
      std::string message = std::string(info().name) + " has no parameter '" + name + "'";
      for (const std::string& known : names)
        message.append(&known == names.data() ? "; it has " : ", ").append(known);
      throw std::invalid_argument(message);
    }
    check_value(name, value, info().default_parameter > 0);
    recipe.parameters[found - names.begin()] = value;
  }
  for (std::size_t part = 0; is_expression() && part < recipe.program->parts.size(); ++part) {
    static_cast<void>(recipe.part(part));  // Checks its parameter.
  }
  return recipe.cost();
}

bool Cost::fits(int dim) const {
  return !is_expression() || (dim >= recipe_->program->least_dim && dim <= kernels::kMaxLaneDim);
}

bool Cost::is_expression() const { return recipe_->program != nullptr; }

bool Cost::is_wrapped() const { return !recipe_->wrappers.empty(); }

Cost Cost::unwrap() const {
  Recipe recipe = *recipe_;
  if (is_wrapped()) recipe.wrappers.pop_back();
  return recipe.cost();
}

Cost Cost::unwrap_all() const {
  Recipe recipe = *recipe_;
  recipe.wrappers.clear();
  return recipe.cost();
}

std::partial_ordering Cost::operator<=>(const Cost& other) const {
  return recipe_ == other.recipe_ ? std::partial_ordering::equivalent : *recipe_ <=> *other.recipe_;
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

Recipe::Wrapper Recipe::combined() const {
  Wrapper all;
  for (const Wrapper& next : wrappers) {
    all.scale *= next.scale;
    all.limit = std::min(all.limit == kNoLimit ? kNoLimit : all.limit * std::abs(next.scale), next.limit);
  }
  return all;
}

Cost Recipe::part(std::size_t part) const {
  const CostInfo& info = costs()[program->parts[part]];
  const auto found = std::ranges::find(program->parameters, info.parameter);
  if (found == program->parameters.end()) return Cost(info.name);
  return Cost(info.name, {{*found, parameters[found - program->parameters.begin()]}});
}

bool Recipe::iterates() const {
  static const std::size_t kWasserstein = engine::cost_index("wasserstein");
  return program ? std::ranges::count(program->parts, kWasserstein) > 0 : index == kWasserstein;
}

}  // namespace fusegrad
