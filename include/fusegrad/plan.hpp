/// An operation that has been checked once, and runs any number of times.
///
///     const fusegrad::Plan plan({.name = "fuse", .fusion = fusegrad::Rule::information, .names = {"x",
///     "y"}}); for (const fusegrad::ArrayViews& batch : batches) use(plan.run(runtime, batch));
///
/// `Runtime::apply` and the typed calls make a plan and run it once.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "fusegrad/operation.hpp"
#include "fusegrad/state_space.hpp"

namespace fusegrad {

class Runtime;

/// What a run may be told about its array `group`, as in a `Grouping`.
struct GroupCount {
  Index count = 0;
  bool sorted = false;
  Index largest = 0;
};

/// A plan is immutable and cheap to copy, and any number of threads may run it.
class Plan {
 public:
  /// Checks the settings, works out the axes and the steps, and compiles the models. Throws
  /// `std::invalid_argument` for settings that no arrays could fit.
  explicit Plan(Operation operation);

  /// The same plan, with these in place of `Operation::groups`, `sorted` and `largest_group`.
  [[nodiscard]] Plan with_groups(GroupCount groups) const;

  [[nodiscard]] const Operation& operation() const;
  [[nodiscard]] const StateSpace& space() const;
  /// The names of the results' axes: the common ones or, for a track with a motion, those of its state. Empty
  /// if the operation has no names.
  [[nodiscard]] const std::vector<std::string>& result_names() const;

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
  /// no groups and no steps before them, and may want only the gradients at `mean` and `cov`.
  static void run_together(const Runtime& runtime, std::span<const Run> runs);

  /// For a track: a state at each multiple of `every` inside each segment. It gives `group`, `segment`,
  /// `time`, `new_mean` and `new_cov` for each of those states, and `status` for each message.
  [[nodiscard]] Results resample(const Runtime& runtime, const ArrayViews& inputs, double every) const;

  /// The same in parts, so that memory follows the messages and not the rows. Each part has all of `status`.
  void resample(const Runtime& runtime, const ArrayViews& inputs, double every,
                const std::function<void(Results part, bool is_last)>& visit) const;

 private:
  friend class ResumableFilter;
  struct Steps;

  std::shared_ptr<const Steps> steps_;
  GroupCount groups_;
};

}  // namespace fusegrad
