#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "engine/memory/workspace.hpp"
#include "fusegrad/arrays.hpp"
#include "kernels/jobs.hpp"
#include "kernels/launch.hpp"
#include "kernels/scan_job.hpp"

namespace fusegrad::engine {

using kernels::FoldJob;
using kernels::Groups;
using kernels::Items;
using kernels::MapJob;
using kernels::Operand;
using kernels::ScanJob;

struct NewestJob {
  Index count;
  const Index* sender;
  const Index* object;
  const std::uint64_t* counter;
  const std::uint64_t* epoch;  ///< May be null.
  Index* kept;                 ///< [count]

  [[nodiscard]] constexpr std::uint64_t key(Index message) const {
    return (std::uint64_t{static_cast<std::uint32_t>(sender[message])} << 32) |
           static_cast<std::uint32_t>(object[message]);
  }

  /// Whether message `a` wins over `b`. No two messages tie, so any order of comparing finds the same one.
  [[nodiscard]] constexpr bool supersedes(Index a, Index b) const {
    if (epoch != nullptr && epoch[a] != epoch[b]) return epoch[a] > epoch[b];
    return counter[a] != counter[b] ? counter[a] > counter[b] : a < b;
  }
};

/// An operation, by its position in `kernels::MappedOperations`, and its precision.
struct MappedOperation {
  std::size_t position;
  Precision precision;
};

/// A place to compute. Every job has at least one item, and its pointers are into the back end's memory. The
/// jobs of one workspace run in order, and any number of threads may call at once.
class Backend {
 public:
  virtual ~Backend() = default;

  /// What it runs on, for people.
  [[nodiscard]] virtual std::string describe() const = 0;

  /// Null if it works in the host's memory.
  [[nodiscard]] virtual const Gpu* gpu() const { return nullptr; }

  /// How many items share a tile of float64 lanes.
  [[nodiscard]] virtual int float64_lanes() const { return 1; }

  /// Whether it runs `WarpTrip` and `PairSums` at this d.
  [[nodiscard]] virtual bool has_warp_kernels(int /*dim*/) const { return false; }

  /// Returns how many are kept, and so is the one job that waits.
  [[nodiscard]] virtual Index newest(const NewestJob& job, Workspace& workspace) const = 0;

  /// Sorts members into their groups. The grouping has its count.
  [[nodiscard]] virtual Groups group(const Grouping& grouping, Workspace& workspace) const = 0;

  virtual void launch(const kernels::Launch& launch, Workspace& workspace) const = 0;

  /// How many of the host's threads it has.
  [[nodiscard]] virtual int threads() const { return 1; }

  /// Calls `task` with each number below `count`, on as many of the host's threads as it has.
  virtual void share_tasks(std::size_t count, const std::function<void(std::size_t)>& task) const {
    for (std::size_t number = 0; number < count; ++number) task(number);
  }

  /// The reference runs the patterns by the functions below. For the others, patterns/ turns them into
  /// launches.
  [[nodiscard]] virtual bool is_reference() const { return false; }
};

namespace reference {

void map(MappedOperation operation, const MapJob& job, Items items);

/// Fuses one group at a time, and pulls back the job's loss.
template <class Real>
void fold(const FoldJob<Real>& job);

/// Filters each track. The rows of a message that is set aside stay as they are.
void track(const ScanJob& job);

}  // namespace reference

/// How many threads the cpu back end takes for `RuntimeOptions::threads`.
int usable_threads(int asked);

/// SIMD across the batch, on oneTBB's threads. The arguments are those of `RuntimeOptions`.
std::unique_ptr<Backend> make_cpu_backend(std::string_view instruction_set, int threads);

/// The judge of the other back ends: plain formulas in Eigen, one item at a time, in `long double`
/// whatever the precision. It shares no maths with the kernels.
std::unique_ptr<Backend> make_reference_backend();

/// Loads the plug-in that `FUSEGRAD_CUDA_PLUGIN` names, or else `libfusegrad_cuda.so` from the program's
/// library path. Throws `std::runtime_error` with one sentence if there is no plug-in, driver or GPU.
std::unique_ptr<Backend> load_cuda_backend(int device);

/// A faster `std::is_sorted`.
bool never_falls(std::span<const Index> numbers);

/// The least of `numbers` and 0, and the largest of them and −1.
std::pair<Index, Index> extremes_of(std::span<const Index> numbers);

/// The cpu back end's `newest` and `group`.
Index select_newest(const NewestJob& job);
Groups sort_by_group(const Grouping& grouping, Workspace& workspace);

}  // namespace fusegrad::engine
