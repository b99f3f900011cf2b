#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <tuple>
#include <vector>

#include "fusegrad/runtime.hpp"
#include "host/batch/columns.hpp"

namespace fusegrad::host {

/// Collects estimates of any dimension under any built-in cost, and evaluates them in one batch for
/// each cost, d and setting of `Sensors`.
class GradientBatches {
 public:
  /// Returns the number under which the result will be.
  std::size_t add(const Cost& cost, const Sensors& sensors, EstimateView estimate, const Target& target);

  void run(const Runtime& runtime, Precision precision);

  [[nodiscard]] GradientView operator[](std::size_t number) const;
  [[nodiscard]] std::size_t batch_count() const { return batches_.size(); }

 private:
  /// The last part is whether T is left out. It must be under a gate, which tells a real T from a default.
  using Key = std::tuple<Cost, int, Sensors, bool>;

  struct Batch {
    int dim = 0;
    EstimateColumns estimates;
    TargetColumns targets;
    Gradients<double> results;
  };

  struct Place {
    Status status;  ///< Not ok if it never reached a batch
    Index row = 0;
    const Batch* batch = nullptr;
  };

  std::map<Key, Batch, std::less<>> batches_;
  std::vector<Place> places_;
};

}  // namespace fusegrad::host
