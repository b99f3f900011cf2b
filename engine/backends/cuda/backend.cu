/// The cuda back end, and the plug-in's entry point.
#include <cstdio>
#include <stdexcept>
#include <string_view>

#include "device.cuh"
#include "engine/backends/cuda/dense.cuh"
#include "engine/backends/cuda/keys.hpp"
#include "engine/backends/cuda/plugin.hpp"
#include "engine/backends/staged.hpp"
#include "engine/workspace.hpp"
#include "kernels/cuda/table.hpp"

namespace fusegrad::engine::cuda {
namespace {

/// One thread for each of `count` items.
template <class... Arguments>
void launch_threads(void (*kernel)(Arguments...), Index count, Arguments... arguments) {
  const unsigned blocks = (static_cast<unsigned>(count) - 1) / kernels::kThreadsPerBlock + 1;
  Device::launch(kernel, blocks, kernels::kThreadsPerBlock, arguments...);
}

class CudaBackend final : public StagedBackend, public DeviceMemory {
 public:
  [[nodiscard]] std::string describe() const override { return description_; }

  [[nodiscard]] const DeviceMemory* device_memory() const override { return this; }

  [[nodiscard]] const Dense* dense() const override { return &dense_; }

  [[nodiscard]] Buffer allocate(std::size_t bytes) const override {
    return {Device::allocate(bytes), Device::release};
  }

  void upload(void* to, const void* from, std::size_t bytes) const override {
    Device::upload(to, from, bytes);
  }

  void download(void* to, const void* from, std::size_t bytes) const override {
    Device::download(to, from, bytes);
  }

  [[nodiscard]] Index newest(const NewestJob& job) const override {
    Workspace workspace(*this);
    return select_newest(job, workspace);
  }

  void group(const Groups& groups) const override {
    Workspace workspace(*this);
    sort_by_group(groups, workspace);
  }

  void evaluate(const InEitherPrecision<CostJob>& job) const override {
    std::visit([](const auto& typed) { run(typed); }, job);
  }

 private:
  void launch(const InEitherPrecision<StepCall>& call) const override {
    std::visit([](const auto& typed) { run(typed); }, call);
  }

  [[nodiscard]] int float64_lanes() const override { return 1; }

  template <class Real>
  static void run(const CostJob<Real>& job) {
    launch_threads(kernels::cost_kernel<Real>(job.cost, job.dim), job.count, job);
  }

  template <class Real>
  static void run(const StepCall<Real>& call) {
    launch_threads(kernels::step_kernel<Real>(call.step, call.work.dim), call.count, call.work, call.count);
  }

  std::string description_ = Device::describe();
  GpuDense dense_;
};

}  // namespace
}  // namespace fusegrad::engine::cuda

fusegrad::engine::Backend* fusegrad_open_cuda(const char* build_id, char* error, std::size_t error_size) {
  try {
    if (std::string_view(build_id) != FUSEGRAD_BUILD_ID) {
      throw std::runtime_error("its plug-in comes from another build of fusegrad");
    }
    return new fusegrad::engine::cuda::CudaBackend();
  } catch (const std::exception& failure) {
    std::snprintf(error, error_size, "%s", failure.what());
    return nullptr;
  }
}
