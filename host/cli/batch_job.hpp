#pragma once

#include <deque>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "host/cli/batch_flags.hpp"
#include "host/cli/progress.hpp"
#include "host/cli/reject_log.hpp"
#include "host/options/setup.hpp"
#include "host/pipeline/results.hpp"

namespace fusegrad::cli {

/// One run of a command that reads messages: its runtime, its files, and what became of each row.
class BatchJob {
 public:
  using Messages = host::MessageTable;

  /// Opens the outputs first, so that a wrong path shows before a long read. Refuses to replace an input. If
  /// there are `channels`, each has a setup in place of `options`, and `config` is the file that they are
  /// from.
  BatchJob(const BatchOptions& options, const std::vector<std::string>& outputs,
           const std::vector<host::Options>& channels = {}, const std::string& config = {});
  explicit BatchJob(const BatchOptions& options) : BatchJob(options, {options.output.path}) {}

  [[nodiscard]] const Runtime& runtime() const { return runtime_; }
  [[nodiscard]] const host::Setup& setup(std::size_t channel = 0) const { return setups_[channel]; }
  [[nodiscard]] host::Reading& reading() { return reading_; }
  [[nodiscard]] const host::Reading& reading() const { return reading_; }
  [[nodiscard]] Progress& progress() { return progress_; }

  /// Asking for one that goes to a terminal ends the progress line, which would run into the results.
  host::OutputFile& output(std::size_t number = 0);

  /// `stream`, if given, gets the rows a megabyte or so at a time, but for the last ones, which are returned.
  Messages read(const Messages::Observer& stream = {});

  /// Returns the job of a channel. The advice in the summary goes by the first.
  host::Job job_for(const Messages& messages, std::size_t channel = 0, int unread_dim = 0);

  /// Returns the rows that can go to the engine, and sets the others aside. `test`, if given, may find a
  /// fault with a row that has no other.
  std::vector<Index> admit(Messages& messages, const host::Preprocessor& preprocessor,
                           const std::function<Status(Index row)>& test = {});

  /// A row is listed once, however many channels or moments of a replay fail it.
  void set_aside(Messages& messages, Index row, Status reason, std::string cause = {});

  /// For the summary.
  void note_agreements(const host::ResultBatch& results) { rejects_.note_agreements(results.agreements); }

  /// Shows that so many of the kept rows are done.
  void show_progress(const Messages& messages, std::size_t rows_done);

  /// Returns the style of a table of results. It uses the names only if the input's columns had some.
  [[nodiscard]] host::TableStyle style(const Messages& messages, int dim,
                                       std::vector<std::string> names) const;

  /// Commits the files, and accounts for every row. `outcome` says what became of the rows that were used.
  ExitCode finish(Messages& messages, std::string_view outcome);

  /// Accounts for every row, and commits only the rejects.
  void give_up(Messages& messages);

 private:
  [[nodiscard]] host::ReadOptions read_options();

  const BatchOptions& options_;
  Runtime runtime_;
  std::deque<host::OutputFile> outputs_;
  host::Reading reading_;
  std::deque<host::Setup> setups_;
  RejectLog rejects_;
  Progress progress_;
  std::vector<bool> is_listed_;  ///< For each row that is held
  bool has_every_row_ = false;
};

}  // namespace fusegrad::cli
