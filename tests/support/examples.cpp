#include "tests/support/examples.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>

#include "engine/plan/check.hpp"
#include "kernels/tape/tape.hpp"
#include "tests/support/gaussians.hpp"

namespace fusegrad::test {
namespace {

using kernels::Extent;
using kernels::Form;
using kernels::Per;
using kernels::Port;

constexpr int kMarkOfDrift = 6;  // As `restart_after`
constexpr int kMarkOfPriorTime = 7;

std::vector<double> uniform(std::size_t count, unsigned seed) {
  std::mt19937 random(seed);
  std::vector<double> values(count);
  for (double& value : values) value = std::uniform_real_distribution(-1.0, 1.0)(random);
  return values;
}

const Port& port_of(const Operation& operation, std::string_view name) {
  const auto ports = engine::declaration_of(operation.name).ports;
  return ports[kernels::position_of(ports, name.starts_with("grad_") ? name.substr(5) : name)];
}

/// The axes in front of one row's.
std::vector<std::size_t> leading_axes(Per per, const ExampleSizes& sizes) {
  const std::size_t items = sizes.items;
  const std::size_t others = sizes.others;
  if (per == Per::pair) return {items, others};
  return {per == Per::item || per == Per::member ? items : others};
}

template <class T>
std::vector<T> converted(const std::vector<double>& values) {
  std::vector<T> result(values.size());
  std::ranges::transform(values, result.begin(), [](double value) { return static_cast<T>(value); });
  return result;
}

std::size_t size_of(const std::vector<std::size_t>& shape) {
  return std::reduce(shape.begin(), shape.end(), std::size_t{1}, std::multiplies());
}

/// Such an example has a lever or arms too.
bool starts_with_an_angle(const Operation& operation) {
  return !operation.names.empty() && StateSpace::is_angular(operation.names.front());
}

std::size_t length_of(Extent extent, const Operation& operation, const ExampleSizes& sizes) {
  const bool is_spatial =
      std::ranges::count(operation.names, "elevation") > 0 || StateSpace(operation.names).orientation();
  switch (extent) {
    case Extent::d: return sizes.d;
    case Extent::k:
      if (operation.motion.restart_after != kMarkOfPriorTime) return sizes.k;
      return (operation.motion.model == "constant-velocity" ? 2 : 1) * static_cast<std::size_t>(sizes.d);
    case Extent::arm: return 3;
    case Extent::model: return operation.correct.parameters.size() + operation.motion.parameters.size();
    case Extent::frame: return kernels::kFrameSize;
    case Extent::densities: return operation.names.empty() && sizes.k % 2 == 0 ? sizes.d : 1;
    default: return is_spatial ? 6 : 3;
  }
}

std::vector<std::size_t> shape_of(const Operation& operation, const Port& port, bool shared,
                                  const ExampleSizes& sizes) {
  std::vector<std::size_t> shape;
  if (!shared) shape = leading_axes(port.gradient_rows, sizes);
  for (const Extent extent : {port.height, port.width}) {
    if (extent != Extent::none && extent != Extent::p) shape.push_back(length_of(extent, operation, sizes));
  }
  return shape;
}

/// Returns random values for an input, or for an output's gradient.
std::vector<double> values_of(const Port& port, const std::vector<std::size_t>& shape, std::size_t groups,
                              unsigned seed) {
  std::vector<double> values = uniform(size_of(shape), seed);
  if (port.role == PortRole::input && port.form == Form::symmetric) {
    const auto dim = static_cast<int>(shape.back());
    return Sampler(seed, dim).draw<double>(static_cast<int>(values.size()) / (dim * dim), 5).cov;
  }
  for (std::size_t row = 0; port.name == "group" && row < values.size(); ++row)
    values[row] = static_cast<double>(row % groups);
  for (std::size_t row = 0; port.name == "sender" && row < values.size(); ++row)
    values[row] = static_cast<double>(row / groups % 2);
  const bool is_positive =
      port.name == "member_weight" || port.name == "scale" || port.name == "process_noise";
  for (double& value : values) {
    if (is_positive) value += 1.5;
    if (port.name == "at" || port.name == "drift_time") value += 2;
    if (port.name == "prior_time") value -= 2;
    if (port.name == "drift") value = 0.5 + 0.4 * value;
    if (port.name == "transition")
      value *= 1 / std::sqrt(shape.back());  // So that a long track does not blow up
  }
  return values;
}

/// Whether an example has this input, or a gradient at this output. Equal weights are the place for given
/// ones.
bool has_array(const Operation& operation, const Port& port) {
  const bool drifts = operation.motion.restart_after == kMarkOfDrift;
  const bool has_prior_time = operation.motion.restart_after == kMarkOfPriorTime;
  const bool is_of_a_prior = port.name.starts_with(has_prior_time ? "prior" : "prior_time");
  if (port.name == "sender") return operation.within.has_value() || drifts;
  if (port.name == "drift" || port.name == "drift_time" || (port.name == "time" && operation.fusion))
    return drifts;
  if (port.name == "group") return port.rows == Per::member;
  if (port.name == "correct_params") return !operation.correct.parameters.empty();
  if (port.name == "motion_params") return !operation.motion.parameters.empty();
  if (port.name == "frame") return !operation.motion.measure.empty();
  if (port.name == "lever") return starts_with_an_angle(operation);
  if (port.name == "arm")
    return starts_with_an_angle(operation) && std::ranges::count(operation.names, "x") > 0;
  if (is_of_a_prior) return has_prior_time;
  if (operation.name == "track") {
    const bool is_of_a_motion = port.name == "time" || port.name == "process_noise";
    const bool is_own = port.role == PortRole::input && port.rows != Per::member;
    if (is_of_a_motion || is_own) return is_of_a_motion != operation.motion.model.empty();
  }
  if (port.name == "member_weight") return operation.fusion == Fusion(Rule::intersection, Weights::equal);
  const bool is_target = port.role == PortRole::input && port.rows == Per::group;
  if (is_target && operation.cost && operation.cost->info().of_group) return false;
  return port.role != PortRole::setting && port.differentiable;
}

std::map<std::string, Cost> every_cost() {
  std::map<std::string, Cost> all_costs{
      {"parts", compile("a*kl + student_t*huber + sqrt(wasserstein)/b + chance",
                        {{{"a", 2}, {"b", 3}, {"nu", 5}, {"limit", 1}}})},
      {"matrices",
       compile("dot(e, solve(S + a*T, t)) + logdet(T) + trace(S*T*S) + a^2*m[0]*t[0]", {{{"a", 0.7}}})},
      // At a limit of 0 the length of t does not count, and far inside a limit the cost is less accurate.
      {"chance", Cost("chance", {{"limit", -0.5}})},
      {"scaled", scaled(Cost("huber", {{"delta", 0.5}}), -3)}};
  for (const CostInfo& info : costs()) all_costs.emplace(info.name, Cost(info.name));
  return all_costs;
}

std::map<std::string, Fusion> every_fusion() {
  std::map<std::string, Fusion> fusions{{"given weights", {Rule::intersection, Weights::equal}}};
  for (const RuleInfo& info : rules())
    fusions.emplace(info.name, Fusion(info.rule, Weights::det, info.rule == Rule::intersection ? 0.1 : 0));
  return fusions;
}

/// As many of an operation's names as there are axes, and then plain ones, or a whole state's.
std::vector<std::string> fitted_names(const Operation& operation, int dim) {
  std::vector<std::string> names = operation.names;
  const int levels = operation.name == "predict" ? static_cast<int>(names.size()) : 1;
  for (int axis = static_cast<int>(names.size()); !names.empty() && axis < dim; ++axis)
    names.push_back(std::array{"p", "vp", "ap"}[axis % levels] + std::to_string(axis / levels));
  names.resize(names.empty() ? 0 : dim);
  return names;
}

/// The operations on senders' frames and on motion, each with the settings that take another path.
std::map<std::string, Operation> with_names_or_motion() {
  const auto moving = [](const char* name, const char* model, std::vector<std::string> names,
                         bool smooth = false) {
    return Operation{.name = name,
                     .names = std::move(names),
                     .motion = {.model = model, .initial_variance = 2, .smooth = smooth}};
  };
  Operation corrected{.name = "to_common", .names = {"range", "bearing", "yaw", "vx", "vy"}};
  corrected.correct = {
      {"range = range*exp(a/4)/cos(bearing/2) + tanh(b*bearing)/9; bearing = bearing + softplus(a*range)/99"},
      {"a", "b"}};
  Operation swinging =
      moving("predict", "x = x + sin(vx*dt)*a; vx = vx*sinc(x*dt) + b*ax^2", {"x", "vx", "ax"});
  swinging.motion.parameters = {"a", "b"};
  Operation extended = moving("track", "x = x + a*sin(y)*dt; y = y*sinc(x*dt) + vx*dt", {"x", "level", "y"});
  extended.motion.state = {"y", "x", "vx", "yaw"};
  extended.motion.measure = "level = sqrt(1 + x^2 + y^2) + b*sin(yaw)*vx/4";
  extended.motion.parameters = {"a", "b"};
  extended.motion.initial = {{"vx", 0.5}};
  Operation smoothed = extended;
  smoothed.motion.smooth = true;
  extended.motion.outliers = Outliers::keep;  // Softened, it is too ill-conditioned for the promise.
  const auto from_a_time = [](Operation track) {
    track.motion.restart_after = kMarkOfPriorTime;
    return track;
  };
  const std::vector<std::string> pose{"rx", "ry", "rz", "x", "y", "z"};
  return {
      {"track with drift", with_drift(moving("track", "random-walk", {}, true))},
      {"fuse with drift", with_drift({.name = "fuse", .fusion = Rule::information})},
      {"fuse by robust with drift", with_drift({.name = "fuse", .fusion = Rule::robust})},
      {"disagreement with drift",
       with_drift({.name = "through", .cost = Cost("disagreement"), .fusion = Rule::information})},
      {"track from a prior's time", from_a_time(moving("track", "constant-velocity", {}))},
      {"track from a prior's time, smoothed", from_a_time(moving("track", "random-walk", {}, true))},
      {"track with no prior", {.name = "track", .motion = {.model = "random-walk"}}},
      {"to_common with a lever", {.name = "to_common", .names = pose}},
      {"fuse of poses", {.name = "fuse", .fusion = Rule::information, .names = pose}},
      {"through of poses",
       {.name = "through", .cost = Cost("kl"), .fusion = Rule::information, .names = pose}},
      {"track of poses", moving("track", "constant-velocity", {"roll", "pitch", "yaw", "x", "y", "z"}, true)},
      {"to_common with a model", corrected},
      {"predict with a model", swinging},
      {"track with models", extended},
      {"track with models, smoothed", smoothed},
      {"to_common", {.name = "to_common", .names = {"range", "bearing", "yaw", "vx", "vy"}}},
      {"to_common in space",
       {.name = "to_common",
        .names = {"range", "bearing", "elevation", "roll", "pitch", "yaw", "vx", "vy", "vz"}}},
      {"predict", moving("predict", "random-walk", {})},
      {"predict with rates", moving("predict", "constant-acceleration", {"x", "vx", "ax"})},
      {"track", moving("track", "constant-velocity", {})},
      {"track, smoothed", moving("track", "constant-velocity", {}, true)},
      {"track with rates", moving("track", "constant-acceleration", {"x", "vx", "yaw"}, true)},
      {"track of one's own", moving("track", "", {})},
      {"track of one's own, smoothed", moving("track", "", {}, true)}};
}

}  // namespace

Operation with_drift(Operation operation) {
  operation.motion.restart_after = kMarkOfDrift;
  return operation;
}

std::vector<std::string> with_optional_outputs(const Operation& operation, std::vector<std::string> names) {
  for (const Port& port : engine::declaration_of(operation.name).ports) {
    if (port.role == PortRole::optional_output && port.differentiable) names.emplace_back(port.name);
  }
  return names;
}

bool Example::suits(const Operation& operation, int dim) {
  if (starts_with_an_angle(operation)) return dim == 3 || dim == 6;
  if (!operation.motion.measure.empty()) return dim == 2 || dim == 3;
  if (!(operation.correct.models.empty() && operation.motion.parameters.empty()) && dim > kMaxStateDim)
    return false;
  if (operation.name == "to_common") return dim >= (operation.names.size() > 5 ? 3 : 2);
  if (operation.name == "predict") return operation.names.empty() || dim % 3 == 0;
  if (operation.name == "track" || operation.motion.restart_after == kMarkOfDrift)
    return 3 * dim <= kMaxStateDim;
  return (!operation.cost || operation.cost->fits(dim)) &&
         (!operation.fusion || operation.fusion->max_dim() >= dim);
}

Example::Example(Operation its_operation, const ExampleSizes& sizes, unsigned seed)
    : operation(std::move(its_operation)) {
  operation.names = fitted_names(operation, sizes.d);
  const auto ports = engine::declaration_of(operation.name).ports;
  for (std::size_t at = 0; at < ports.size(); ++at) {
    const Port& port = ports[at];
    const bool is_input = port.role == PortRole::input;
    if (!has_array(operation, port)) continue;
    const std::string name = (is_input ? "" : "grad_") + std::string(port.name);
    const bool shared = is_input && port.rows != Per::member && (sizes.shared >> at & 1) != 0;
    shapes[name] = shape_of(operation, port, shared, sizes);
    if (port.name.starts_with("drift") && !shared) shapes[name] = {2};
    if (port.name == "time" && operation.fusion) shapes[name] = shape_of(operation, port, false, sizes);
    inputs[name] = values_of(port, shapes[name], sizes.others, seed + 100 * at);
  }
  const bool is_sighting = !operation.names.empty() && operation.names[0] == "range";
  for (std::size_t at = 0; is_sighting && at < inputs["mean"].size(); at += sizes.d) inputs["mean"][at] += 3;
  // With every input shared there is one item, and no axis for it.
  Results given = typed(Precision::f64);
  std::erase_if(given.by_name, [](const auto& array) { return array.first.starts_with("grad_"); });
  for (const auto& [name, meta] :
       results_of(operation, views_of(given), with_optional_outputs(operation, {}))) {
    const Port& port = port_of(operation, name);
    if (!inputs.contains("grad_" + name) || port.gradient_rows != port.rows) continue;
    shapes["grad_" + name] = meta.shape;
    inputs["grad_" + name] =
        uniform(size_of(meta.shape), seed + static_cast<unsigned>(name.size() + meta.shape.size()));
  }
}

std::vector<std::string> Example::wrt() const {
  std::vector<std::string> names;
  for (const Port& port : engine::declaration_of(operation.name).ports) {
    const bool given = port.role == PortRole::setting || inputs.contains(std::string(port.name));
    if (port.role < PortRole::output && port.differentiable && given) names.emplace_back(port.name);
  }
  return names;
}

Results Example::typed(Precision precision) const {
  Results arrays;
  for (const auto& [name, values] : inputs) {
    switch (engine::type_of(name.starts_with("grad_") ? Form::number : port_of(operation, name).form,
                            precision)) {
      case VarType::f64: arrays.by_name[name] = values; break;
      case VarType::f32: arrays.by_name[name] = converted<float>(values); break;
      default: arrays.by_name[name] = converted<Index>(values);
    }
  }
  return arrays;
}

ArrayViews Example::views_of(const Results& arrays) const {
  ArrayViews views;
  for (const auto& [name, values] : arrays.by_name) {
    views[name] = std::visit([](const auto& own) { return ArrayView(own); }, values);
    views[name].shape = shapes.at(name);
  }
  return views;
}

Numbers Example::run(const Runtime& runtime, const std::vector<std::string>& wanted,
                     Precision precision) const {
  return as_numbers(
      runtime.apply(operation, views_of(typed(precision)), with_optional_outputs(operation, wanted)));
}

double Example::loss(const Numbers& results) const {
  double total = 0;
  for (const auto& [name, values] : results) {
    const auto weights = inputs.find("grad_" + name);
    // Where each member has its group's cost, the first members are one of each group.
    if (weights != inputs.end())
      total += std::inner_product(weights->second.begin(), weights->second.end(), values.begin(), 0.0);
  }
  return total;
}

std::vector<double> Example::direction(const std::string& input, unsigned seed) const {
  if (input == "params") return uniform(operation.cost ? operation.cost->parameters().size() : 0, seed);
  std::vector<double> way = uniform(inputs.at(input).size(), seed);
  const std::size_t dim = shapes.at(input).empty() ? 1 : shapes.at(input).back();
  for (std::size_t at = 0; port_of(operation, input).form == Form::symmetric && at < way.size(); ++at) {
    const std::size_t i = at / dim % dim;
    const std::size_t j = at % dim;
    if (j < i) way[at] = way[at - i * dim - j + j * dim + i];
  }
  return way;
}

Example Example::moved(const std::string& input, const std::vector<double>& direction, double step) const {
  Example other = *this;
  if (input == "params" && operation.cost) {
    Parameters parameters = operation.cost->parameters();
    for (std::size_t k = 0; auto& [name, value] : parameters) value += step * direction[k++];
    other.operation.cost = operation.cost->with(parameters);
    return other;
  }
  for (std::size_t k = 0; double& value : other.inputs.at(input)) value += step * direction[k++];
  return other;
}

Numbers as_numbers(const Results& results) {
  Numbers numbers;
  for (const auto& [name, values] : results.by_name) {
    std::vector<double>& own = numbers[name];
    std::visit(
        [&](const auto& typed) {
          for (const auto value : typed) own.push_back(static_cast<double>(value));
        },
        values);
  }
  return numbers;
}

std::map<std::string, Operation> every_operation() {
  std::map<std::string, Operation> all = with_names_or_motion();
  for (const engine::Declaration& declared : engine::declarations()) {
    const std::string name(declared.name);
    const bool folds = declared.pattern == kernels::Pattern::fold;
    for (const auto& [cost_name, cost] : every_cost()) {
      if (!declared.takes_cost || (cost.info().of_group && !folds)) continue;
      all[name + " of " += cost_name] = {name, cost,
                                         folds ? std::optional<Fusion>(Rule::information) : std::nullopt};
    }
    if (!folds && !declared.takes_cost) all.try_emplace(name, name);
    if (!folds) continue;
    const auto cost = declared.takes_cost ? std::optional(Cost("student-t")) : std::nullopt;
    for (const auto& [rule_name, fusion] : every_fusion())
      all[name + " by " += rule_name] = {name, cost, fusion};
    all[name + " within mixture"] = {.name = name,
                                     .cost = cost,
                                     .fusion = Fusion(Rule::intersection, Weights::det, 0.1),
                                     .within = Rule::mixture};
    all[name + " within intersection"] = {
        .name = name, .cost = cost, .fusion = Rule::information, .within = Rule::intersection};
  }
  return all;
}

}  // namespace fusegrad::test
