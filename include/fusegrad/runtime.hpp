#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "fusegrad/arrays.hpp"
#include "fusegrad/context.hpp"
#include "fusegrad/cost.hpp"
#include "fusegrad/operation.hpp"
#include "fusegrad/plan.hpp"
#include "fusegrad/rule.hpp"
#include "fusegrad/sensors.hpp"
#include "fusegrad/variables.hpp"

namespace fusegrad {

namespace engine {
struct Call;
class Router;
class Variables;
}  // namespace engine

struct BackendInfo {
  std::string name;
  bool available = false;
  std::string detail;  ///< What it runs on or, if it is not available, why.
};

/// A CUDA stream, and the number of its GPU.
struct Stream {
  void* handle = nullptr;  ///< A `cudaStream_t`. Null is the legacy default stream.
  int device = 0;
};

/// One cost for a batch of estimates, and where its results go.
template <FloatingPoint Real = double>
struct CostCall {
  Cost cost;
  Targets<Real> targets{};
  GradientSpans<Real> out{};
  Sensors sensors{};
};

/// The engine: arrays in, arrays out.
///
///     const fusegrad::Runtime runtime;
///     const fusegrad::Estimates<> seen{.dim = 2, .mean = means, .cov = covariances};
///     const auto fused = runtime.fuse(fusegrad::Rule::information, seen, object_of_each);
///     const auto gradients = runtime.gradients(fusegrad::Cost("nll"), seen, {.mean = survey});
///
/// One back end on one machine gives an item the same bits whatever the number of threads and
/// whatever else is in the batch. Any number of threads may call one runtime, and copies share its
/// context and variables.
class Runtime {
 public:
  /// In the default context if there is one, and else in one of its own.
  Runtime();
  explicit Runtime(Context context);

  /// In a context of its own. Throws `std::runtime_error` at once if a back end that was asked for cannot
  /// run.
  explicit Runtime(const RuntimeOptions& options);

  [[nodiscard]] const Context& context() const { return context_; }

  /// The position of the newest message of each (sender, object): the highest epoch, then the highest
  /// counter, then the first seen. They come in the order in which their keys first appear.
  [[nodiscard]] std::vector<Index> newest(const Keys& keys) const;

  // `Real` is `double` or `float`. No concept says so, since compilers differ in how they mangle one.

  /// Fuses the estimates of each group. `group` numbers them from 0, in any order; there are
  /// max(group) + 1 groups. A bad member is left out of its group.
  template <class Real>
  [[nodiscard]] Fused<Real> fuse(const Fusion& fusion, const Estimates<Real>& estimates,
                                 std::span<const Index> group, const Sensors& sensors = {}) const;

  /// The cost of each estimate, and its gradients with respect to the mean and the covariance.
  template <class Real>
  [[nodiscard]] Gradients<Real> gradients(const Cost& cost, const Estimates<Real>& estimates,
                                          const Targets<Real>& targets = {},
                                          const Sensors& sensors = {}) const;

  /// Evaluates the cost on each group's fused estimate, with a target for each group. Every member gets
  /// its group's cost, and the total derivative of that cost with respect to its own mean and covariance,
  /// the change of optimal weights included. `disagreement` goes through `information`, with no targets.
  template <class Real>
  [[nodiscard]] Gradients<Real> gradients_through(const Cost& cost, const Fusion& fusion,
                                                  const Estimates<Real>& estimates,
                                                  std::span<const Index> group,
                                                  const Targets<Real>& targets = {},
                                                  const Sensors& sensors = {}) const;

  /// Pulls back a loss of your own: turns its gradients with respect to what `fuse` gives for these
  /// arguments into gradients with respect to the members. The result's `cost` is empty.
  template <class Real>
  [[nodiscard]] Gradients<Real> pull_back(const Fusion& fusion, const Estimates<Real>& estimates,
                                          std::span<const Index> group,
                                          const FusedGradients<Real>& fused_gradients,
                                          const Sensors& sensors = {}) const;

  /// A m + b and A S Aᵀ + Q for each estimate.
  template <class Real>
  [[nodiscard]] NewEstimates<Real> transform(const Estimates<Real>& estimates,
                                             const LinearMap<Real>& map) const;

  /// The Kalman update of each estimate by a measurement (z, R) of H x, with the measurement's negative log
  /// likelihood as its cost. H is [k, d] or [N, k, d], and the identity if it is empty. z and R, too, are
  /// each one for all or one for each.
  template <class Real>
  [[nodiscard]] NewEstimates<Real> update(const Estimates<Real>& estimates, const Estimates<Real>& measured,
                                          std::span<const std::type_identity_t<Real>> matrix = {}) const;

  /// The cost of each of N estimates against each of M targets, whose covariances may be left out.
  template <class Real>
  [[nodiscard]] PairCosts<Real> pairwise(const Cost& cost, const Estimates<Real>& estimates,
                                         const Estimates<Real>& targets, const Sensors& sensors = {}) const;

  // These take their options in an `Operation` and their arrays by field, as `Plan::run` does.

  /// Filters or smooths each group's messages.
  template <class Real = double>
  [[nodiscard]] Outputs<Real> track(Operation options, const Inputs<Real>& inputs,
                                    const Wanted& wanted = {}) const {
    return Plan::track(std::move(options)).run(*this, inputs, wanted);
  }

  /// Takes each message from its sender's frame to the common one.
  template <class Real = double>
  [[nodiscard]] Outputs<Real> to_common(Operation options, const Inputs<Real>& inputs,
                                        const Wanted& wanted = {}) const {
    return Plan::to_common(std::move(options)).run(*this, inputs, wanted);
  }

  /// Predicts whole states to the time `at`.
  template <class Real = double>
  [[nodiscard]] Outputs<Real> predict(Operation options, const Inputs<Real>& inputs,
                                      const Wanted& wanted = {}) const {
    return Plan::predict(std::move(options)).run(*this, inputs, wanted);
  }

  /// S⁻¹m and S⁻¹ for each estimate.
  template <class Real = double>
  [[nodiscard]] Outputs<Real> invert(Operation options, const Inputs<Real>& inputs,
                                     const Wanted& wanted = {}) const {
    return Plan::invert(std::move(options)).run(*this, inputs, wanted);
  }

  /// Any operation (fusegrad/operation.hpp). It gives what `Plan::shapes` lists.
  [[nodiscard]] Results apply(const Operation& operation, const ArrayViews& inputs,
                              const std::vector<std::string>& wrt = {}) const;

  /// Applies an operation into your own memory. It computes the outputs and gradients that are among the
  /// arrays.
  void apply_into(const Operation& operation, const ArrayViews& arrays) const;

  /// As `Plan::resample`.
  [[nodiscard]] Results resample(const Operation& track, const ArrayViews& inputs, double every) const;

  // The first four into your own memory, such as an earlier result's `spans()`. It must have the results'
  // sizes, and must not overlap the input.

  template <class Real>
  void fuse_into(const Fusion& fusion, const Estimates<Real>& estimates, const Grouping& grouping,
                 const FusedSpans<Real>& out, const Sensors& sensors = {}) const;

  /// Any number of costs, for which a GPU gets the estimates once.
  template <class Real>
  void gradients_into(const Estimates<Real>& estimates, const std::vector<CostCall<Real>>& calls) const;

  template <class Real>
  void gradients_through_into(const Fusion& fusion, const Estimates<Real>& estimates,
                              const Grouping& grouping, const CostCall<Real>& call) const;

  template <class Real>
  void pull_back_into(const Fusion& fusion, const Estimates<Real>& estimates, const Grouping& grouping,
                      const FusedGradients<Real>& fused_gradients, const GradientSpans<Real>& out,
                      const Sensors& sensors = {}) const;

  /// A runtime whose `_into` calls take every array in that GPU's memory. They queue their
  /// work on the stream and return, with no copy and no wait. So the numbers in `group` and `index` cannot be
  /// checked: they must be in range.
  [[nodiscard]] Runtime on(const Stream& stream) const;

  // Named arrays that stay on the back end between runs. An unknown name throws `std::invalid_argument`.
  // `T` is `double`, `float`, `Index` or `Status`.

  /// Copies the values to where costs are routed. Means are [N, d], and covariances [N, d, d].
  template <class T>
  void set_var(const std::string& name, std::span<const T> values,
               const std::vector<std::size_t>& shape) const;

  template <class T>
  [[nodiscard]] std::vector<T> get_var(const std::string& name) const;

  /// Neither copies nor waits.
  [[nodiscard]] VarMeta get_var_meta(const std::string& name) const;

  void del_var(const std::string& name) const;
  void clear() const;

  /// Runs an executable on the variables. Its inputs move to its back end if they are not there, and its
  /// outputs stay there.
  ///
  ///     runtime.run({.fusion = Rule::information});
  ///     runtime.run({.cost = Cost("nll")}, {{"mean", "fused_mean"}, {"cov", "fused_cov"}});
  void run(const Executable& executable, const Bindings& bindings = {}) const;
  void run(const Cost& cost, const Bindings& bindings = {}) const { run(Executable{.cost = cost}, bindings); }

  /// `apply`, with a variable for each array. An optional input, or an output's gradient, must be bound.
  void apply_to_vars(const Operation& operation, const Bindings& bindings = {},
                     const std::vector<std::string>& wrt = {}) const;

  /// Tries each back end, and says what it found.
  static std::vector<BackendInfo> backends();

  /// The instruction sets that this build has and this CPU runs, best first.
  static std::vector<std::string> instruction_sets();

 private:
  friend class Plan;
  friend class ResumableFilter;
  friend class engine::TypedRun;
  class VariableRun;

  [[nodiscard]] engine::Router& router() const;
  void refuse_if_on_stream() const;
  void execute(std::span<const engine::Call> calls) const;

  Context context_;
  std::shared_ptr<engine::Variables> variables_;
  std::optional<Stream> stream_;
};

}  // namespace fusegrad
