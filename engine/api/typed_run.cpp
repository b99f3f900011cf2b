/// Runs a plan on typed inputs. It keeps the checked call, so that a later run has only to point it at new
/// arrays.
#include <algorithm>
#include <cmath>
#include <memory>
#include <utility>

#include "engine/api/total_cost.hpp"
#include "engine/api/typed_inputs.hpp"
#include "engine/execute/pieces.hpp"
#include "engine/memory/variables.hpp"
#include "engine/plan/check.hpp"
#include "engine/plan/preprocessing.hpp"
#include "engine/plan/refit.hpp"
#include "fusegrad/kept_plan.hpp"

namespace fusegrad {
namespace engine {
namespace {

AnyValues field_named(const ResultList& fields, std::string_view name) {
  return fields.at(std::ranges::find(kResultNames, name) - kResultNames.begin());
}

/// Tells a result the shape of its items, which ends that of the whole array.
void set_item_shape(AnyValues field, std::string_view name, const std::vector<std::size_t>& shape) {
  const int rank = rank_of(port_named(name));
  std::visit(
      [&](auto* values) {
        values->height = rank > 0 ? static_cast<int>(shape[shape.size() - rank]) : 0;
        values->width = rank > 1 ? static_cast<int>(shape.back()) : 0;
      },
      field);
}

std::vector<std::string> names_in(const fusegrad::Wanted& wanted) {
  std::vector<std::string> names;
  for (std::size_t field = 0; const bool* is_wanted : fields_of(wanted)) {
    const std::string_view name = kResultNames[field++];
    if (*is_wanted) names.emplace_back(name.starts_with("grad_") ? port_named(name).name : name);
  }
  return names;
}

}  // namespace

class TypedRun {
 public:
  template <class Real>
  TypedRun(Plan plan, Runtime runtime, std::size_t capacity, const fusegrad::Wanted& wanted,
           Outputs<Real>& outputs)
      : plan_(std::move(plan)),
        runtime_(std::move(runtime)),
        capacity_(capacity),
        wrt_(names_in(wanted)),
        types_(kInputTypes<Real>),
        fields_(fields_of(outputs)) {
    runtime_.refuse_if_on_stream();
  }

  template <class Real>
  void run(const Inputs<Real>& inputs, Outputs<Real>& outputs) {
    const Arena::Scope scope;
    Workspace memory(scope);
    total_cost_ = NAN;
    if (!is_checked_ || count_given(inputs) != given_ || !run_again(fields_of(inputs), memory)) {
      given_ = count_given(inputs);
      surveyed_ = check_and_run(fields_of(inputs), memory);
    }
    static constexpr Grouping kNone{};
    const bool is_known = !std::isnan(total_cost_) && are_all_ok(outputs.status);
    outputs.total_cost =
        is_known ? total_cost_
                 : total_cost<Real>(outputs.cost, outputs.status, is_through_ ? surveyed_ : kNone);
  }

  /// A bound on the scratch of a full batch. Memory that a run does not touch costs nothing.
  [[nodiscard]] std::size_t most_scratch() const {
    constexpr std::size_t kForLaunches = 12 << 20;
    constexpr std::size_t kMatricesForAnItem = 12;
    constexpr std::size_t kMost = 1 << 30;
    const std::size_t side = call_ ? std::max(call_->given_dim, call_->sizes.k()) + 2 : 0;
    return std::min(
        kForLaunches + std::min(capacity_, kMost) * kMatricesForAnItem * side * side * sizeof(double), kMost);
  }

 private:
  struct Input {
    std::size_t field;
    FieldLayout layout;
    Argument* argument = nullptr;
    bool is_in_place = false;  ///< Whether the engine steps over its gaps
  };

  struct Result {
    AnyValues values;
    Argument* argument;
  };

  [[nodiscard]] Argument* argument_named(std::string_view name) {
    const int at = kernels::position_of(call_->ports(), port_named(name).name);
    return &(name.starts_with("grad_") ? call_->gradients : call_->values).at(at);
  }

  static std::byte* numbers_of(const Input& input, const ViewLayout& view, Workspace& memory) {
    if (input.is_in_place || input.layout.is_packed())
      return static_cast<std::byte*>(const_cast<void*>(view.data()));
    auto* copy = memory.scratch<std::byte>(input.layout.bytes_of(view));
    input.layout.pack(view, copy);
    return copy;
  }

  /// Runs the checked call, and returns true, if it fits these inputs.
  bool run_again(const InputList& views, Workspace& memory) {
    if (!point_at(views, memory)) return false;
    if (group_ != nullptr && group_->layout.stride() > 0) {
      const ViewLayout& view = *views[group_->field];
      const SpacedNumbers numbers{static_cast<const Index*>(view.data()), group_->layout.stride()};
      const Index presumed = count_for_pieces(*call_, numbers);
      if (presumed > 0 && fit_counts(presumed) && run_in_pieces(runtime_.router(), *call_, numbers))
        return true;
      group_->layout.pack(view, group_->argument->data);
    }
    if (!fit_counts()) return false;
    run_the_call();
    return true;
  }

  /// Returns whether the inputs have the fields and the items of the checked call. Group numbers that have
  /// gaps between them get room, but are not read yet.
  bool point_at(const InputList& views, Workspace& memory) {
    const auto is_left_out = [&](std::size_t field) {
      return views[field]->is_given && !is_present(*views[field], *views[0]);
    };
    if (!std::ranges::all_of(empty_, is_left_out)) return false;
    for (Input& input : inputs_) {
      const ViewLayout& view = *views[input.field];
      Argument& argument = *input.argument;
      argument.rows = argument.row_size > 1 ? view.size / argument.row_size : view.size;
      if (!is_present(view, *views[0]) || argument.rows * argument.row_size != view.size) return false;
      if (!input.layout.describes(view)) {  // The steps of a matrix may follow the number of its items.
        const FieldLayout layout(input.field, types_[input.field], view);
        if (input.is_in_place || !layout.has_items_like(input.layout)) return false;
        input.layout = layout;
      }
      argument.data = &input == group_ && input.layout.stride() > 0
                          ? memory.scratch<std::byte>(input.layout.bytes_of(view))
                          : numbers_of(input, view, memory);
    }
    return true;
  }

  /// Refits the call, and sizes its results.
  bool fit_counts(Index presumed_groups = 0) {
    if (!refit(*call_, plan_.groups_, presumed_groups)) return false;
    surveyed_ = call_->grouping;
    for (const auto& [field, argument] : results_) {
      std::visit(
          [own = argument](auto* values) {
            values->resize(own->rows * own->row_size);
            own->data = reinterpret_cast<std::byte*>(values->data());
          },
          field);
    }
    return true;
  }

  void run_the_call() {
    const ScratchVector<Index> renumbered = drop_needless_groups(*call_, false);
    constexpr Index kFewestForTotal = 1024;  // Fewer costs are sooner added up from the results.
    call_->total_cost = call_->count >= kFewestForTotal ? &total_cost_ : nullptr;
    runtime_.execute({call_.get(), 1});
  }

  /// Returns the groups, if there are any.
  Grouping check_and_run(const InputList& views, Workspace& memory) {
    is_checked_ = false;
    ArrayViews arrays = name_inputs(views);
    const std::span<const Step> steps = plan_.steps_->choose(arrays, wrt_);
    const bool is_one = is_one_call(steps, arrays) && !plan_.operation().poses;
    const bool takes_gaps = is_one && steps.front().declaration->pattern != kernels::Pattern::pairs;
    for (Input& input : inputs_) {
      // The mean, and a covariance of the right size
      const std::size_t dim = inputs_.front().layout.item_size();
      input.is_in_place = takes_gaps && input.layout.stride() > 0 &&
                          (input.field == 0 || (input.field == 1 && input.layout.item_size() == dim * dim));
      arrays.find(kInputNames[input.field])->second.data = numbers_of(input, *views[input.field], memory);
    }
    Grouping grouping;
    if (const auto group = arrays.find("group"); group != arrays.end())
      grouping.group = {static_cast<const Index*>(group->second.data), group->second.size};

    const std::map<std::string, VarMeta> shapes = plan_.shapes(arrays, wrt_);
    make_room(shapes, arrays);
    if (!is_one) {
      plan_.run_into(runtime_, arrays);
      return grouping;
    }
    call_ = std::make_unique<Call>(check_call(steps.front(), arrays, plan_.groups_, false));
    group_ = nullptr;
    for (Input& input : inputs_) {
      input.argument = argument_named(kInputNames[input.field]);
      if (kInputNames[input.field] == "group") group_ = &input;
      if (input.is_in_place) input.argument->stride = input.layout.stride();
    }
    results_.clear();
    for (const auto& [name, meta] : shapes)
      results_.push_back({field_named(fields_, name), argument_named(name)});
    is_checked_ =
        std::ranges::none_of(inputs_, [](const Input& input) { return input.argument->row_size == 0; });
    run_the_call();
    return grouping;
  }

  ArrayViews name_inputs(const InputList& views) {
    ArrayViews arrays;
    inputs_.clear();
    empty_.clear();
    for (std::size_t field = 0; field < views.size(); ++field) {
      const ViewLayout& view = *views[field];
      if (view.is_given && !is_present(view, *views[0])) empty_.push_back(field);
      if (!is_present(view, *views[0])) continue;
      const Input& input = inputs_.emplace_back(Input{field, {field, types_[field], view}});
      arrays.emplace(kInputNames[field], input.layout.as_array(view, view.data(), *views[0]));
    }
    return arrays;
  }

  /// Sizes the results, and adds them to the arrays.
  void make_room(const std::map<std::string, VarMeta>& shapes, ArrayViews& arrays) const {
    for (const AnyValues field : fields_) std::visit([](auto* values) { values->clear(); }, field);
    const bool has_pairs = plan_.steps_->fewest().back().declaration->pattern == kernels::Pattern::pairs;
    for (const auto& [name, meta] : shapes) {
      const AnyValues field = field_named(fields_, name);
      set_item_shape(field, name, meta.shape);
      arrays[name] = std::visit(
          [&, &shape = meta.shape](auto* values) {
            const std::size_t row = std::max(values->height, 1) * std::max(values->width, 1);
            const bool is_of_pairs = has_pairs && values->height == 0 && shape.size() == 2;
            const std::size_t room =
                std::max(capacity_ * (is_of_pairs ? shape.back() : row), product_of(shape));
            values->reserve(room);
            // Memory that is only held in reserve must cost nothing.
            ask_for_huge_pages(values->data(), product_of(shape) * sizeof(*values->data()));
            values->resize(product_of(shape));
            return ArrayView(std::span(*values));
          },
          field);
    }
  }

  Plan plan_;
  Runtime runtime_;
  std::size_t capacity_;
  std::vector<std::string> wrt_;
  std::span<const VarType> types_;
  ResultList fields_;
  bool is_through_ = plan_.operation().cost && plan_.operation().fusion;

  bool is_checked_ = false;  ///< Whether the rest is of a call that may run again
  std::unique_ptr<Call> call_;
  int given_ = 0;                   ///< How many fields are set
  std::vector<std::size_t> empty_;  ///< The set fields that count as left out
  std::vector<Input> inputs_;
  const Input* group_ = nullptr;  ///< Among `inputs_`
  Grouping surveyed_;             ///< The present run's groups, before any are dropped
  std::vector<Result> results_;
  double total_cost_ = NAN;  ///< Unless the present run has found it on its way
};

}  // namespace engine

template <class Real>
Outputs<Real> Plan::run(const Runtime& runtime, const Inputs<Real>& inputs, const Wanted& wanted) const {
  Outputs<Real> outputs;
  engine::TypedRun(*this, runtime, 0, wanted, outputs).run(inputs, outputs);
  return outputs;
}

template <class Real>
Outputs<Real> Plan::resample(const Runtime& runtime, const Inputs<Real>& inputs, double every) const {
  const NamedInputs named(inputs);
  Results results = resample(runtime, named.arrays(), every);
  const std::map<std::string, VarMeta> of_messages = shapes(named.arrays());
  Outputs<Real> outputs;
  const engine::ResultList fields = engine::fields_of(outputs);
  for (const auto& result : results.by_name) {
    const std::string& name = result.first;
    const engine::AnyValues field = engine::field_named(fields, name);
    std::visit(
        [&]<class T>(Values<T>* values) { std::get<std::vector<T>>(results.by_name.at(name)).swap(*values); },
        field);
    if (of_messages.contains(name)) engine::set_item_shape(field, name, of_messages.at(name).shape);
  }
  return outputs;
}

template <class Real>
struct KeptPlan<Real>::State {
  State(Plan plan, Runtime runtime, std::size_t capacity, const Wanted& wanted)
      : run(std::move(plan), std::move(runtime), capacity, wanted, outputs) {}

  Outputs<Real> outputs;
  engine::Arena arena;
  engine::TypedRun run;
};

template <class Real>
KeptPlan<Real>::KeptPlan(Plan plan, Runtime runtime, std::size_t capacity, const Wanted& wanted)
    : state_(std::make_unique<State>(std::move(plan), std::move(runtime), capacity, wanted)) {}

template <class Real>
KeptPlan<Real>::KeptPlan(KeptPlan&&) noexcept = default;

template <class Real>
KeptPlan<Real>& KeptPlan<Real>::operator=(KeptPlan&&) noexcept = default;

template <class Real>
KeptPlan<Real>::~KeptPlan() = default;

template <class Real>
const Outputs<Real>& KeptPlan<Real>::run(const Inputs<Real>& inputs) {
  const engine::Arena::Use use(state_->arena);
  state_->run.run(inputs, state_->outputs);
  state_->arena.reserve(state_->run.most_scratch());
  return state_->outputs;
}

template class KeptPlan<double>;
template class KeptPlan<float>;
template Outputs<double> Plan::run(const Runtime&, const Inputs<double>&, const Wanted&) const;
template Outputs<float> Plan::run(const Runtime&, const Inputs<float>&, const Wanted&) const;
template Outputs<double> Plan::resample(const Runtime&, const Inputs<double>&, double) const;
template Outputs<float> Plan::resample(const Runtime&, const Inputs<float>&, double) const;

}  // namespace fusegrad
