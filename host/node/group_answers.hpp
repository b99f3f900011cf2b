#pragma once

#include <cstddef>
#include <map>
#include <optional>
#include <string_view>
#include <tuple>
#include <unordered_map>
#include <vector>

#include "host/batch/group_batches.hpp"
#include "host/node/group_memory.hpp"
#include "host/node/outcome.hpp"

namespace fusegrad::host {

/// The rule that a channel works through, if it works on groups.
std::optional<Fusion> fusion_of(const ChannelCost& spec);

/// One step's answers on the channels that work on groups. Neighbours who share a channel form the groups
/// together, and each is answered by its own settings; equal settings share the work.
class GroupAnswers {
 public:
  GroupAnswers(const GroupMemory& memory, const LossNodeOptions& options)
      : memory_(memory), options_(options) {}

  /// Returns the number under which the outcome will be. The step's messages must all be remembered by now.
  std::size_t add(const InfoMessage& message, const Channel& channel, const ChannelCost& spec,
                  const Fusion& fusion);

  void run(AnswerCounts& counts);

  [[nodiscard]] Outcome operator[](std::size_t number) const;

 private:
  using Settings = std::tuple<std::optional<Cost>, Fusion, Sensors>;  ///< No cost means functions.

  struct Group {
    const InfoMessage* asker;
    const Channel* channel;
    Target target;
    const CostFunction* function;
    std::unordered_map<std::string_view, std::size_t> member_of_sender{};
    Outcome at_fused{};  ///< What the function said
  };

  /// The groups that go to the engine together.
  struct Job {
    GroupBatches batches;
    std::vector<Group> groups{};
    std::map<std::tuple<Channel, Id, const void*, bool>, Index> group_numbers{};
  };

  struct AnswerRow {
    const Job* job;
    Index group;
    std::size_t member;
  };

  void run_functions(Job& job, AnswerCounts& counts) const;

  const GroupMemory& memory_;
  const LossNodeOptions& options_;
  std::map<Settings, Job> jobs_;
  std::vector<AnswerRow> places_;
};

}  // namespace fusegrad::host
