#pragma once

#include <cstddef>
#include <map>
#include <span>
#include <unordered_map>
#include <utility>
#include <vector>

#include "fusegrad/runtime.hpp"
#include "fusegrad/target_table.hpp"
#include "host/batch/estimate_view.hpp"

namespace fusegrad::host {

struct GradientView {
  Status status;
  double cost = 0;  ///< This and the rest are set only if the status is ok.
  std::span<const double> grad_mean{};
  std::span<const double> grad_cov{};
};

/// Collects estimates of any dimension under any built-in cost, and evaluates them in one batch for
/// each (cost, d).
class GradientBatches {
 public:
  /// Returns the number under which the result will be. Null `targets` means t = 0 and no T; otherwise
  /// they must stay as they are until `run`.
  std::size_t add(const Cost& cost, EstimateView estimate, const TargetTable* targets, const Id& sender,
                  const Id& object);

  void run(const Runtime& runtime, Precision precision);

  [[nodiscard]] GradientView operator[](std::size_t number) const;
  [[nodiscard]] std::size_t batch_count() const { return batches_.size(); }

 private:
  struct Batch {
    Cost cost;
    int dim;
    EstimateArrays estimates{};
    EstimateArrays targets{};
    std::vector<Index> target_index{};
    std::unordered_map<const Estimate*, Index> target_rows{};
    Gradients<double> results{};

    Index row_of_target(const Estimate* target);
  };

  struct Place {
    Status status;  ///< Not ok if it never reached a batch
    Index row = 0;
    const Batch* batch = nullptr;
  };

  std::map<std::pair<std::size_t, int>, Batch> batches_;
  std::vector<Place> places_;
};

}  // namespace fusegrad::host
