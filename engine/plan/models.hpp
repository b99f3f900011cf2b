/// The models that a step's settings name.
#pragma once

#include <memory>
#include <vector>

#include "engine/compiler/model.hpp"
#include "engine/memory/workspace.hpp"
#include "kernels/jobs.hpp"

namespace fusegrad::engine {

struct Step;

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

}  // namespace fusegrad::engine
