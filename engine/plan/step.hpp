#pragma once

#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "engine/compiler/model.hpp"
#include "engine/memory/workspace.hpp"
#include "engine/plan/motion_layout.hpp"
#include "fusegrad/operation.hpp"
#include "fusegrad/state_space.hpp"
#include "kernels/jobs.hpp"
#include "kernels/ops/ports.hpp"

namespace fusegrad::engine {

struct Declaration : kernels::OperationInfo {
  std::span<const kernels::Port> ports;
  int group_port = kernels::position_of(ports, "group");  ///< These are negative if there is no such port.
  int sender_port = kernels::position_of(ports, "sender");
  int drift_port = kernels::position_of(ports, "drift");
  int dof_port = kernels::position_of(ports, "freedom");

  [[nodiscard]] bool has_port(std::string_view port) const { return kernels::position_of(ports, port) >= 0; }
  [[nodiscard]] bool tracks() const { return pattern == kernels::Pattern::scan; }
};

/// In the order of `kernels::Operations`.
std::span<const Declaration> declarations();
/// Throws `std::invalid_argument`, with the known names, for any other name.
const Declaration& declaration_of(std::string_view name);

struct Step;

/// The models that a step's settings name.
class CompiledModels {
 public:
  CompiledModels() = default;
  /// Throws `CompileError` for a mistake in any model.
  explicit CompiledModels(const Step& step);

  [[nodiscard]] bool empty() const { return !motion_ && !measure_ && corrections_.empty(); }

  /// Copies the models to a chunk's memory.
  [[nodiscard]] kernels::Models placed(Workspace& workspace) const;

 private:
  using Model = std::shared_ptr<const CompiledModel>;

  Model motion_;
  Model measure_;
  std::vector<Model> corrections_;
  std::vector<int> correction_of_;
};

/// One operation of a plan, with all that follows from its settings alone.
struct Step {
  /// Throws `std::invalid_argument` for settings that the operation does not take.
  explicit Step(Operation settings);

  /// The layout of the step's motion, for messages with so many common axes.
  [[nodiscard]] std::shared_ptr<const MotionLayout> layout(int dim) const;

  Operation operation;
  const Declaration* declaration;
  StateSpace space;
  std::shared_ptr<const MotionLayout> named_layout;  ///< Null without a motion or without names
  CompiledModels models;
};

/// Whether the step is a track that can tell where the end of an arm on its object is.
bool takes_arms(const Step& step);

}  // namespace fusegrad::engine
