#pragma once

#include <deque>
#include <functional>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "host/cli/account.hpp"
#include "host/cli/batch_flags.hpp"
#include "host/cli/progress.hpp"
#include "host/cli/terms.hpp"

namespace fusegrad::cli {

/// One run of a command that reads messages: its runtime, its output files, and the account of its rows.
class BatchJob {
 public:
  using Row = host::MessageTable::Row;

  /// Opens the outputs first, so that a wrong path shows before a long read. Refuses to replace an input.
  BatchJob(const BatchOptions& options, const std::vector<std::string>& outputs,
           const std::vector<std::string>& other_inputs = {});

  [[nodiscard]] const Runtime& runtime() const { return runtime_; }

  [[nodiscard]] const BatchOptions& options() const { return options_; }

  /// They are settled once `read` has given any rows.
  [[nodiscard]] Terms& terms() { return terms_; }

  /// Asking for one that goes to a terminal ends the progress line, which would run into the results.
  host::OutputFile& output(std::size_t number = 0);

  /// `stream`, if given, gets the rows a megabyte or so at a time, but for the last ones, which are returned.
  host::MessageTable read(const host::MessageTable::Observer& stream = {});

  /// Throws if a flag does not fit the files' dimension, which is the flag's fault and not the rows'.
  void check_dimension(const host::MessageTable& messages, const Sensors& sensors,
                       const std::optional<Fusion>& fusion, const std::optional<Cost>& cost = {},
                       int unread_dim = 0) const;

  /// Rows that can go to the engine together.
  struct Admitted {
    std::vector<const Row*> rows;
    host::MessageColumns columns;
  };

  /// Sets the others aside. `test`, if given, may find a fault with a row that has no other.
  Admitted admit(host::MessageTable& messages, std::span<const Row> rows,
                 const std::function<Status(const Row&)>& test = {});

  /// A row is listed once, however often a replay uses it.
  void set_aside(host::MessageTable& messages, const Row& row, Status reason, std::string cause = {});

  /// For the summary. The groups must have been fused or evaluated.
  void test_agreement(const host::GroupBatches& groups) {
    account_.note_agreement(groups.agreements(runtime_));
  }

  [[nodiscard]] Progress& progress() { return progress_; }

  /// That so many of the kept rows are done.
  void show_progress(const host::MessageTable& messages, std::size_t rows_done);

  /// Of a table of results. It uses the names only if the input's columns had some.
  static host::TableStyle style(const MathsOptions& options, const host::MessageTable& messages, int dim,
                                std::vector<std::string> names);

  /// Commits the files, and accounts for every row. `outcome` says what became of the rows that were used.
  ExitCode finish(host::MessageTable& messages, std::string_view outcome);

  /// Accounts for every row, and commits only the rejects.
  void give_up(host::MessageTable& messages);

 private:
  const BatchOptions& options_;
  Runtime runtime_;
  std::deque<host::OutputFile> outputs_;
  Terms terms_;
  Account account_;
  Progress progress_;
  std::set<std::pair<std::size_t, std::size_t>> listed_;  ///< Files and lines, in a replay
  bool has_every_row_ = false;
};

}  // namespace fusegrad::cli
