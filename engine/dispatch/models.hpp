/// The models that a call's settings name.
#pragma once

#include <memory>
#include <vector>

#include "engine/compiler/model.hpp"
#include "engine/dispatch/call.hpp"
#include "engine/memory/workspace.hpp"
#include "kernels/jobs.hpp"

namespace fusegrad::engine {

class CallModels {
 public:
  /// Compiles them, and so throws for any mistake.
  explicit CallModels(const Call& call);

  /// In a chunk's memory.
  [[nodiscard]] kernels::Models placed(Workspace& workspace) const;

 private:
  using Model = std::shared_ptr<const CompiledModel>;

  Model motion_;
  Model measure_;
  std::vector<Model> corrections_;
  std::vector<int> correction_of_;
};

}  // namespace fusegrad::engine
