#pragma once

#include <functional>
#include <span>
#include <vector>

#include "host/cli/batch_job.hpp"

namespace fusegrad::cli {

/// Some whole groups of messages that are fused.
struct Meeting {
  std::span<const BatchJob::Row> rows;
  std::vector<Index> group{};                 ///< Of each row, numbered as they first appear
  std::vector<const BatchJob::Row*> first{};  ///< Each group's first row
  std::vector<double> times{};                ///< Each group's, or empty if that is its latest
};

/// Groups the rows that have the same `key`. With --every, each moment of the replay is a group, and they
/// come some thousands at a time. Otherwise, and for no rows, there is one meeting.
void for_each_meeting(BatchJob& job, host::MessageTable& messages, Index BatchJob::Row::* key,
                      const std::function<void(const Meeting&)>& visit);

}  // namespace fusegrad::cli
