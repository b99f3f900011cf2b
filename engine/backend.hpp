#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <variant>

#include "engine/backends/dense/dense.hpp"
#include "engine/workspace.hpp"
#include "kernels/row_jobs.hpp"
#include "kernels/tape/tape.hpp"

namespace fusegrad::engine {

using kernels::CostJob;
using kernels::FuseJob;
using kernels::Groups;
using kernels::PullBackJob;
using kernels::TapeJob;

template <template <class> class Job>
using InEitherPrecision = std::variant<Job<double>, Job<float>>;

struct NewestJob {
  Index count;
  const Index* sender;
  const Index* object;
  const std::uint64_t* counter;
  const std::uint64_t* epoch;  ///< May be null.
  Index* kept;                 ///< Room for `count`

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

using RowJob = std::variant<kernels::ChooseAxes<double>, kernels::ChooseAxes<float>, kernels::Rescale<double>,
                            kernels::Rescale<float>>;

/// A place to compute. Every job has at least one item, and its pointers are into the back end's memory. The
/// jobs of one workspace run in order, and any number of threads may call at once.
class Backend {
 public:
  virtual ~Backend() = default;

  /// What it runs on, for people.
  [[nodiscard]] virtual std::string describe() const = 0;

  /// Null if it works in the host's memory.
  [[nodiscard]] virtual const Gpu* gpu() const { return nullptr; }

  /// Not null if its kernels stop at `kernels::kMaxLaneDim`. Beyond, the cpu back end runs them, and hands
  /// the cubic work to this.
  [[nodiscard]] virtual const Dense* dense() const { return nullptr; }

  /// Returns how many are kept, and so is the one job that waits.
  [[nodiscard]] virtual Index newest(const NewestJob& job, Workspace& workspace) const = 0;

  /// Fills `order` and `offsets`.
  virtual void group(const Groups& groups, Workspace& workspace) const = 0;

  virtual void fuse(const InEitherPrecision<FuseJob>& job, Workspace& workspace) const = 0;
  virtual void pull_back(const InEitherPrecision<PullBackJob>& job, Workspace& workspace) const = 0;
  virtual void evaluate(const InEitherPrecision<CostJob>& job, Workspace& workspace) const = 0;
  virtual void interpret(const InEitherPrecision<TapeJob>& job, Workspace& workspace) const = 0;

  virtual void each_row(const RowJob& job, Index count, Workspace& workspace) const;
};

}  // namespace fusegrad::engine
