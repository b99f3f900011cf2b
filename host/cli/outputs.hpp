#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "host/cli/commands.hpp"
#include "host/io/output_file.hpp"

namespace fusegrad::cli {

/// The d of the header when there are no results to take it from.
int empty_table_dim(const host::MessageTable& messages, const BatchOptions& options);

/// Throws if a flag does not fit the files' dimension, which is the flag's fault and not the rows'.
void check_dimension(const host::MessageTable& messages, const BatchOptions& options,
                     const std::optional<Fusion>& fusion);

/// Where a batch command's results, rejects and summary go.
class Outputs {
 public:
  /// Opens the files first, so that a wrong path shows before a long read. Refuses to replace an input.
  explicit Outputs(const BatchOptions& options, const std::string& other_input = {});

  host::OutputFile& results() { return results_; }

  /// Writes the rejects, commits the files, and accounts for every row on standard error. `outcome` says
  /// what became of the rows that were used.
  ExitCode finish(host::MessageTable& messages, std::string_view outcome);

 private:
  host::OutputFile results_;
  std::optional<host::OutputFile> rejects_;
};

}  // namespace fusegrad::cli
