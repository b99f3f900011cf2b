#pragma once

#include <cstddef>
#include <map>
#include <optional>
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

  /// The messages or groups of a call, by their numbers among all those of the job.
  struct Selection {
    std::span<const Index> numbers;
    std::size_t total;
  };

  /// Adds those of `Job::arrays` that are among the ports of `operation`. Returns the name of one that is
  /// not.
  std::optional<std::string> add_extras(const Job& job, const std::string& operation, Selection rows,
                                        Selection groups = {});

  /// Returns a view of the values in the call's precision. A cast is stored under `name`.
  ArrayView real(const std::string& name, std::span<const double> values);

  ArrayViews arrays;

 private:
  void add_estimates(const Preprocessor& preprocessor, const MessageBatch& messages,
                     std::span<const Index> rows, std::size_t dim);
  void add_extra(const Job& job, const PortInfo& port, Selection rows, Selection groups);
  void add_poses(const ChannelSteps& steps, const MessageBatch& messages, std::span<const Index> rows);

  Precision precision_ = Precision::f64;
  EstimateColumns estimates_;
  std::vector<Index> sender_;
  std::map<std::string, std::vector<double>> wide_;
  std::map<std::string, std::vector<float>> narrow_;
};

}  // namespace fusegrad::host
