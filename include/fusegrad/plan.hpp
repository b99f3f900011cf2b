/// An operation that has been checked once, and runs any number of times.
///
///     const auto fusion = fusegrad::Plan::fuse({.fusion = fusegrad::Rule::information});
///     const auto found = fusion.run(runtime, {.mean = {means, 2}, .cov = covariances, .group = objects});
///     use(found.fused_mean, found.fused_cov);
///
/// The calls of `Runtime` make a plan and run it once.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "fusegrad/fields.hpp"
#include "fusegrad/operation.hpp"
#include "fusegrad/state_space.hpp"

namespace fusegrad {

class Runtime;

namespace engine {
class TypedRun;
}

/// What a run may be told about its array `group`, as in a `Grouping`.
struct GroupCount {
  Index count = 0;
  bool sorted = false;
  Index largest = 0;
};

/// A plan is immutable and cheap to copy, and any number of threads may run it.
class Plan {
 public:
  /// Checks the settings, works out the axes and the preprocessing, and compiles the models. Throws
  /// `std::invalid_argument` for settings that no arrays could fit.
  explicit Plan(Operation operation);

  // A plan of each operation, by a name that the compiler checks
  static Plan cost(Operation options) { return {"cost", std::move(options)}; }
  static Plan through(Operation options) { return {"through", std::move(options)}; }
  static Plan fuse(Operation options) { return {"fuse", std::move(options)}; }
  static Plan pairwise(Operation options) { return {"pairwise", std::move(options)}; }
  static Plan track(Operation options = {}) { return {"track", std::move(options)}; }
  static Plan to_common(Operation options = {}) { return {"to_common", std::move(options)}; }
  static Plan predict(Operation options = {}) { return {"predict", std::move(options)}; }
  static Plan transform(Operation options = {}) { return {"transform", std::move(options)}; }
  static Plan update(Operation options = {}) { return {"update", std::move(options)}; }
  static Plan invert(Operation options = {}) { return {"invert", std::move(options)}; }

  /// Returns this plan with these in place of `Operation::groups`, `sorted` and `largest_group`.
  [[nodiscard]] Plan with_groups(GroupCount groups) const;

  [[nodiscard]] const Operation& operation() const;
  [[nodiscard]] const StateSpace& space() const;
  /// The names of the results' axes: the common ones or, for a track with a motion, those of its state. Empty
  /// if the operation has no names.
  [[nodiscard]] const std::vector<std::string>& result_names() const;

  /// Gives the operation's outputs, and what is `wanted` beyond those. fusegrad/kept_plan.hpp has the same
  /// for a loop.
  template <class Real = double>
  [[nodiscard]] Outputs<Real> run(const Runtime& runtime, const Inputs<Real>& inputs,
                                  const Wanted& wanted = {}) const;

  /// For a track: a state at each multiple of `every` inside each segment. It gives `group`, `segment`,
  /// `time`, `new_mean` and `new_cov` for each of those states, and `status` for each message.
  template <class Real = double>
  [[nodiscard]] Outputs<Real> resample(const Runtime& runtime, const Inputs<Real>& inputs,
                                       double every) const;

  // The rest takes arrays by name, for programs that learn their operation only when they run.

  /// The type and shape of each result: the outputs but the optional ones, and grad_NAME for each input in
  /// `wrt`, which may name optional outputs too. Only the inputs' shapes are read, and the values of `group`
  /// if the plan has no count of groups. Throws `std::invalid_argument` for shapes that do not fit.
  [[nodiscard]] std::map<std::string, VarMeta> shapes(const ArrayViews& inputs,
                                                      const std::vector<std::string>& wrt = {}) const;

  /// Gives what `shapes` lists.
  [[nodiscard]] Results run(const Runtime& runtime, const ArrayViews& inputs,
                            const std::vector<std::string>& wrt = {}) const;
  /// Computes the outputs and gradients that are among the arrays, into the caller's memory.
  void run_into(const Runtime& runtime, const ArrayViews& arrays) const;

  struct Run {
    const Plan* plan;
    ArrayViews arrays;
  };
  /// `run_into` for several costs of the same estimates, which a GPU then gets only once. The plans may have
  /// no groups and no preprocessing, and may want only the gradients at `mean` and `cov`.
  static void run_together(const Runtime& runtime, std::span<const Run> runs);

  [[nodiscard]] Results resample(const Runtime& runtime, const ArrayViews& inputs, double every) const;

  /// Resamples in parts, so that memory follows the messages and not the rows. Each part has all of `status`.
  void resample(const Runtime& runtime, const ArrayViews& inputs, double every,
                const std::function<void(Results part, bool is_last)>& visit) const;

 private:
  friend class ResumableFilter;
  friend class engine::TypedRun;
  struct Steps;

  Plan(const char* name, Operation options);

  std::shared_ptr<const Steps> steps_;
  GroupCount groups_;
};

}  // namespace fusegrad
