#include "kernels/cuda/crew/threads.cuh"
// That comes first.
#include <algorithm>
#include <bit>

#include "kernels/cuda/choices.hpp"
#include "kernels/cuda/crew/primitives.cuh"
#include "kernels/cuda/table.hpp"
#include "kernels/cuda/tuning.hpp"

namespace fusegrad::kernels {
namespace {

template <class Kernel>
concept OnWholeGroups = requires(const Kernel& kernel) { kernel.whole_groups(); };

template <class Kernel, class Real>
using LaneOf = std::conditional_t<Kernel::kTraits.lanes == LaneKind::simd_float64, double, Real>;

/// Whether a grid of this shape is the one for that item. Its bits then depend on no other group's size.
template <class Kernel>
FUSEGRAD_KERNEL bool is_ours(const Kernel& kernel, Index item) {
  if constexpr (OnWholeGroups<Kernel>) {
    const Index* offsets = kernel.whole_groups().offsets;
    const bool is_large = offsets[item + 1] - offsets[item] > tuning::kMostMembersInWarp;
    return blockDim.x > kWarpSize || is_large == (blockDim.x * blockDim.y > kWarpSize);
  }
  return true;
}

template <class Kernel, class Real>
__global__ void __launch_bounds__(tuning::kLargestCrew, 1)
    run_in_crews(const __grid_constant__ GridArguments arguments) {
  using Lane = LaneOf<Kernel, Real>;
  const auto& kernel = arguments.kernel<Kernel>();
  auto* scratch = static_cast<Lane*>(Arena::open(arguments.memory));
  for (std::int64_t next = std::int64_t{blockIdx.x} * blockDim.z + threadIdx.z; next < arguments.items.count;
       next += std::int64_t{gridDim.x} * blockDim.z) {
    const auto item = static_cast<Index>(next);
    if (arguments.only != nullptr && arguments.only[item] == 0) continue;
    if (is_ours(kernel, item)) kernel(Tile<Lane, Crew>{Crew(arguments.dim), item, arguments.items, scratch});
  }
}

CrewMemory memory_for(const Launch& launch, std::size_t lane_bytes, const tuning::ArraysAtOnce& arrays) {
  constexpr std::size_t kSector = 32;
  constexpr int kPoseSize = kFrameSize / 2;  // A pose can be larger than the launch's d.
  const auto rounded = [](std::size_t bytes) {
    return static_cast<unsigned>((bytes + kSector - 1) / kSector * kSector);
  };
  const int side = std::max(launch.dim, kPoseSize);
  CrewMemory memory{.start = nullptr,
                    .bytes_each = rounded(scratch_size(launch.scratch, launch.dim) * lane_bytes),
                    .shelves = {{0, rounded(side * sizeof(double)), arrays.vectors},
                                {0, rounded(SymmetricShape::size(side) * lane_bytes), arrays.triangles},
                                {0, rounded(side * side * lane_bytes), arrays.squares}}};
  for (CrewMemory::Shelf& shelf : memory.shelves) {
    shelf.offset = static_cast<unsigned>(memory.bytes_each);
    memory.bytes_each += std::size_t{shelf.slots} * shelf.slot_bytes;
  }
  return memory;
}

/// A crew has a thread for each axis. Each of `items` gets as many crews as make up `least_threads`.
Grid shaped(Grid grid, int dim, unsigned least_threads, Index items) {
  const unsigned crew = std::clamp(std::bit_ceil(1U * dim), tuning::kSmallestCrew, tuning::kLargestCrew);
  const unsigned threads = std::max(crew, least_threads);
  grid.block = {crew, threads / crew, threads > kWarpSize ? 1 : tuning::kThreadsInCrews / threads};
  grid.blocks = blocks_for(items, grid.block.z);
  grid.shared_bytes = Arena::shared_bytes(threads * grid.block.z);
  return grid;
}

}  // namespace

std::vector<Grid> in_crews(const Launch& launch) {
  std::vector<Grid> found;
  with_kernel(launch, [&]<class Kernel, class Real>([[maybe_unused]] const Kernel& kernel, Real) {
    if constexpr (Kernel::kTraits.lanes != LaneKind::rows && Kernel::kTraits.lanes != LaneKind::warp &&
                  Kernel::kTraits.cuda) {
      const Grid grid{
          .function = run_in_crews<Kernel, Real>,
          .block = {},
          .blocks = 0,
          .memory = memory_for(launch, sizeof(LaneOf<Kernel, Real>), kArraysAtOnce<Kernel, Real>)};
      found = {shaped(grid, launch.dim, OnWholeGroups<Kernel> ? kWarpSize : 1, launch.items.count)};
      if constexpr (OnWholeGroups<Kernel>) {
        const Index most_large = kernel.whole_groups().member_count / (tuning::kMostMembersInWarp + 1);
        if (most_large > 0 && launch.dim <= kWarpSize)
          found.push_back(
              shaped(grid, launch.dim, tuning::kLargestCrew, std::min(most_large, launch.items.count)));
      }
    }
  });
  return found;
}

}  // namespace fusegrad::kernels
