/// The rows and labels of a job's table of results, whoever writes it out.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "host/io/result_writers.hpp"
#include "host/pipeline/results.hpp"

namespace fusegrad::host {

/// A column that stands before the numbers.
enum class Label : std::uint8_t {
  sender,
  receiver,
  object,
  scene,
  channel,
  counter,
  epoch,
  group,
  count,
  segment,
  time,
  cost,
  track  ///< The id of a track that association found, under the heading `object`
};

std::string_view name_of(Label label);

/// One row of the table.
struct ResultRow {
  Index message;  ///< The message that has the row's ids
  Index group;    ///< Counted over the whole run
  double time;
  ResultView result;
  Index track = 0;  ///< The id of a track that association has found
};

class ResultTable {
 public:
  ResultTable(const Job& job, bool has_epochs);

  [[nodiscard]] const std::vector<Label>& labels() const { return labels_; }
  /// Whether the rows are groups, or states at the multiples of a period. Otherwise they are members.
  [[nodiscard]] bool has_group_rows() const { return has_group_rows_; }

  /// Returns the numbers of a part's rows in the order of the table. Tracks go by their object and time.
  [[nodiscard]] std::vector<Index> order(const MessageBatch& messages, const ResultBatch& results) const;
  [[nodiscard]] ResultRow row(const ResultBatch& results, Index number) const {
    const GroupBatch& groups = results.groups;
    ResultView result = has_group_rows_ ? results.group(number) : results.member(number);
    const Index group = has_group_rows_ ? number : groups.group_of(number);
    const Index message = has_group_rows_ ? groups.first[number] : groups.rows[number];
    const double group_time = groups.times.empty() ? NAN : groups.times[group];
    const auto [track, segment] = results.tracks.empty() ? ResultBatch::Track() : results.tracks[message];
    result.count += segment;
    return {.message = message,
            .group = results.earlier_groups + group,
            .time = task_ == Task::gradients ? group_time : result.time,
            .result = result,
            .track = track};
  }

 private:
  Task task_;
  bool has_group_rows_;
  std::vector<Label> labels_;
};

/// Returns what a row has under a label.
EstimateWriter::Cell cell_of(Label label, const MessageBatch& messages, const ResultRow& row);

}  // namespace fusegrad::host
