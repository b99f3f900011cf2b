#include "engine/compiler/model.hpp"

#include <algorithm>
#include <map>
#include <stdexcept>

#include "engine/compiler/parser.hpp"
#include "engine/memory/process.hpp"

namespace fusegrad::engine {
namespace {

/// Every input is one of the graph's parameters, so reverse mode gives its gradient. It runs once for each
/// output, which gives J, and once more on ȳᵀy + trace(J̄ᵀJ), which is the pull-back.
class ModelCompiler {
 public:
  explicit ModelCompiler(const ModelSource& source)
      : source_(source),
        sizes_{.axes = static_cast<int>(source.axes.size()),
               .extras = source.use == Use::measurement ? kernels::kFrameSize
                                                        : static_cast<int>(source.use == Use::motion),
               .parameters = static_cast<int>(source.parameters.size()),
               .outputs = static_cast<int>(source.outputs.size()),
               .numbers = nullptr,
               .forward = {},
               .backward = {}},
        graph_(sizes_.first_gradient() + sizes_.outputs * (1 + sizes_.axes)) {}

  CompiledModel compile() {
    std::vector<Graph::Id> results = values();
    for (int i = 0; i < sizes_.outputs; ++i)
      std::ranges::copy(gradients_of(results[i], sizes_.axes), std::back_inserter(results));
    Graph::Id loss = graph_.literal(0);
    for (int slot = sizes_.first_gradient(); const Graph::Id result : results) {
      const Graph::Id gradient = input(slot++);
      if (!graph_.literal_value(result)) loss = graph_.add(loss, graph_.scale(gradient, result));
    }
    CompiledModel model{.sizes = sizes_,
                        .numbers = {},
                        .forward = routine(results),
                        .backward = routine(gradients_of(loss, sizes_.first_gradient()))};
    model.numbers = graph_.literals();
    return model;
  }

 private:
  using Use = ModelSource::Use;

  Graph::Id input(int slot) { return graph_.leaf(Op::number, slot); }

  std::vector<Graph::Id> values() {
    NamedNodes axes;
    for (int slot = 0; const std::string& axis : source_.axes) axes[axis] = input(slot++);
    NamedNodes known = axes;
    if (source_.use == Use::motion) known["dt"] = input(sizes_.axes);
    for (int first = sizes_.axes + sizes_.extras; source_.use == Use::measurement && first > sizes_.axes;) {
      first -= kernels::kFrameSize / 2;  // The pose, and then the mount
      known = seen_from(graph_, known, {input(first), input(first + 1), input(first + 2)},
                        {input(first + 3), input(first + 4), input(first + 5)});
    }
    for (int slot = sizes_.first_parameter(); const std::string& name : source_.parameters) {
      if (!known.try_emplace(name, input(slot++)).second)
        throw std::invalid_argument("a parameter cannot be named '" + name +
                                    "', which means something else in this model");
    }
    NamedNodes assigned = parse_model(source_.text, graph_, known, source_.outputs);
    assigned.merge(axes);
    std::vector<Graph::Id> all;
    all.reserve(source_.outputs.size());
    for (const std::string& name : source_.outputs) all.push_back(assigned.at(name));
    return all;
  }

  /// Returns the gradients of `value` at the first `count` inputs.
  std::vector<Graph::Id> gradients_of(Graph::Id value, int count) {
    std::vector<Graph::Id> all = differentiate(graph_, value, Side::target, {}).parameter_gradients;
    all.resize(count);
    return all;
  }

  [[nodiscard]] Allocation routine(const std::vector<Graph::Id>& results) const {
    const int inputs = graph_.parameter_count();
    Allocation tape = allocate_slots(graph_, results, {.number = inputs}, [inputs](const Graph::Node& node) {
      return node.op == Op::number && node.index < inputs ? node.index : -1;
    });
    for (kernels::Instruction& now : tape.code) now.i -= now.op == Op::number ? inputs : 0;
    for (std::size_t k = 0; k < results.size(); ++k) {
      if (graph_.literal_value(results[k]) == 0) tape.results[k] = -1;
    }
    return tape;
  }

  const ModelSource& source_;
  kernels::ModelTape sizes_;
  Graph graph_;
};

}  // namespace

std::shared_ptr<const CompiledModel> compile_model(const ModelSource& source) {
  constexpr std::size_t kMostRemembered = 1024;
  static ForkSafeMutex mutex;
  static std::map<ModelSource, std::shared_ptr<const CompiledModel>> remembered;
  const std::scoped_lock lock(mutex);
  if (const auto found = remembered.find(source); found != remembered.end()) return found->second;
  auto model = std::make_shared<const CompiledModel>(ModelCompiler(source).compile());
  if (remembered.size() == kMostRemembered) remembered.clear();
  return remembered[source] = std::move(model);
}

}  // namespace fusegrad::engine
