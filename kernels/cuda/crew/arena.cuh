/// Where a crew keeps its arrays: in slots of the pooled workspace, which they take and give back as they
/// come and go. Each thread keeps its own bitmap of the free slots. All of a crew's threads run the same
/// code, so their bitmaps agree.
#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/cuda/crew/threads.cuh"
#include "kernels/linalg/array.hpp"

namespace fusegrad::kernels {

/// Any dimension.
struct Crew : UpTo<kMaxDim> {
  static constexpr bool kOnHeap = true;
  static constexpr bool kIsCrew = true;
  using UpTo::UpTo;
};

/// What a block keeps in shared memory, after the board of its reductions.
class Arena {
 public:
  static constexpr std::size_t shared_bytes(unsigned threads) {
    return kReductionBoard * sizeof(double) + sizeof(Arena) + threads * sizeof(FreeSlots);
  }

  /// Every thread of the block calls it first. Returns the crew's scratch, which its shelves follow.
  static FUSEGRAD_NOINLINE void* open(const CrewMemory& memory) {
    if (thread_in_block() == 0) get().memory_ = memory;
    FUSEGRAD_EACH(shelf, CrewMemory::kShelves)
      free_slots()[shelf] = ~std::uint64_t{0} >> (64 - memory.shelves[shelf].slots);
    __syncthreads();
    return start();
  }

  /// How many arrays a kernel holds at once does not depend on d or the batch. tuning.hpp gives it slots to
  /// spare.
  static FUSEGRAD_NOINLINE void* take(int shelf) {
    std::uint64_t& free = free_slots()[shelf];
    if (free == 0) __trap();
    const int slot = __ffsll(static_cast<long long>(free)) - 1;
    free &= free - 1;
    const CrewMemory::Shelf& from = get().memory_.shelves[shelf];
    return start() + from.offset + slot * from.slot_bytes;
  }

  static FUSEGRAD_NOINLINE void give(int shelf, void* slot) {
    const CrewMemory::Shelf& to = get().memory_.shelves[shelf];
    const auto offset = static_cast<unsigned>(static_cast<std::byte*>(slot) - start());
    free_slots()[shelf] |= std::uint64_t{1} << (offset - to.offset) / to.slot_bytes;
  }

 private:
  using FreeSlots = std::uint64_t[CrewMemory::kShelves];  // A bit for each free slot

  static FUSEGRAD_KERNEL Arena& get() {
    return *reinterpret_cast<Arena*>(fusegrad_shared_memory + kReductionBoard);
  }
  static FUSEGRAD_KERNEL FreeSlots& free_slots() {
    return reinterpret_cast<FreeSlots*>(&get() + 1)[thread_in_block()];
  }

  static FUSEGRAD_KERNEL std::byte* start() {
    const std::size_t crew = threadIdx.y + blockDim.y * (threadIdx.z + std::size_t{blockDim.z} * blockIdx.x);
    return static_cast<std::byte*>(get().memory_.start) + crew * get().memory_.bytes_each;
  }

  CrewMemory memory_;
};

template <class Lane, int Capacity>
struct Storage<Lane, true, Capacity> {
  static constexpr int kMatrixShelf =
      Capacity < kMaxDim * kMaxDim ? CrewMemory::kTriangles : CrewMemory::kSquares;
  static constexpr int kShelf = Capacity == kMaxDim ? CrewMemory::kVectors : kMatrixShelf;

  FUSEGRAD_KERNEL explicit Storage(int /*size*/) : values(static_cast<Lane*>(Arena::take(kShelf))) {}
  Storage(const Storage&) = delete;
  Storage& operator=(const Storage&) = delete;
  FUSEGRAD_KERNEL ~Storage() { Arena::give(kShelf, values); }

  Lane* const values;
};

}  // namespace fusegrad::kernels
