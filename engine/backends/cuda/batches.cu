#include <algorithm>
#include <cstring>

#include "engine/backends/cuda/batches.cuh"
#include "engine/backends/cuda/cublas.hpp"
#include "kernels/cuda/batch/batch.hpp"
#include "kernels/cuda/tuning.hpp"

namespace fusegrad::engine::cuda {
namespace {

namespace tuning = kernels::tuning;

class StepQueue final : public kernels::BatchQueue {
 public:
  StepQueue(const Device& device, const Cublas& cublas, Cublas::Place place)
      : device_(device), cublas_(cublas), place_(place) {}

  void run(const kernels::Assignment& work) override { launch(work, true); }
  void run(const kernels::RowJoin& work) override { launch(work, true); }
  void run(const kernels::BlockFactorisation& work) override { launch(work, false); }
  void run(const kernels::Multiplication& work) override { call(work); }
  void run(const kernels::Substitution& work) override { call(work); }

 private:
  template <class Work>
  void launch(const Work& work, bool goes_round) const {
    const kernels::Grid grid = kernels::grid_for(work);
    const std::size_t enough = tuning::kStepThreadsPerCrewThread * device_.threads_at_once() / grid.block.x;
    kernels::GridArguments arguments{};
    std::memcpy(arguments.bytes, &work, sizeof work);
    device_.launch(place_.stream, grid.function,
                   static_cast<unsigned>(goes_round ? std::min(grid.blocks, enough) : grid.blocks),
                   grid.block, grid.shared_bytes, arguments);
  }

  template <class Work>
  void call(const Work& work) const {
    device_.call_library(place_.stream,
                         [cublas = &cublas_, place = place_, work] { cublas->run(place, work); });
  }

  const Device& device_;
  const Cublas& cublas_;
  Cublas::Place place_;
};

}  // namespace

bool Batches::can_run(const kernels::Launch& launch, void* stream) {
  if (turned_off_ || !kernels::suits_batches(launch)) return false;
  const std::scoped_lock lock(mutex_);
  if (cublas_ == nullptr &&
      !device_.is_capturing(stream)) {  // Starting it allocates, which a capture forbids.
    if (void* library = Device::blas_library()) cublas_ = device_.start_library<Cublas>(library);
  }
  return cublas_ != nullptr;
}

const std::uint8_t* Batches::run(const kernels::Launch& launch, Workspace& workspace) const {
  const std::size_t bytes_each = kernels::batch_doubles_for_each(launch.dim) * sizeof(double);
  const std::size_t most = std::min(tuning::kMostBatchBytes / bytes_each,
                                    device_.threads_at_once() / tuning::kCrewThreadsPerBatchItem);
  const auto size = static_cast<Index>(std::clamp<std::size_t>(most, 1, launch.items.count));
  auto* memory =
      static_cast<std::byte*>(workspace.launch_scratch(tuning::kBlasWorkspaceBytes + size * bytes_each));
  StepQueue queue(device_, *static_cast<const Cublas*>(cublas_.get()),
                  {workspace.queue()->stream(), memory, tuning::kBlasWorkspaceBytes});
  auto* arrays = reinterpret_cast<double*>(memory + tuning::kBlasWorkspaceBytes);
  auto* flags = workspace.scratch<std::uint8_t>(launch.items.count);
  return kernels::run_in_batches(launch, queue, size, arrays, flags) ? flags : nullptr;
}

}  // namespace fusegrad::engine::cuda
