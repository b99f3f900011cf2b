/// The one way in which a back end is asked to compute.
///
/// A kernel is a struct of its own arguments, which are plain numbers and pointers into the back end's
/// memory. kernels/list.hpp lists them all. Each has
///
/// - `kTraits`, which says how it is compiled;
/// - `operator()`, which takes a `Tile` or, if its lanes are `rows`, the number of one row;
/// - `whole_groups()`, if each of its items is one of those, and their members are to be shared among crews.
#pragma once

#include <cstddef>
#include <cstdint>

#include "fusegrad/numbers.hpp"
#include "kernels/linalg/rows.hpp"

namespace fusegrad::kernels {

/// What one lane of a kernel is on the CPU. In a CUDA thread it is always a scalar.
enum class LaneKind : std::uint8_t {
  rows,    ///< The kernel holds no matrices, and works on memory one row at a time.
  scalar,  ///< For work that branches
  simd,
  simd_float64,  ///< Whatever the precision of its arrays
  warp,          ///< The kernel runs only on a GPU, and shares its items among threads in its own way.
};

constexpr bool is_simd(LaneKind lanes) { return lanes == LaneKind::simd || lanes == LaneKind::simd_float64; }

struct KernelTraits {
  LaneKind lanes = LaneKind::simd;
  bool fixed_sizes = false;  ///< Whether it is hot enough to compile for each d of kernels/sizes.hpp
  bool large = true;         ///< Whether it takes a d above `kMaxLaneDim`
  bool cuda = true;
  bool in_order = false;  ///< Whether its tiles must run one after another, on one thread
};

/// So many numbers, vectors and matrices of lanes; or the position of one of each.
struct Slots {
  int number = 0;
  int vector = 0;
  int matrix = 0;
};

// The lanes in a slot for arrays of this capacity, with some for what they keep beside their entries.
constexpr std::size_t vector_slot_size(std::size_t capacity) { return capacity + 1; }
constexpr std::size_t matrix_slot_size(std::size_t capacity) { return capacity * (capacity + 1) + 5; }

/// In lanes.
constexpr std::size_t scratch_size(const Slots& counts, std::size_t capacity) {
  return counts.number + counts.vector * vector_slot_size(capacity) +
         counts.matrix * matrix_slot_size(capacity);
}

/// The items that a kernel works on: those in `list`, or else the first `count`.
struct Items {
  Index count = 0;
  const Index* list = nullptr;

  /// With these offsets of `Groups`, a GPU passes over the items that a `WarpTrip` has taken. They are groups
  /// or, with `group_of`, members.
  const Index* offsets = nullptr;
  const Index* group_of = nullptr;
};

inline constexpr Index kLongestWarpTrip = 32;

template <class Real>
inline constexpr Precision kPrecision = sizeof(Real) == sizeof(double) ? Precision::f64 : Precision::f32;

/// Calls `action(Real{})`.
template <class Action>
void in_precision(Precision precision, const Action& action) {
  precision == Precision::f64 ? action(double{}) : action(float{});
}

/// A kernel and its arguments, with their types taken off.
struct Launch {
  std::size_t kernel;  ///< A position in `Kernels`
  Precision precision;
  const void* arguments;  ///< The kernel itself, in the host's memory
  std::size_t arguments_size;
  Items items;
  int dim;             ///< The largest extent of its matrices, or 0 if it holds none
  std::size_t effort;  ///< About how many numbers each item reads
  Slots scratch;       ///< What a tile needs for its own use
  LaneKind lanes;
  bool in_order;
};

/// The items from position `first` on, one in each lane.
template <class Lane, class Dim>
struct Tile {
  Dim dim;
  Index first;
  Items items;
  Lane* scratch;

  [[nodiscard]] FUSEGRAD_KERNEL Rows<Lane> rows() const {
    // A full tile's rows are written at once. Reading them at once after single writes would wait for every
    // store of the tile before.
    if constexpr (kWidth<Lane> > 1) {
      if (items.count - first >= kWidth<Lane>) [[likely]]
        return items.list != nullptr ? rows_at<Lane>(items.list + first) : Lanes<Lane>::count_from(first);
    }
    return look_up(items.list, rows_from<Lane>(first, items.count));
  }
};

}  // namespace fusegrad::kernels
