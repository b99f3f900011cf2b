#include <algorithm>
#include <unordered_map>

#include "engine/plan/check.hpp"
#include "engine/plan/step.hpp"

namespace fusegrad::engine {

CompiledModels::CompiledModels(const Step& step) {
  using Use = ModelSource::Use;
  const Operation& operation = step.operation;
  const Motion& motion = operation.motion;
  const StateSpace& space = step.space;
  if (step.declaration->takes_motion && has_models(motion)) {
    const std::vector<std::string>& state =
        step.declaration->tracks() ? step.named_layout->names : space.common();
    if (state.size() > kMaxStateDim) refuse("a model takes at most ", kMaxStateDim, " axes");
    if (const std::string_view text = model_of(motion.model); !text.empty())
      motion_ = compile_model({Use::motion, std::string(text), state, motion.parameters});
    if (!motion.measure.empty())
      measure_ = compile_model({Use::measurement, motion.measure, state, motion.parameters, space.common()});
  }

  const Correction& correct = operation.correct;
  if (correct.models.empty()) return;
  std::unordered_map<std::string_view, int> numbers{{"", -1}};
  for (const std::string& text : correct.models) {
    const auto [entry, is_new] = numbers.try_emplace(text, corrections_.size());
    if (correct.models.size() > 1) correction_of_.push_back(entry->second);
    if (!is_new) continue;
    if (space.kept().empty()) refuse("`correct` assigns to named axes; give `names`, such as x,y");
    if (space.kept().size() > kMaxStateDim) refuse("a model takes at most ", kMaxStateDim, " axes");
    corrections_.push_back(compile_model({Use::correction, text, space.kept(), correct.parameters}));
  }
}

kernels::Models CompiledModels::placed(Workspace& workspace) const {
  kernels::Models models;
  const auto tapes_of = [&](std::span<const Model> some) {
    const auto routine = [&](const Allocation& own) {
      models.slots = std::max(models.slots, own.counts.number);
      return kernels::Routine{workspace.constant(own.code), static_cast<int>(own.code.size()),
                              workspace.constant(own.results)};
    };
    ScratchVector<kernels::ModelTape> tapes;
    for (const Model& model : some) {
      if (!model) continue;
      kernels::ModelTape& tape = tapes.emplace_back(model->sizes);
      tape.numbers = workspace.constant(model->numbers);
      tape.forward = routine(model->forward);
      tape.backward = routine(model->backward);
    }
    return workspace.constant(tapes);
  };
  models.motion = tapes_of({&motion_, 1});
  models.measure = tapes_of({&measure_, 1});
  models.corrections = tapes_of(corrections_);
  models.correction_of = workspace.constant(correction_of_);
  models.senders = static_cast<int>(correction_of_.size());
  return models;
}

}  // namespace fusegrad::engine
