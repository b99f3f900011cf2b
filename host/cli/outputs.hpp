#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "host/cli/commands.hpp"
#include "host/io/output_file.hpp"

namespace fusegrad::cli {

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
