/// Groups and targets for messages whose senders share no ids.
#pragma once

#include <stdexcept>

#include "host/pipeline/partition.hpp"

namespace fusegrad::host {

/// Association refused a live scene, as it does if a target is not valid.
struct AssociationError : std::invalid_argument {
  using invalid_argument::invalid_argument;
};

/// Replaces each group of `results.groups`, which is a scene, by the groups that association finds in it.
/// They are numbered as they first appear. A member that has a fault is alone in its group.
void find_groups(const Runtime& runtime, Preprocessor& preprocessor, const MessageBatch& messages,
                 ResultBatch& results);

/// Groups the messages of a whole log by the tracks that it finds. Each group is a segment of one of
/// `results.tracks`.
void group_by_track(const Runtime& runtime, Preprocessor& preprocessor, const MessageBatch& messages,
                    ResultBatch& results);

/// Whether the job's targets are found by distance. They are not if there is one target `*` for all.
bool matches_targets(const Job& job);

/// Gives each group a target by its fused estimate or, with no groups, each member by its own. A target gets
/// at most one estimate of each sender in a scene.
void match_targets(const Runtime& runtime, Preprocessor& preprocessor, const MessageBatch& messages,
                   const Slices& slices, ResultBatch& results);

}  // namespace fusegrad::host
