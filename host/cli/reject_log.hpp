#pragma once

#include <cstddef>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "host/cli/batch_flags.hpp"
#include "host/io/message_table.hpp"
#include "host/storage/output_file.hpp"

namespace fusegrad::cli {

/// Reports the rows that were set aside, in the rejects file and on standard error. It keeps counts, not
/// rows.
class RejectLog {
 public:
  explicit RejectLog(const BatchOptions& options);

  /// Makes the advice fit this job. It must come before any row is noted.
  void advise_for(const host::Job& job) { job_ = job; }

  void record(const std::vector<host::Reject>& rejects);

  /// Notes the zeros of a row that is not positive definite, to see whether other axes would do.
  void note_variances(host::EstimateView estimate);

  /// Counts the groups whose members are further apart than their covariances allow.
  void note_agreements(std::span<const host::Agreement> groups);

  void commit();

  /// Prints the first faults, the sum of all rows, and advice. `outcome` says what became of the rows used.
  [[nodiscard]] ExitCode summarise(const host::MessageTable& messages, std::string_view outcome) const;

 private:
  [[nodiscard]] std::vector<int> axes_in_use(int dim) const;
  void advise_on_variances(const std::vector<std::string>& names) const;
  void advise_on_disagreement() const;
  void list_first(std::size_t rows, std::size_t set_aside) const;

  const BatchOptions& options_;
  host::Job job_;
  std::optional<host::OutputFile> file_;
  std::vector<host::Reject> first_;
  std::map<Status, std::size_t> counts_;
  std::vector<host::Reject> first_gated_;  ///< These are shown only if chance does not explain them.
  double least_chance_ = 1;                ///< The least chance of any group's disagreement
  std::size_t tested_ = 0;                 ///< Groups
  std::size_t failed_ = 0;
  std::map<Index, double> quantiles_;  ///< By degrees of freedom
  std::set<int> zero_axes_;            ///< Only from rows that have other axes too
  int zero_axes_dim_ = kMaxDim;
  bool all_zero_ = false;  ///< Whether some row has no other
};

}  // namespace fusegrad::cli
