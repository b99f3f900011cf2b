/// `Runtime::run`: from an executable's ports to the arrays of a call.
#include <algorithm>
#include <set>
#include <stdexcept>
#include <utility>

#include "engine/router.hpp"
#include "engine/sensors.hpp"
#include "engine/shapes.hpp"
#include "engine/variables.hpp"

namespace fusegrad {
namespace {

using engine::kVarType;
using engine::Variable;

/// The variables of one run. New ones get their names only once it has succeeded.
class Ports {
 public:
  Ports(engine::Variables& variables, const Bindings& bindings)
      : variables_(variables), bindings_(bindings) {}

  const engine::Gpu* gpu = nullptr;  ///< Where the run is; null for the host

  [[nodiscard]] Variable& peek(const std::string& port) { return variables_.named(name_at(port)); }
  [[nodiscard]] bool is_bound(const std::string& port) const { return bindings_.contains(port); }

  template <class T>
  std::span<const T> input(const std::string& port) {
    Variable& variable = variables_.named(name_at(port), kVarType<T>);
    variable.move_to(gpu);
    read_.insert(&variable);
    return variable.values<T>();
  }

  template <class T>
  std::span<const T> optional_input(const std::string& port) {
    return is_bound(port) ? input<T>(port) : std::span<const T>();
  }

  /// max + 1 of an input of indices.
  Index numbered(const std::string& port) {
    Variable& variable = variables_.named(name_at(port), VarType::index);
    if (variable.numbered == 0) {
      variable.move_to(nullptr);
      variable.numbered = engine::count_numbered(port, variable.values<Index>());
    }
    return variable.numbered;
  }

  /// After the inputs.
  template <class T>
  std::span<T> output(const std::string& port, const std::vector<std::size_t>& shape) {
    const std::string& name = name_at(port);
    const std::shared_ptr<Variable> variable = room_for(name, kVarType<T>, shape);
    variable->numbered = 0;
    variable->sorted = false;
    if (!written_.try_emplace(name, variable).second)
      throw std::invalid_argument("two outputs are bound to '" + name + "'");
    return variable->values<T>();
  }

  /// After the outputs.
  void check_all_used() const {
    for (const auto& [port, name] : bindings_) {
      if (!used_.contains(port))
        throw std::invalid_argument("this executable has no port named '" + port + "'");
    }
  }

  void commit() {
    constexpr std::size_t kMostSpares = 4;
    for (const auto& [name, variable] : written_) {
      auto old = std::exchange(variables_.by_name[name], variable);
      if (old && old != variable) variables_.spares.push_back(std::move(old));
      if (variables_.spares.size() > kMostSpares) variables_.spares.pop_front();
    }
  }

 private:
  /// The variable that has this name, or else a spare one, if it fits and is no input.
  std::shared_ptr<Variable> room_for(const std::string& name, VarType type,
                                     const std::vector<std::size_t>& shape) {
    const auto fits = [&](const std::shared_ptr<Variable>& old) {
      return !read_.contains(old.get()) && old->type() == type && old->shape() == shape && old->gpu() == gpu;
    };
    if (const auto own = variables_.by_name.find(name); own != variables_.by_name.end() && fits(own->second))
      return own->second;
    const auto spare = std::ranges::find_if(variables_.spares, fits);
    if (spare == variables_.spares.end()) return std::make_shared<Variable>(type, shape, gpu);
    auto taken = std::move(*spare);
    variables_.spares.erase(spare);
    return taken;
  }

  const std::string& name_at(const std::string& port) {
    const auto bound = bindings_.find(port);
    const std::string& own = *used_.insert(port).first;
    return bound != bindings_.end() ? bound->second : own;
  }

  engine::Variables& variables_;
  const Bindings& bindings_;
  std::set<std::string> used_;
  std::set<const Variable*> read_;
  std::map<std::string, std::shared_ptr<Variable>> written_;
};

/// With the check of the index that the call cannot make on a GPU.
template <class Real>
Targets<Real> targets_at(Ports& ports, std::size_t dim) {
  const Index needed = ports.is_bound("target_index") ? ports.numbered("target_index") : 0;
  const Targets<Real> targets{ports.optional_input<double>("target_mean"),
                              ports.optional_input<Real>("target_cov"),
                              ports.optional_input<Index>("target_index")};
  if (!targets.mean.empty()) engine::target_stride("target_mean", targets.mean.size(), dim, needed, true);
  if (!targets.cov.empty()) engine::target_stride("target_cov", targets.cov.size(), dim * dim, needed, true);
  return targets;
}

template <class Real>
GradientSpans<Real> gradients_at(Ports& ports, std::size_t count, std::size_t dim, bool with_cost) {
  const GradientSpans<Real> out{with_cost ? ports.output<Real>("cost", {count}) : std::span<Real>(),
                                ports.output<Real>("grad_mean", {count, dim}),
                                ports.output<Real>("grad_cov", {count, dim, dim}),
                                ports.output<Status>("status", {count})};
  ports.check_all_used();
  return out;
}

template <class Real>
void run_in(const Runtime& runtime, const Executable& executable, Ports& ports, int given_dim) {
  const auto& [cost, fusion, pull_back, sensors] = executable;
  const Estimates<Real> estimates{given_dim, ports.input<double>("mean"), ports.input<Real>("cov")};
  const engine::Sizes sizes(estimates, sensors);
  const std::size_t count = sizes.count;
  const std::size_t dim = sizes.dim;
  Grouping grouping;
  if (fusion) grouping = {.count = ports.numbered("group"), .sorted = ports.peek("group").sorted};
  if (fusion) grouping.group = ports.input<Index>("group");

  if (cost) {
    const CostCall<Real> call{*cost, targets_at<Real>(ports, dim),
                              gradients_at<Real>(ports, count, dim, true), sensors};
    fusion ? runtime.gradients_through_into(*fusion, estimates, grouping, call)
           : runtime.gradients_into(estimates, {call});
  } else if (fusion && pull_back) {
    const FusedGradients<Real> given{ports.input<Real>("fused_grad_mean"),
                                     ports.input<Real>("fused_grad_cov")};
    runtime.pull_back_into(*fusion, estimates, grouping, given, gradients_at<Real>(ports, count, dim, false),
                           sensors);
  } else if (fusion) {
    const std::size_t groups = grouping.count;
    FusedSpans<Real> out{
        ports.output<double>("fused_mean", {groups, dim}),
        ports.output<Real>("fused_cov", {groups, dim, dim}), ports.output<Index>("count", {groups}),
        ports.output<Status>("fused_status", {groups}), ports.output<Status>("member_status", {count})};
    if (fusion->rule == Rule::intersection) out.weight = ports.output<double>("weight", {count});
    ports.check_all_used();
    runtime.fuse_into(*fusion, estimates, grouping, out, sensors);
  }
}

}  // namespace

void Runtime::run(const Executable& executable, const Bindings& bindings) const {
  if (executable.cost ? executable.pull_back : !executable.fusion) {
    throw std::invalid_argument("an executable needs a cost, a fusion, both, or a fusion and pull_back");
  }
  const std::scoped_lock lock(variables_->mutex);
  Ports ports(*variables_, bindings);
  const Variable& mean = ports.peek("mean");
  if (mean.shape().size() != 2)
    throw std::invalid_argument("the variable at the port 'mean' must have the shape [N, d]");
  const int dim = engine::checked_count(mean.shape().back());

  const Routes routes = context_.routes();
  const std::string& route = executable.fusion ? routes.fuse : routes.cost;
  if (executable.sensors.kept_dim(dim) <= kernels::kMaxLaneDim) {
    ports.gpu = route == "auto" ? mean.gpu() : router().backend(route).gpu();
  }
  Runtime there = *this;
  there.stream_ = ports.gpu != nullptr ? std::optional(Stream{.device = router().device()}) : std::nullopt;
  ports.peek("cov").type() == VarType::f32 ? run_in<float>(there, executable, ports, dim)
                                           : run_in<double>(there, executable, ports, dim);
  ports.commit();
}

}  // namespace fusegrad
