#include "kernels/cuda/batch/batch.hpp"

#include <algorithm>

#include "kernels/cuda/batch/bures.hpp"
#include "kernels/cuda/batch/rows.hpp"
#include "kernels/list.hpp"

namespace fusegrad::kernels {
namespace {

/// The kernels that have cubic work, and take the same steps for every item.
template <class Real>
using BatchKernels =
    TypeList<Map<Evaluate<>, Real>, Map<PullBackToTarget<>, Real>, Map<Invert, Real>, Map<Transform, Real>,
             Map<Update, Real>, Admit<Real>, FinishSums<Real>, MeasureFromFused<Real>,
             AgreementSummands<Real>, PullBack<InformationSum, Real>, PullBack<WidenedSum, Real>,
             PullBack<Disagreement, Real>, PullBackGivenWeights<Real>>;

/// `wasserstein` factorises nothing for a target that is a point, and only a crew can skip that work.
template <class Kernel>
bool is_distance_to_points(const Kernel& kernel) {
  if constexpr (requires { kernel.job.formula; }) {
    return is_built_in<Wasserstein>(kernel.job.formula) && !kernel.job.formula.target_cov_given;
  }
  return false;
}

}  // namespace

bool suits_batches(const Launch& launch) {
  bool suits = false;
  with_kernel(launch, [&]<class Kernel, class Real>(const Kernel& kernel, Real) {
    suits = BatchKernels<Real>::template kHas<Kernel> && !is_distance_to_points(kernel);
  });
  return suits && launch.dim > kMaxLaneDim;
}

std::size_t batch_doubles_for_each(int dim) { return Batch::doubles_for_each(dim); }

bool run_in_batches(const Launch& launch, BatchQueue& queue, Index batch_size, double* memory,
                    std::uint8_t* flags) {
  bool leaves_some = false;
  with_kernel(launch, [&]<class Kernel, class Real>([[maybe_unused]] const Kernel& kernel, Real) {
    if constexpr (BatchKernels<Real>::template kHas<Kernel>) {
      for (Index first = 0, count = 0; first < launch.items.count; first += count) {
        count = std::min(batch_size, launch.items.count - first);
        Batch batch(queue, count, launch.dim, memory);  // NOLINT(misc-const-correctness): lanes change it.
        kernel(Tile<Batched<Real>, InBatch>{InBatch(launch.dim), first, launch.items, nullptr});
        leaves_some = batch.left_to_crews().has_value();
        if (const auto& left = batch.left_to_crews()) left->store(view_of(flags, 1, {first}, {}));
      }
    }
  });
  return leaves_some;
}

}  // namespace fusegrad::kernels
