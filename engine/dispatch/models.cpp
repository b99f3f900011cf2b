#include "engine/dispatch/models.hpp"

#include <algorithm>
#include <unordered_map>

#include "engine/dispatch/axis_names.hpp"
#include "engine/dispatch/check.hpp"

namespace fusegrad::engine {

CallModels::CallModels(const Call& call) {
  using Use = ModelSource::Use;
  const Operation& operation = *call.operation;
  const Motion& motion = operation.motion;
  if (call.declaration->takes_motion && has_models(motion)) {
    const AxisNames names(operation, call.given_dim);
    const bool tracks = call.declaration->pattern == kernels::Pattern::scan;
    const std::vector<std::string> state = tracks ? names.state().names : names.common();
    if (const std::string_view text = model_of(motion.model); !text.empty())
      motion_ = compile_model({Use::motion, std::string(text), state, motion.parameters});
    if (!motion.measure.empty())
      measure_ = compile_model({Use::measurement, motion.measure, state, motion.parameters, names.common()});
  }

  const Correction& correct = operation.correct;
  if (correct.models.empty()) return;
  const AxisNames names(operation, call.given_dim);
  std::unordered_map<std::string_view, int> numbers{{"", -1}};
  for (const std::string& text : correct.models) {
    const auto [entry, is_new] = numbers.try_emplace(text, corrections_.size());
    if (correct.models.size() > 1) correction_of_.push_back(entry->second);
    if (!is_new) continue;
    if (names.kept().empty()) refuse("`correct` assigns to named axes; give `names`, such as x,y");
    if (names.kept().size() > kMaxStateDim) refuse("a model takes at most ", kMaxStateDim, " axes");
    corrections_.push_back(compile_model({Use::correction, text, names.kept(), correct.parameters}));
  }
}

kernels::Models CallModels::placed(Workspace& workspace) const {
  kernels::Models models;
  const auto tapes_of = [&](const std::vector<Model>& some) {
    const auto routine = [&](const Allocation& own) {
      models.slots = std::max(models.slots, own.counts.number);
      return kernels::Routine{workspace.constant(own.code), static_cast<int>(own.code.size()),
                              workspace.constant(own.results)};
    };
    std::vector<kernels::ModelTape> tapes;
    for (const Model& model : some) {
      if (!model) continue;
      kernels::ModelTape& tape = tapes.emplace_back(model->sizes);
      tape.numbers = workspace.constant(model->numbers);
      tape.forward = routine(model->forward);
      tape.backward = routine(model->backward);
    }
    return workspace.constant(tapes);
  };
  models.motion = tapes_of({motion_});
  models.measure = tapes_of({measure_});
  models.corrections = tapes_of(corrections_);
  models.correction_of = workspace.constant(correction_of_);
  models.senders = static_cast<int>(correction_of_.size());
  return models;
}

}  // namespace fusegrad::engine
