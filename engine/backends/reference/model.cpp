#include "engine/backends/reference/model.hpp"

#include <map>
#include <memory>
#include <span>

namespace fusegrad::engine::reference {
namespace {

Matrix run_routine(const kernels::ModelTape& tape, const kernels::Routine& routine, int count,
                   std::initializer_list<Matrix> inputs) {
  std::map<int, Number> slots;
  for (int slot = 0; const Matrix& input : inputs) {
    for (const Number value : std::span(input.data(), input.size())) slots[slot++] = value;
  }
  for (const kernels::Instruction& now : std::span(routine.code, routine.length))
    slots[now.out] =
        now.op == kernels::Op::number ? tape.numbers[now.i] : function_of(now.op, slots[now.a], slots[now.b]);
  Matrix results(count, 1);
  for (int k = 0; k < count; ++k) results(k, 0) = slots[routine.results[k]];
  return results;
}

}  // namespace

TracedModel run_model(const kernels::ModelTape& tape, Traced x, Traced extras, Traced parameters,
                      const Axes& outputs) {
  const Matrix all = run_routine(tape, tape.forward, tape.outputs * (1 + tape.axes),
                                 {x.value(), extras.value(), parameters.value()});
  const Matrix value = all(outputs, Eigen::indexing::all);
  const Matrix jacobian =
      Matrix::Map(&all(tape.outputs, 0), tape.outputs, tape.axes)(outputs, Eigen::indexing::all);
  if (!value.allFinite() || !jacobian.allFinite()) throw Fault{Status::not_finite};

  // The Jacobian's node comes later, so its gradient is whole by the time that the value's pulls back.
  const auto grad_jacobian = std::make_shared<Matrix>(Matrix::Zero(tape.outputs, tape.axes));
  const Traced traced = x.recording->add(value, [=, &tape](const Matrix& gradient) {
    Matrix grad_value = Matrix::Zero(tape.outputs, 1);
    grad_value(outputs, Eigen::indexing::all) = gradient;
    const Matrix gradients =
        run_routine(tape, tape.backward, tape.first_gradient(),
                    {x.value(), extras.value(), parameters.value(), grad_value, *grad_jacobian});
    x.gradient() += gradients.topRows(tape.axes);
    extras.gradient() += gradients.middleRows(tape.axes, tape.extras);
    parameters.gradient() += gradients.bottomRows(tape.parameters);
  });
  return {traced, x.recording->add(jacobian, [=](const Matrix& gradient) {
            (*grad_jacobian)(outputs, Eigen::indexing::all) = gradient;
          })};
}

}  // namespace fusegrad::engine::reference
