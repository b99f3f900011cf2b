/// The cuda back end, and the plug-in's entry point.
#include <algorithm>
#include <cstdio>
#include <cstring>
#include <stdexcept>
#include <string_view>

#include "device.cuh"
#include "engine/backends/cuda/batches.cuh"
#include "engine/backends/cuda/expressions.cuh"
#include "engine/backends/cuda/keys.hpp"
#include "engine/backends/cuda/plugin.hpp"
#include "engine/backends/cuda/pool.cuh"
#include "kernels/cuda/table.hpp"
#include "kernels/cuda/tuning.hpp"

namespace fusegrad::engine::cuda {
namespace {

class CudaBackend final : public Backend {
 public:
  explicit CudaBackend(int device) : device_(device) {}

  [[nodiscard]] std::string describe() const override { return device_.describe(); }
  [[nodiscard]] const Gpu* gpu() const override { return &pool_; }
  [[nodiscard]] bool has_warp_kernels(int dim) const override { return kernels::has_fixed_size(dim); }

  [[nodiscard]] Index newest(const NewestJob& job, Workspace& workspace) const override {
    return select_newest(device_, job, workspace);
  }

  [[nodiscard]] Groups group(const Grouping& grouping, Workspace& workspace) const override {
    return sort_by_group(device_, grouping, workspace);
  }

  void launch(const kernels::Launch& launch, Workspace& workspace) const override {
    void* stream = workspace.queue()->stream();
    kernels::GridArguments arguments{.bytes = {}, .items = launch.items, .dim = launch.dim, .memory = {}};
    std::memcpy(arguments.bytes, launch.arguments, launch.arguments_size);
    const kernels::Uncompiled quicker = kernels::uncompiled_for(launch);
    if (void* function = compiled_.find(quicker.name))
      return device_.launch_compiled(stream, function, quicker.grid, arguments);

    if (batches_.can_run(launch, stream)) {
      arguments.only = batches_.run(launch, workspace);
      if (arguments.only == nullptr) return;
    }
    for (const kernels::Grid& grid : kernels::grids_for(launch)) {
      std::size_t blocks = grid.blocks;
      arguments.memory = grid.memory;
      if (const std::size_t crews = std::size_t{grid.block.y} * grid.block.z; grid.memory.bytes_each > 0) {
        const std::size_t bytes = crews * grid.memory.bytes_each;
        const std::size_t most = std::min(device_.threads_at_once() / (crews * grid.block.x),
                                          kernels::tuning::kMostCrewBytes / bytes);
        blocks = std::clamp<std::size_t>(most, 1, blocks);
        arguments.memory.start = workspace.launch_scratch(blocks * bytes);
      }
      device_.launch(stream, grid.function, static_cast<unsigned>(blocks), grid.block, grid.shared_bytes,
                     arguments);
    }
  }

 private:
  Device device_;
  mutable CompiledExpressions compiled_{device_};
  mutable Batches batches_{device_};
  Pool pool_{device_};  // The pool is destroyed first, and waits for the kernels that are still running.
};

}  // namespace
}  // namespace fusegrad::engine::cuda

fusegrad::engine::Backend* fusegrad_open_cuda(const char* build_id, int device, char* error,
                                              std::size_t error_size) {
  try {
    if (std::string_view(build_id) != FUSEGRAD_BUILD_ID) {
      throw std::runtime_error("its plug-in comes from another build of fusegrad");
    }
    return new fusegrad::engine::cuda::CudaBackend(device);
  } catch (const std::exception& failure) {
    std::snprintf(error, error_size, "%s", failure.what());
    return nullptr;
  }
}
