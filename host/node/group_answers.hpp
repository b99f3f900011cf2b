#pragma once

#include <cstddef>
#include <map>
#include <memory_resource>
#include <optional>
#include <tuple>
#include <vector>

#include "host/batch/group_batches.hpp"
#include "host/node/group_memory.hpp"
#include "host/node/neighbors.hpp"
#include "host/node/outcome.hpp"

namespace fusegrad::host {

/// One step's answers on the channels that work on groups. Neighbours who share a channel form the groups
/// together, and each is answered by its own settings; equal settings share the work.
class GroupAnswers {
 public:
  GroupAnswers(const GroupMemory& memory, const LossNodeOptions& options)
      : memory_(memory), options_(options) {}

  /// Returns the number under which the answer will be. The step's messages must all be remembered by now.
  std::size_t add(const GroupMemory::Place& place, const Channel& channel, const ChannelSpec& spec);

  void run(AnswerCounts& counts);

  /// Returns whether there is anything to send.
  bool fill(ReplyView& reply, std::size_t number) const;

 private:
  using Entry = GroupMemory::Entry;
  /// No cost means functions. The last is the scene and the targets of a job that associates.
  using Settings = std::tuple<std::optional<Cost>, Fusion, Sensors, const ChannelTerms*, double,
                              std::pair<const void*, const void*>>;

  struct Group {
    const Entry* asker;
    const Channel* channel;
    Target target;
    const CostFunction* function;
    Outcome at_fused{};  ///< What the function said
  };

  /// The members of a group, or of a whole scene, in the order in which they were first heard.
  struct Range {
    std::size_t first = 0;
    std::size_t end = 0;
  };

  struct Member {
    const Entry* entry;
    Index group;
    Status refusal;
    std::size_t number;  ///< In the batches
  };

  /// The groups that go to the engine together.
  struct Job {
    const ChannelSpec& spec;
    GroupBatches batches;
    std::pmr::map<std::tuple<const void*, const void*, bool>, Range> ranges;
    std::vector<Group> groups{};
    std::vector<Member> members{};
    bool publishes = false;
    std::string failure{};  ///< Why its scene could not be associated, as when it is too crowded
  };

  struct Answer {
    const Job* job;
    std::size_t member;
    bool publishes;
  };

  Job& job_for(const GroupMemory::Place& place, const ChannelSpec& spec);
  static void add_member(Job& job, const Entry& entry, Index group);
  void add_scene(Job& job, const GroupMemory::Objects& objects, const Channel& channel);
  void match_targets(Job& job) const;
  void run_functions(Job& job, AnswerCounts& counts) const;

  const GroupMemory& memory_;
  const LossNodeOptions& options_;
  std::pmr::monotonic_buffer_resource arena_;
  std::map<Settings, Job> jobs_;
  Job* latest_job_ = nullptr;
  std::vector<const Entry*> entries_;
  std::vector<Answer> answers_;
};

}  // namespace fusegrad::host
