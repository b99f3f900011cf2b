#pragma once

#include <cstddef>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "host/pipeline/preprocessor.hpp"

namespace fusegrad::host {

/// Some messages as the arrays of one call to the engine. Rows that lie together in their batch are not
/// copied, and the memory of the others serves again for the next call.
class EngineInputs {
 public:
  /// The rows must have been admitted, and have `dim` axes once those are picked.
  void gather(Preprocessor& preprocessor, const MessageBatch& messages, std::span<const Index> rows,
              std::size_t dim, Precision precision);

  /// Adds the input `sender`, if `gather` had no need of it.
  void add_senders(Preprocessor& preprocessor, const MessageBatch& messages, std::span<const Index> rows);

  /// Adds `Job::arrays`. `groups` has the job's number for each of the call's groups.
  void add_extras(const Job& job, const Operation& operation, std::span<const Index> rows,
                  std::span<const Index> groups);

  /// Returns a view of the values in the call's precision. A cast is stored under `name`.
  ArrayView real(const std::string& name, std::span<const double> values);

  ArrayViews arrays;

 private:
  void add_estimates(const std::vector<int>& axes, const MessageBatch& messages, std::span<const Index> rows,
                     std::size_t dim);
  void add_poses(const PoseTable* table, const MessageBatch& messages, std::span<const Index> rows);

  Precision precision_ = Precision::f64;
  EstimateColumns estimates_;
  std::vector<Index> sender_;
  std::map<std::string, std::vector<double>> wide_;
  std::map<std::string, std::vector<float>> narrow_;
};

}  // namespace fusegrad::host
