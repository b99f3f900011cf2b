#pragma once

#include <cstddef>
#include <map>
#include <span>
#include <tuple>
#include <utility>
#include <vector>

#include "fusegrad/runtime.hpp"
#include "host/batch/columns.hpp"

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

  /// Returns the number under which the first result will be. The others follow it.
  std::size_t add(EstimateView estimate, std::span<const Ask> asks);

  std::size_t add(const Cost& cost, const Sensors& sensors, EstimateView estimate, const Target& target) {
    const Ask ask{cost, sensors, target};
    return add(estimate, {&ask, 1});
  }

  void run(const Runtime& runtime, Precision precision);

  [[nodiscard]] GradientView operator[](std::size_t number) const;
  [[nodiscard]] std::size_t batch_count() const { return batches_.size(); }

 private:
  /// The last part is whether T is left out.
  using Setting = std::tuple<Cost, Sensors, bool>;
  using Key = std::pair<int, std::vector<Setting>>;

  /// One cost's share of a batch.
  struct Column {
    int dim = 0;
    TargetColumns targets;
    Gradients<double> results;
  };

  struct CostColumns {
    EstimateColumns estimates;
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

  std::map<Key, CostColumns> batches_;
  std::pair<const Key, CostColumns>* latest_ = nullptr;
  std::vector<const Ask*> admitted_;
  std::vector<ResultRow> result_rows_;
};

}  // namespace fusegrad::host
