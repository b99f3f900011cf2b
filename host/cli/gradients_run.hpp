#pragma once

#include <cstddef>
#include <functional>
#include <optional>
#include <span>

#include "fusegrad/target_table.hpp"
#include "host/batch/columns.hpp"
#include "host/cli/batch_job.hpp"

namespace fusegrad::cli {

/// What each message is asked.
struct Question {
  Channel channel;
  Cost cost;
  const TargetTable* targets;  ///< May be null
  std::optional<Fusion> through;
};

/// Reads the messages, and writes their gradients. Rows that stand alone go a slice at a time, which stays in
/// the cache; if none can be superseded either, they go while the rest is still unread.
class GradientsRun {
 public:
  GradientsRun(BatchJob& job, const MathsOptions& options, Question question);

  ExitCode run();

 private:
  using Messages = host::MessageTable;
  using Rows = std::span<const Messages::Row>;
  using Results = std::function<host::GradientView(std::size_t row)>;

  void answer(Messages& messages);
  [[nodiscard]] host::Target target_of(const Messages& messages, const Messages::Row& row) const;
  [[nodiscard]] Results evaluate_rows(const Messages& messages, Rows rows) const;
  [[nodiscard]] Results evaluate_groups(const Messages& messages, Rows rows, const Fusion& fusion) const;
  void set_aside_faults(Messages& messages, Rows rows, const Results& results) const;
  [[nodiscard]] int columns_dim(const Messages& messages, Rows first_rows, const Results& results) const;
  void write(host::GradientWriter& table, const Messages& messages, Rows rows, const Results& results) const;

  BatchJob& job_;
  const MathsOptions& options_;
  Question question_;
  int unread_dim_ = 0;  ///< The largest d that headers promise, when streaming
  std::optional<host::GradientWriter> table_;
};

}  // namespace fusegrad::cli
