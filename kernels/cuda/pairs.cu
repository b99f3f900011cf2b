/// Up to a warp of threads take the pairs of one piece in turn, and then add up their gradients.
#ifdef __CUDACC__
#define FUSEGRAD_UNROLLED
#endif
#include <algorithm>
#include <bit>

#include "kernels/cuda/table.hpp"
#include "kernels/cuda/tuning.hpp"
#include "kernels/list.hpp"
#include "kernels/sizes.hpp"

namespace fusegrad::kernels {
namespace {

template <class Real, int D>
class PairThread {
  using Dim = Fixed<D>;

 public:
  FUSEGRAD_KERNEL explicit PairThread(const PairSums<Real>& pairs) : pairs_(pairs), job_(pairs.job) {}

  FUSEGRAD_KERNEL void add(Index line, Index along) {
    const Index row = pairs_.mirrored ? along : line;
    const Index column = pairs_.mirrored ? line : along;
    const std::size_t at = static_cast<std::size_t>(row) * pairs_.columns + column;
    Status& status = array<"status">().template as<Status>()[at];
    Real* cost = pairs_.mirrored ? nullptr : array<"cost">().template as<Real>();
    if (pairs_.follows && status != Status::ok) return blank(cost, at, 1);

    const auto own = load(pairs_.mirrored, line);
    const auto other = load(!pairs_.mirrored, along);
    // An angle's error is wrapped as the estimate's, since half a turn has only one sign.
    const float sign = pairs_.mirrored ? -1.0F : 1.0F;
    auto pair =
        pair_of<Real>(job_, {row}, own, other, sign * (own.mean - other.mean), pairs_.sum_cov != nullptr);
    pair.error *= sign;
    const Real gate = job_.screen.gate > 0 && !pairs_.follows ? gate_status(job_, pair) : 0;
    auto result = DirectCosts<AtEstimate>{}(job_.formula, pair);
    const Operand& grad_cost = job_.gradients[kPort<Evaluate<>, "cost">];
    const Real weight = grad_cost.data != nullptr ? grad_cost.as<Real>()[at * grad_cost.stride] : 1;
    result.grad_mean *= weight;
    result.grad_cov *= weight;

    Real overflow = nan_unless_finite(result.value) + nan_unless_finite(weight);
    if (pairs_.sum_mean != nullptr) overflow += nan_unless_finite(result.grad_mean);
    if (pairs_.sum_cov != nullptr) overflow += nan_unless_finite(result.grad_cov);
    const Real fault = first_fault(own.status, other.status, result.status, gate, fault_if_nan(overflow));
    status = status_of(fault, 0);
    if (!is_ok(fault)) {
      if (pairs_.mirrored) atomicOr(pairs_.has_new_faults, 1);
      return blank(cost, at, 1);
    }
    if (cost != nullptr) cost[at] = result.value;
    FUSEGRAD_FOR(k, 0, D) sum_.mean[k] += result.grad_mean[k];
    FUSEGRAD_FOR(k, 0, sum_.cov.size()) sum_.cov[k] += result.grad_cov[k];
  }

  /// All the warp's threads make this call. Those of one piece lie along x.
  FUSEGRAD_KERNEL void join() {
    FUSEGRAD_ROLLED for (unsigned gap = blockDim.x / 2; gap > 0; gap /= 2) {
      const auto theirs = [gap](double x) {
        return __shfl_xor_sync(kWholeWarp, x, static_cast<int>(gap), kWarpSize);
      };
      FUSEGRAD_FOR(k, 0, D) sum_.mean[k] += theirs(sum_.mean[k]);
      FUSEGRAD_FOR(k, 0, sum_.cov.size()) sum_.cov[k] += theirs(sum_.cov[k]);
    }
  }

  template <class Value>
  FUSEGRAD_KERNEL void store_as(std::size_t item) const {
    if (auto* mean = static_cast<Value*>(pairs_.sum_mean)) {
      FUSEGRAD_FOR(k, 0, D) mean[item * D + k] = static_cast<Value>(sum_.mean[k]);
    }
    if (auto* cov = static_cast<Value*>(pairs_.sum_cov)) {
      FUSEGRAD_FOR(k, 0, D * D) cov[item * D * D + k] = static_cast<Value>(entry(sum_.cov, k / D, k % D));
    }
  }

 private:
  template <PortName Name>
  [[nodiscard]] FUSEGRAD_KERNEL const Operand& array() const {
    return job_.values[kPort<Evaluate<>, Name>];
  }

  [[nodiscard]] FUSEGRAD_KERNEL Estimate<Real, Dim> load(bool is_target, Index row) const {
    return load_screened<Real>(estimate_rows<Real>(is_target ? array<"target_mean">() : array<"mean">(),
                                                   is_target ? array<"target_cov">() : array<"cov">()),
                               {row}, Dim(D));
  }

  const PairSums<Real>& pairs_;
  const MapJob& job_;
  Gaussian<double, Dim> sum_{{Dim(D), 0.0}, {Dim(D), 0.0}};
};

template <class Real, int D>
__global__ void __launch_bounds__(tuning::kPairThreads, 1)
    run_pairs(const __grid_constant__ GridArguments arguments) {
  const auto& pairs = arguments.kernel<PairSums<Real>>();
  const bool heeds_flag = pairs.has_new_faults != nullptr && !pairs.mirrored;
  if (heeds_flag && pairs.follows && *pairs.has_new_faults == 0) return;
  const std::int64_t item = std::int64_t{blockIdx.x} * blockDim.y + threadIdx.y;
  const bool works = item < arguments.items.count;
  const auto line = static_cast<Index>(item % pairs.lines());
  const std::int64_t first = item / pairs.lines() * pairs.kLongestPiece;
  const std::int64_t end = works ? min<std::int64_t>(first + pairs.kLongestPiece, pairs.length()) : 0;
  PairThread<Real, D> thread(pairs);
  FUSEGRAD_ROLLED for (std::int64_t along = first + threadIdx.x; along < end; along += blockDim.x) {
    thread.add(line, static_cast<Index>(along));
  }
  thread.join();
  if (!works || threadIdx.x > 0) return;
  if (heeds_flag && !pairs.follows && item == 0) *pairs.has_new_faults = 0;
  pairs.pieces() > 1 ? thread.template store_as<double>(item) : thread.template store_as<Real>(item);
}

}  // namespace

std::vector<Grid> along_pairs(const Launch& launch) {
  std::vector<Grid> found;
  with_kernel(launch, [&]<class Kernel, class Real>([[maybe_unused]] const Kernel& kernel, Real) {
    if constexpr (std::is_same_v<Kernel, PairSums<Real>>) {
      const unsigned threads = std::bit_ceil(1U * std::min(kernel.length(), kWarpSize));
      const unsigned pieces = tuning::kPairThreads / threads;
      with_fixed_size(launch.dim, [&]<int D>(Fixed<D>) {
        found = {{run_pairs<Real, D>, {threads, pieces}, blocks_for(launch.items.count, pieces)}};
      });
    }
  });
  return found;
}

}  // namespace fusegrad::kernels
