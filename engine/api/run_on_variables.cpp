/// Runs an operation with a runtime's variables as its arrays.
#include <algorithm>
#include <set>
#include <utility>

#include "engine/execute/router.hpp"
#include "engine/memory/variables.hpp"
#include "engine/plan/check.hpp"
#include "engine/plan/preprocessing.hpp"

namespace fusegrad {

using engine::Variable;

/// One run, with the variables locked. New ones get their names only once it has succeeded.
class Runtime::VariableRun {
 public:
  /// What an `Executable` calls an operation's arrays, where that differs. An empty name leaves a result out.
  using Aliases = std::map<std::string, std::string>;

  VariableRun(const Runtime& runtime, Operation operation, const Bindings& bindings, Aliases aliases = {})
      : runtime_(runtime),
        variables_(*runtime.variables_),
        lock_(variables_.mutex),
        operation_(std::move(operation)),
        bindings_(bindings),
        aliases_(std::move(aliases)) {}

  [[nodiscard]] Variable& peek(const std::string& port) { return variables_.named(name_at(port)); }

  /// With `by_size`, only the shape of `mean` counts, and any other array needs only the right size.
  void run(const std::vector<std::string>& wrt, bool by_size = false) {
    read_inputs(by_size);
    const engine::Declaration& declared = engine::declaration_of(operation_.name);
    if (operation_.poses || (engine::takes_preprocessing(declared) &&
                             (engine::needs_conversion(operation_) ||
                              (!declared.takes_motion && !operation_.motion.model.empty()))))
      engine::refuse("on variables, run to_common and predict as operations of their own");
    const engine::Step step(operation_);
    const GroupCount groups{operation_.groups, operation_.sorted};
    const engine::Gpu* gpu = place(engine::check_call(step, arrays_, groups, true));
    for (const auto& [port, variable] : inputs_) {
      variable->move_to(gpu);
      arrays_[port].data = variable->view().data;
    }
    for (const auto& [port, meta] : results_of(operation_, arrays_, wrt)) {
      if (!alias_of(port).empty()) arrays_[port] = new_result(name_at(port), meta, gpu).view();
    }
    for (const auto& [port, name] : bindings_) {
      if (!used_.contains(port)) engine::refuse("this executable has no port named '", port, "'");
    }

    Runtime there = runtime_;
    there.stream_ =
        gpu != nullptr ? std::optional(Stream{.device = runtime_.router().device()}) : std::nullopt;
    const engine::Call call = engine::check_call(step, arrays_, groups, gpu != nullptr);
    for (const auto& [index, rows] : picked_rows_) engine::check_picked_rows(call, index, rows);
    there.execute({&call, 1});
    commit();
  }

 private:
  [[nodiscard]] const std::string& alias_of(const std::string& port) const {
    const auto found = aliases_.find(port);
    return found != aliases_.end() ? found->second : port;
  }

  const std::string& name_at(const std::string& port) {
    const std::string& own = *used_.insert(alias_of(port)).first;
    const auto bound = bindings_.find(own);
    return bound != bindings_.end() ? bound->second : own;
  }

  void read_inputs(bool by_size) {
    const Precision precision = peek("cov").type() == VarType::f32 ? Precision::f32 : Precision::f64;
    for (const kernels::Port& port : engine::declaration_of(operation_.name).ports) {
      const bool is_input = port.role == PortRole::input;
      const std::string name = (is_input ? "" : "grad_") + std::string(port.name);
      const bool needed = is_input ? port.absent == kernels::Absent::refused : aliases_.contains(name);
      if (port.role == PortRole::setting || !(needed || bindings_.contains(alias_of(name)))) continue;
      Variable& variable = variables_.named(
          name_at(name), engine::type_of(is_input ? port.form : kernels::Form::number, precision));
      if (port.form == kernels::Form::index) note_numbers(name, variable);
      inputs_[name] = &variable;
      ArrayView& view = arrays_[name] = variable.view();
      if (by_size && name != "mean") view.shape.reset();
    }
  }

  /// A GPU's arrays cannot be read, so each variable remembers what the checks need.
  void note_numbers(const std::string& port, Variable& variable) {
    if (variable.numbered == 0) {
      variable.move_to(nullptr);
      variable.numbered = engine::count_numbered(port, variable.values<Index>());
    }
    picked_rows_[port] = variable.numbered;
    if (port != "group") return;
    operation_.groups = std::max(operation_.groups, variable.numbered);
    operation_.sorted = variable.sorted;
  }

  /// Returns the GPU on which the call will run, or null for the host.
  const engine::Gpu* place(const engine::Call& call) {
    const Routes routes = runtime_.context_.routes();
    const std::string& route = call.declaration->on_groups() ? routes.fuse : routes.cost;
    return route == "auto" ? peek("mean").gpu() : runtime_.router().backend(route).gpu();
  }

  Variable& new_result(const std::string& name, const VarMeta& meta, const engine::Gpu* gpu) {
    const std::shared_ptr<Variable> variable = reused_or_new(name, meta, gpu);
    variable->numbered = 0;
    variable->sorted = false;
    if (!written_.try_emplace(name, variable).second) engine::refuse("two outputs are bound to '", name, "'");
    return *variable;
  }

  /// The variable that has this name, or else a spare one, if it fits and is no input.
  std::shared_ptr<Variable> reused_or_new(const std::string& name, const VarMeta& meta,
                                          const engine::Gpu* gpu) {
    const auto fits = [&](const std::shared_ptr<Variable>& old) {
      return std::ranges::none_of(inputs_, [&](const auto& input) { return input.second == old.get(); }) &&
             old->type() == meta.precision && old->shape() == meta.shape && old->gpu() == gpu;
    };
    if (const auto own = variables_.by_name.find(name); own != variables_.by_name.end() && fits(own->second))
      return own->second;
    const auto spare = std::ranges::find_if(variables_.spares, fits);
    if (spare == variables_.spares.end()) return std::make_shared<Variable>(meta.precision, meta.shape, gpu);
    auto taken = std::move(*spare);
    variables_.spares.erase(spare);
    return taken;
  }

  void commit() {
    constexpr std::size_t kMostSpares = 4;
    for (const auto& [name, variable] : written_) {
      auto old = std::exchange(variables_.by_name[name], variable);
      if (old && old != variable) variables_.spares.push_back(std::move(old));
      if (variables_.spares.size() > kMostSpares) variables_.spares.pop_front();
    }
  }

  const Runtime& runtime_;
  engine::Variables& variables_;
  std::scoped_lock<std::mutex> lock_;
  Operation operation_;
  const Bindings& bindings_;
  Aliases aliases_;
  ArrayViews arrays_;
  std::map<std::string, Index> picked_rows_;
  std::set<std::string> used_;
  std::map<std::string, Variable*> inputs_;
  std::map<std::string, std::shared_ptr<Variable>> written_;
};

void Runtime::apply_to_vars(const Operation& operation, const Bindings& bindings,
                            const std::vector<std::string>& wrt) const {
  VariableRun(*this, operation, bindings).run(wrt);
}

void Runtime::run(const Executable& executable, const Bindings& bindings) const {
  const auto& [cost, fusion, pulls_back, sensors] = executable;
  if (cost ? pulls_back : !fusion)
    engine::refuse("an executable needs a cost, a fusion, both, or a fusion and pull_back");
  const char* on_groups = cost ? "through" : "fuse";
  VariableRun::Aliases aliases;
  if (pulls_back) {
    aliases = {{"grad_fused_mean", "fused_grad_mean"},
               {"grad_fused_cov", "fused_grad_cov"},
               {"member_status", "status"},
               {"fused_mean", ""},
               {"fused_cov", ""},
               {"count", ""},
               {"fused_status", ""}};
  }
  VariableRun variable_run(*this, {fusion ? on_groups : "cost", cost, fusion, sensors}, bindings, aliases);
  if (variable_run.peek("mean").shape().size() != 2)
    engine::refuse("the variable at the port 'mean' must have the shape [N, d]");
  std::vector<std::string> wrt;
  if (cost || pulls_back) {
    wrt = {"mean", "cov"};
  } else if (fusion && fusion->info().weighs_members) {
    wrt = {"weight"};
  }
  variable_run.run(wrt, true);
}

}  // namespace fusegrad
