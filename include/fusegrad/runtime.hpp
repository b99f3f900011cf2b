#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "fusegrad/arrays.hpp"
#include "fusegrad/cost.hpp"
#include "fusegrad/rule.hpp"
#include "fusegrad/sensors.hpp"

namespace fusegrad {

namespace engine {
class Router;
}

struct RuntimeOptions {
  /// "cpu", "cuda", "reference" (slow and plain, to check the others), or "auto", which sends a batch
  /// to the GPU if there is one and the batch repays the trip.
  std::string backend = "auto";
  /// The most threads that the cpu back end may use; 0 means every core.
  int threads = 0;
  /// Forces the cpu back end onto one of `Runtime::instruction_sets()`; empty means the best.
  std::string instruction_set{};
};

struct BackendInfo {
  std::string name;
  bool available = false;
  std::string detail;  ///< What it runs on or, if it is not available, why.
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
/// back ends.
class Runtime {
 public:
  /// Throws `std::runtime_error` if the back end that was asked for cannot run here.
  explicit Runtime(const RuntimeOptions& options = {});

  /// The position of the newest message of each (sender, object): the highest epoch, then the highest
  /// counter, then the first seen. They come in the order in which their keys first appear.
  [[nodiscard]] std::vector<Index> newest(const Keys& keys) const;

  /// Fuses the estimates of each group. `group` numbers them from 0, in any order; there are
  /// max(group) + 1 groups. A bad member is left out of its group.
  template <FloatingPoint Real>
  [[nodiscard]] Fused<Real> fuse(const Fusion& fusion, const Estimates<Real>& estimates,
                                 std::span<const Index> group, const Sensors& sensors = {}) const {
    Fused<Real> out;
    fuse(fusion, estimates, group, out, sensors);
    return out;
  }

  /// The cost of each estimate, and its gradients with respect to the mean and the covariance.
  template <FloatingPoint Real>
  [[nodiscard]] Gradients<Real> gradients(const Cost& cost, const Estimates<Real>& estimates,
                                          const Targets<Real>& targets = {},
                                          const Sensors& sensors = {}) const {
    Gradients<Real> out;
    gradients(cost, estimates, targets, out, sensors);
    return out;
  }

  /// Evaluates the cost on each group's fused estimate, with a target for each group. Every member gets
  /// its group's cost, and the total derivative of that cost with respect to its own mean and covariance,
  /// the change of optimal weights included. `disagreement` goes through `information`, with no targets.
  template <FloatingPoint Real>
  [[nodiscard]] Gradients<Real> gradients_through(const Cost& cost, const Fusion& fusion,
                                                  const Estimates<Real>& estimates,
                                                  std::span<const Index> group,
                                                  const Targets<Real>& targets = {},
                                                  const Sensors& sensors = {}) const {
    Gradients<Real> out;
    gradients_through(cost, fusion, estimates, group, targets, out, sensors);
    return out;
  }

  /// The same for a loss of your own: turns its gradients with respect to what `fuse` gives for these
  /// arguments into gradients with respect to the members. The result's `cost` is empty.
  template <FloatingPoint Real>
  [[nodiscard]] Gradients<Real> pull_back(const Fusion& fusion, const Estimates<Real>& estimates,
                                          std::span<const Index> group,
                                          const FusedGradients<Real>& fused_gradients,
                                          const Sensors& sensors = {}) const {
    Gradients<Real> out;
    pull_back(fusion, estimates, group, fused_gradients, out, sensors);
    return out;
  }

  // The same four, reusing the memory of an earlier result, which the input must not point into.

  template <FloatingPoint Real>
  void fuse(const Fusion& fusion, const Estimates<Real>& estimates, std::span<const Index> group,
            Fused<Real>& out, const Sensors& sensors = {}) const;

  template <FloatingPoint Real>
  void gradients(const Cost& cost, const Estimates<Real>& estimates, const Targets<Real>& targets,
                 Gradients<Real>& out, const Sensors& sensors = {}) const;

  template <FloatingPoint Real>
  void gradients_through(const Cost& cost, const Fusion& fusion, const Estimates<Real>& estimates,
                         std::span<const Index> group, const Targets<Real>& targets, Gradients<Real>& out,
                         const Sensors& sensors = {}) const;

  template <FloatingPoint Real>
  void pull_back(const Fusion& fusion, const Estimates<Real>& estimates, std::span<const Index> group,
                 const FusedGradients<Real>& fused_gradients, Gradients<Real>& out,
                 const Sensors& sensors = {}) const;

  /// Tries each back end, and says what it found.
  static std::vector<BackendInfo> backends();

  /// The instruction sets that this build has and this CPU runs, best first.
  static std::vector<std::string> instruction_sets();

 private:
  std::shared_ptr<engine::Router> router_;
};

}  // namespace fusegrad
