#pragma once

#include <functional>
#include <span>
#include <vector>

#include "host/batch/group_batches.hpp"
#include "host/cli/batch_job.hpp"

namespace fusegrad::cli {

/// Some whole groups of messages that are fused.
struct Meeting {
  std::span<const BatchJob::Row> rows;
  std::vector<Index> group{};                 ///< Of each row, numbered as they first appear
  std::vector<const BatchJob::Row*> first{};  ///< Each group's first row
  std::vector<double> times{};                ///< Each group's, or empty if that is its latest

  // With --associate
  Index first_number = 0;        ///< How many groups the earlier meetings had
  std::vector<Status> status{};  ///< Of each row. One that is not sound is alone in its group.
};

/// Groups the rows that have the same `key`. With --every, each moment of the replay is a group, and they
/// come some thousands at a time. Otherwise, and for no rows, there is one meeting. With --associate, the
/// groups are found within each scene, or within each moment of a scene.
void for_each_meeting(BatchJob& job, host::MessageTable& messages, Index BatchJob::Row::* key,
                      const std::function<void(const Meeting&)>& visit);

host::GroupBatches fused(BatchJob& job, const host::MessageTable& messages, const Meeting& meeting,
                         const Fusion& fusion, Precision precision);

}  // namespace fusegrad::cli
