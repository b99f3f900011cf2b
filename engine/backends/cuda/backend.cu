/// The cuda back end, and the plug-in's entry point.
#include <algorithm>
#include <cstdio>
#include <stdexcept>
#include <string_view>
#include <utility>

#include "device.cuh"
#include "engine/backends/cuda/dense.cuh"
#include "engine/backends/cuda/keys.hpp"
#include "engine/backends/cuda/plugin.hpp"
#include "engine/backends/cuda/pool.cuh"
#include "engine/backends/staged.hpp"
#include "kernels/cuda/table.hpp"
#include "kernels/cuda/tuning.hpp"

namespace fusegrad::engine::cuda {
namespace {

template <class Job>
__global__ void run_rows(const Job job, const Index count) {
  const unsigned row = blockIdx.x * blockDim.x + threadIdx.x;
  if (std::cmp_less(row, count)) job(row);
}

class CudaBackend final : public StagedBackend {
 public:
  explicit CudaBackend(int device) : device_(device) {}

  [[nodiscard]] std::string describe() const override { return device_.describe(); }
  [[nodiscard]] const Gpu* gpu() const override { return &pool_; }
  [[nodiscard]] const Dense* dense() const override { return &dense_; }

  [[nodiscard]] Index newest(const NewestJob& job, Workspace& workspace) const override {
    return select_newest(device_, job, workspace);
  }

  void group(const Groups& groups, Workspace& workspace) const override {
    sort_by_group(device_, groups, workspace);
  }

  void evaluate(const InEitherPrecision<CostJob>& job, Workspace& workspace) const override {
    std::visit(
        [&]<class Real>(const CostJob<Real>& typed) {
          start(workspace, kernels::cost_kernel<Real>(typed.cost, typed.dim), typed.count, typed);
        },
        job);
  }

  void interpret(const InEitherPrecision<TapeJob>& job, Workspace& workspace) const override {
    std::visit(
        [&]<class Real>(const TapeJob<Real>& typed) {
          const auto kernel = kernels::tape_kernel<Real>(typed.dim);
          const std::size_t room = kernels::tape_room(typed.tape.counts, kernel.capacity);
          const std::size_t most_blocks =
              kernels::tuning::kTapeRoomBytes / (room * sizeof(Real) * kernel.threads) + 1;
          const auto threads =
              static_cast<Index>(std::min<std::size_t>(typed.count, most_blocks * kernel.threads));
          start(workspace, kernel, threads, typed, workspace.scratch<Real>(threads * room), room);
        },
        job);
  }

  void each_row(const RowJob& job, Index count, Workspace& workspace) const override {
    std::visit(
        [&]<class Job>(const Job& typed) {
          start(workspace, kernels::Kernel<Job, Index>{run_rows<Job>, kernels::tuning::kCopyThreads}, count,
                typed, count);
        },
        job);
  }

 private:
  void launch(const InEitherPrecision<StepCall>& call, Workspace& workspace) const override {
    std::visit(
        [&]<class Real>(const StepCall<Real>& typed) {
          start(workspace, kernels::step_kernel<Real>(typed.step, typed.work.dim), typed.count, typed.work,
                typed.count);
        },
        call);
  }

  [[nodiscard]] int float64_lanes() const override { return 1; }

  /// With at least so many threads.
  template <class... Arguments>
  void start(Workspace& workspace, const kernels::Kernel<Arguments...>& kernel, Index threads,
             Arguments... arguments) const {
    const unsigned blocks = (static_cast<unsigned>(threads) - 1) / kernel.threads + 1;
    device_.launch(workspace.queue()->stream(), kernel.function, blocks, kernel.threads, kernel.shared_bytes,
                   arguments...);
  }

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
