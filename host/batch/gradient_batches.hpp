#pragma once

#include <cstddef>
#include <map>
#include <optional>
#include <span>
#include <tuple>
#include <utility>
#include <vector>

#include "fusegrad/runtime.hpp"
#include "host/batch/steps.hpp"

namespace fusegrad::host {

/// Collects estimates of any dimension under any costs, and evaluates them in one batch for each d and list
/// of costs. So each estimate goes to the engine, and to a GPU, once.
class GradientBatches {
 public:
  struct Ask {
    const Cost& cost;
    const Sensors& sensors;
    Target target;
  };

  /// `steps` may be null. With them, each message has one ask, and all have the same sensors.
  explicit GradientBatches(const Steps* steps = nullptr) : steps_(steps) {}

  /// Returns the number under which the first result will be. The others follow it.
  std::size_t add(EstimateView estimate, std::span<const Ask> asks, const Circumstances& message = {});

  std::size_t add(const Cost& cost, const Sensors& sensors, EstimateView estimate, const Target& target,
                  const Circumstances& message = {}) {
    const Ask ask{cost, sensors, target};
    return add(estimate, {&ask, 1}, message);
  }

  /// Under a motion, each message is predicted to the time `at`.
  void run(const Runtime& runtime, Precision precision, std::optional<double> at = {});

  [[nodiscard]] GradientView operator[](std::size_t number) const;
  [[nodiscard]] std::size_t batch_count() const;

  /// Forgets the estimates, and keeps the memory of the batches that had any.
  void clear();

 private:
  /// The last part is whether T is left out.
  using Setting = std::tuple<Cost, Sensors, bool>;
  using Key = std::pair<int, std::vector<Setting>>;

  /// One cost's share of a batch.
  struct Column {
    int dim = 0;
    TargetColumns targets;
    TimedGradients results;
  };

  struct CostColumns {
    MessageColumns messages;
    std::vector<Column> columns;
  };

  struct ResultRow {
    Status status;  ///< Not ok if it never reached a batch
    Index row = 0;
    const Column* column = nullptr;
  };

  CostColumns& batch_for(int dim, std::span<const Ask* const> asks);

  template <class Real>
  static void run_batch(const Runtime& runtime, const Key& key, CostColumns& batch);

  void run_with_steps(const Runtime& runtime, Precision precision, std::optional<double> at,
                      const Setting& setting, CostColumns& batch) const;

  const Steps* steps_;
  int common_dim_ = 0;  ///< With steps that have names
  std::map<Key, CostColumns> batches_;
  std::pair<const Key, CostColumns>* latest_ = nullptr;
  std::vector<const Ask*> admitted_;
  std::vector<ResultRow> result_rows_;
};

}  // namespace fusegrad::host
