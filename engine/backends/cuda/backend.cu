/// The cuda back end, and the plug-in's entry point.
#include <cstdio>
#include <span>
#include <stdexcept>
#include <string_view>
#include <vector>

#include "device.cuh"
#include "engine/backends/cuda/keys.hpp"
#include "engine/backends/cuda/plugin.hpp"
#include "engine/backends/fold_plan.hpp"
#include "engine/workspace.hpp"
#include "kernels/cuda/table.hpp"

namespace fusegrad::engine::cuda {
namespace {

/// One thread for each of `count` items.
template <class... Arguments>
void launch(void (*kernel)(Arguments...), Index count, Arguments... arguments) {
  const unsigned blocks = (static_cast<unsigned>(count) - 1) / kernels::kThreadsPerBlock + 1;
  Device::launch(kernel, blocks, kernels::kThreadsPerBlock, arguments...);
}

class CudaBackend final : public Backend, public DeviceMemory {
 public:
  [[nodiscard]] std::string describe() const override { return description_; }

  [[nodiscard]] const DeviceMemory* device_memory() const override { return this; }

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

  void fuse(const InEitherPrecision<FuseJob>& job) const override {
    std::visit([this](const auto& typed) { run(typed); }, job);
  }

  void evaluate(const InEitherPrecision<CostJob>& job) const override {
    std::visit([this](const auto& typed) { run(typed); }, job);
  }

 private:
  template <class Real>
  void run(const CostJob<Real>& job) const {
    const kernels::CudaKernels<Real> kernels = kernels::cuda_table(job.dim);
    launch(kernels.evaluate[job.cost], job.count, job);
  }

  template <class Real>
  void run(const FuseJob<Real>& job) const {
    const kernels::CudaKernels<Real> kernels = kernels::cuda_table(job.dim);
    std::vector<Index> offsets(job.groups.count + 1);
    download(offsets.data(), job.groups.offsets, std::span(offsets).size_bytes());
    const FoldPlan plan(offsets);
    Workspace workspace(*this);
    for (const kernels::Pass& pass : plan.passes(workspace, job.dim)) {
      launch(kernels.fold[static_cast<std::size_t>(job.rule)], pass.run_count, job, pass);
    }
    launch(kernels.inherit, job.groups.member_count, job);
  }

  std::string description_ = Device::describe();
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
