/// The cuda back end, and the plug-in's entry point.
#include <algorithm>
#include <cstdio>
#include <cstring>
#include <stdexcept>
#include <string_view>

#include "device.cuh"
#include "engine/backends/cuda/dense.cuh"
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
  [[nodiscard]] const kernels::Dense* dense() const override { return &dense_; }

  [[nodiscard]] Index newest(const NewestJob& job, Workspace& workspace) const override {
    return select_newest(device_, job, workspace);
  }

  [[nodiscard]] Groups group(const Grouping& grouping, Workspace& workspace) const override {
    return sort_by_group(device_, grouping, workspace);
  }

  void launch(const kernels::Launch& launch, Workspace& workspace) const override {
    const kernels::GridFunction grid = kernels::function_for(launch);
    kernels::GridArguments arguments{.kernel = {},
                                     .items = launch.items,
                                     .dim = launch.dim,
                                     .scratch = nullptr,
                                     .scratch_each = kernels::scratch_size(launch.scratch, grid.capacity)};
    std::memcpy(arguments.kernel, launch.arguments, launch.arguments_size);
    std::size_t blocks = (launch.items.count - 1) / (grid.threads / grid.threads_each) + 1;
    if (arguments.scratch_each > 0) {
      const std::size_t bytes_each =
          arguments.scratch_each * (launch.precision == Precision::f64 ? sizeof(double) : sizeof(float));
      blocks = std::min(blocks, kernels::tuning::kMostScratchBytes / (bytes_each * grid.threads) + 1);
      arguments.scratch = workspace.scratch<std::byte>(
          std::min<std::size_t>(launch.items.count, blocks * grid.threads) * bytes_each);
    }
    device_.launch(workspace.queue()->stream(), grid.function, static_cast<unsigned>(blocks), grid.threads,
                   grid.shared_bytes, arguments);
  }

 private:
  Device device_;
  Pool pool_{device_};
  GpuDense dense_{device_, pool_};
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
