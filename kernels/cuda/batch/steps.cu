/// The steps of a batch that are not cuBLAS's.
#ifdef __CUDACC__
#define FUSEGRAD_UNROLLED
#endif
#include "kernels/cuda/team/grid.cuh"
// That comes first.
#include "kernels/linalg/normal_tail.hpp"

namespace fusegrad::kernels {
namespace {

FUSEGRAD_KERNEL std::ptrdiff_t offset_of(const View& view, Index item, int i, int j) {
  const int within = view.is_triangle ? SymmetricShape::at(max(i, j), min(i, j), 0)
                                      : i * view.row_stride + j * view.column_stride;
  return (view.row_of != nullptr ? view.row_of[item] : item) * static_cast<std::ptrdiff_t>(view.item_stride) +
         within;
}

FUSEGRAD_KERNEL double read(const View& view, Index item, int i, int j) {
  const std::ptrdiff_t at = offset_of(view, item, i, j);
  switch (view.type) {
    case Stored::float64: return static_cast<const double*>(view.data)[at];
    case Stored::float32: return static_cast<const float*>(view.data)[at];
    case Stored::index: return static_cast<const Index*>(view.data)[at];
    case Stored::byte: return static_cast<const std::uint8_t*>(view.data)[at];
    default: return view.constant + static_cast<double>(at);
  }
}

FUSEGRAD_KERNEL void write(const View& view, std::ptrdiff_t at, double value) {
  const auto as = [&]<class Value>(Value) { static_cast<Value*>(view.data)[at] = static_cast<Value>(value); };
  switch (view.type) {
    case Stored::float64: return as(double{});
    case Stored::float32: return as(float{});
    case Stored::index: return as(Index{});
    case Stored::byte: return as(std::uint8_t{});
    default: return as(std::uintptr_t{});
  }
}

FUSEGRAD_OUT_OF_LINE double of_one(EntryOp step, double x) {
  switch (step) {
    case EntryOp::sqrt: return sqrt(x);
    case EntryOp::log: return log(x);
    case EntryOp::log1p: return log1p(x);
    case EntryOp::exp: return exp(x);
    case EntryOp::expm1: return expm1(x);
    case EntryOp::whole_turns: return whole_turns(x);
    case EntryOp::minus_log_cdf: return scalar_normal_tail(x).minus_log_cdf;
    case EntryOp::hazard: return scalar_normal_tail(x).hazard;
    case EntryOp::to_float32: return static_cast<float>(x);
    default: return abs(x);
  }
}

FUSEGRAD_KERNEL double of_two(EntryOp step, double x, double y) {
  switch (step) {
    case EntryOp::add: return x + y;
    case EntryOp::subtract: return x - y;
    case EntryOp::multiply: return x * y;
    case EntryOp::divide: return x / y;
    case EntryOp::max: return max(x, y);
    case EntryOp::less: return x < y ? 1 : 0;
    case EntryOp::less_or_equal: return x <= y ? 1 : 0;
    default: return x == y ? 1 : 0;
  }
}

/// The top of the stack stays in a register.
FUSEGRAD_KERNEL double entry_of(const EntryProgram& program, Index item, int i, int j) {
  double below[EntryProgram::kMostViews];
  double top = 0;
  int depth = 0;
  const View* next = program.views;
  FUSEGRAD_ROLLED for (int k = 0; k < program.length; ++k) {
    const EntryOp step = program.steps[k];
    if (step == EntryOp::load) {
      below[depth++] = top;
      top = read(*next++, item, i, j);
    } else if (step < EntryOp::add) {
      top = of_one(step, top);
    } else if (step < EntryOp::select) {
      top = of_two(step, below[--depth], top);
    } else {
      depth -= 2;
      top = below[depth] != 0 ? below[depth + 1] : top;
    }
  }
  return top;
}

FUSEGRAD_KERNEL unsigned threads_in_grid() { return gridDim.x * blockDim.x; }

__global__ void __launch_bounds__(tuning::kCopyThreads)
    assign_entries(const __grid_constant__ GridArguments arguments) {
  const auto& work = arguments.kernel<Assignment>();
  const int entries = work.size.height * work.size.width;
  for (auto at = static_cast<unsigned>(thread_number()); at < 1U * work.count * entries;
       at += threads_in_grid()) {
    const auto item = static_cast<Index>(at / entries);
    if (read(work.only_if, item, 0, 0) == 0) continue;
    const auto i = static_cast<int>(at % entries / work.size.width);
    const auto j = static_cast<int>(at % entries % work.size.width);
    const bool swaps = work.mirrors && j > i;
    write(work.to, offset_of(work.to, item, i, j), entry_of(work.from, item, swaps ? j : i, swaps ? i : j));
  }
}

/// A warp has a row.
__global__ void __launch_bounds__(tuning::kCopyThreads)
    join_rows(const __grid_constant__ GridArguments arguments) {
  const auto& work = arguments.kernel<RowJoin>();
  const auto [height, width] = work.size;
  for (auto row = static_cast<unsigned>(thread_number() / kWarpSize); row < 1U * work.count * height;
       row += threads_in_grid() / kWarpSize) {
    double total = work.join == EntryOp::add ? 0 : -kInfinity<double>;
    for (int j = lane_in_warp(); j < width; j += kWarpSize)
      total =
          of_two(work.join, total,
                 entry_of(work.from, static_cast<Index>(row / height), static_cast<int>(row % height), j));
    FUSEGRAD_ROLLED for (int gap = kWarpSize / 2; gap > 0; gap /= 2) {
      total = of_two(work.join, total, __shfl_xor_sync(kWholeWarp, total, gap, kWarpSize));
    }
    if (lane_in_warp() == 0) work.to[row] = total;
  }
}

using BlockTeam = Team<BlockFactorisation::kLargest>;
constexpr unsigned kTeamsInBlock = tuning::kThreadsInTeamsOf32 / BlockTeam::kCapacity;

/// A team has a block, and each of its threads a column.
__global__ void __launch_bounds__(tuning::kThreadsInTeamsOf32)
    factorise_blocks(const __grid_constant__ GridArguments arguments) {
  const auto& work = arguments.kernel<BlockFactorisation>();
  const std::size_t item = std::size_t{blockIdx.x} * blockDim.y + threadIdx.y;
  if (const std::size_t count = work.count; item >= count) return;
  const BlockTeam dim(work.dim);
  const int me = BlockTeam::me();
  double* block = work.a.first + item * work.a.stride;
  Symmetric<double, BlockTeam> a(dim);
  FUSEGRAD_BELOW(i, dim.is_in() ? me + 1 : 0, BlockTeam::kCapacity) a[i] = block[i * work.a.pitch + me];
  const Cholesky factors(a);
  const auto column = held(transposed(factors.lower()));
  FUSEGRAD_BELOW(i, work.dim, BlockTeam::kCapacity) {
    if (i >= me) block[i * work.a.pitch + me] = i > me ? column[i] : factors.pivot()[0];
  }
}

}  // namespace

Grid grid_for(const Assignment& work) {
  return {assign_entries,
          {tuning::kCopyThreads},
          blocks_for(work.count * work.size.height * work.size.width, tuning::kCopyThreads)};
}

Grid grid_for(const RowJoin& work) {
  return {join_rows,
          {tuning::kCopyThreads},
          blocks_for(work.count * work.size.height, tuning::kCopyThreads / kWarpSize)};
}

Grid grid_for(const BlockFactorisation& work) {
  return {factorise_blocks,
          {BlockTeam::kCapacity, kTeamsInBlock},
          blocks_for(work.count, kTeamsInBlock),
          sizeof(double) * BlockTeam::kSharedDoubles * kTeamsInBlock};
}

}  // namespace fusegrad::kernels
