#pragma once

#include <cstddef>
#include <functional>
#include <optional>
#include <span>
#include <unordered_map>

#include "fusegrad/target_table.hpp"
#include "host/batch/columns.hpp"
#include "host/cli/batch_job.hpp"
#include "host/cli/matching.hpp"
#include "host/cli/printers.hpp"
#include "host/cli/question.hpp"

namespace fusegrad::cli {

/// Reads the messages, and writes their gradients. Rows that stand alone go a slice at a time, which stays in
/// the cache; if none can be superseded either, they go while the rest is still unread.
class GradientsRun {
 public:
  /// `complete`, if given, adds to each question what depends on the names of the axes, once they are known.
  GradientsRun(BatchJob& job, const MathsOptions& options, std::vector<Question> questions,
               std::function<void(Question&)> complete = {});

  ExitCode run();

 private:
  using Messages = host::MessageTable;
  using Rows = std::span<const Messages::Row>;
  /// One question's, for each of some rows. A row that is not asked is an `unknown_sender`.
  using Results = std::function<host::GradientView(std::size_t row)>;

  void answer(Messages& messages);
  void answer(Messages& messages, const Meeting& meeting);
  void match_targets(const Question& question, const Messages& messages, const Meeting& meeting);
  [[nodiscard]] host::Target target_of(const Question& question, const Messages& messages,
                                       const Messages::Row& row) const;
  [[nodiscard]] Results evaluate_rows(const Question& question, const Messages& messages, Rows rows) const;
  [[nodiscard]] Results evaluate_groups(const Question& question, const Fusion& fusion,
                                        const Messages& messages, const Meeting& meeting) const;
  void set_aside_faults(Messages& messages, Rows rows, std::span<const Results> results) const;
  [[nodiscard]] int columns_dim(const Messages& messages, Rows first_rows,
                                std::span<const Results> results) const;
  [[nodiscard]] host::TableStyle choose_style(const Messages& messages, Rows first_rows,
                                              std::span<const Results> results) const;
  static void check_room(const host::TableStyle& style, const Messages& messages, Rows rows,
                         std::span<const Results> results);
  void write(const host::TableStyle& style, const Messages& messages, const Meeting& meeting,
             std::span<const Results> results) const;

  BatchJob& job_;
  const MathsOptions& options_;
  std::vector<Question> questions_;
  std::function<void(Question&)> complete_;
  bool has_groups_;
  std::unordered_map<const Messages::Row*, host::Target> matched_;  ///< With unlabelled targets
  int unread_dim_ = 0;                     ///< The largest d that headers promise, when streaming
  std::optional<host::TableStyle> style_;  ///< Once the header is written
  Printers printers_{options_.runtime.threads};
};

}  // namespace fusegrad::cli
