#pragma once

#include <cstddef>
#include <map>
#include <memory_resource>
#include <string>
#include <tuple>
#include <utility>
#include <variant>
#include <vector>

#include "fusegrad/loss_node.hpp"
#include "host/node/group_memory.hpp"
#include "host/node/neighbors.hpp"
#include "host/node/scene_index.hpp"
#include "host/pipeline/results.hpp"

namespace fusegrad::host {

/// What a cost function has to say to an estimate: nothing, a gradient, or why there is none.
using Outcome = std::variant<std::monostate, Gradient, Status>;

/// Calls a cost function on behalf of `message`. Nothing if it throws, which is counted.
Outcome call(const CostFunction& function, const Estimate& estimate, const InfoView& message,
             const Channel& channel, LossNodeStats& counts);

void fill(ReplyView& reply, const ResultView& result, bool with_time);

/// Returns whether there is anything to send.
bool fill(ReplyView& reply, const Outcome& outcome);

/// One step's replies on the channels that work on groups. Neighbours who share a channel form the groups
/// together. Each is answered by its own pipeline, and those who share one share the work.
class GroupReplies {
 public:
  explicit GroupReplies(const GroupMemory& memory) : memory_(memory) {}

  /// Returns the number under which the reply will be. The step's messages must all be remembered by now.
  /// With an index, only the messages near them are associated.
  std::size_t add(const GroupMemory::Place& place, const Channel& channel, const ChannelSpec& spec,
                  SceneIndex* index);

  void run(const Runtime& runtime, LossNodeStats& counts);

  /// Returns whether there is anything to send.
  bool fill(ReplyView& reply, std::size_t number) const;

 private:
  using Entry = GroupMemory::Entry;

  /// The call of a cost function on one group's estimate.
  struct FunctionCall {
    const CostFunction* function;
    const Entry* asker;
    const Channel* channel;
    Outcome outcome{};
  };

  /// The remembered messages that go through one pipeline together.
  struct Window {
    Pipeline* pipeline;
    const Channel* channel;
    /// Where the members of each group start and end, by the group and what it is compared with
    std::pmr::map<std::tuple<const void*, const void*, bool>, std::pair<Index, Index>> ranges;
    MessageBatch messages{};
    std::vector<const Entry*> entries{};  ///< Each message's
    ResultBatch results{};
    std::vector<FunctionCall> calls{};
    /// How many each group used. Empty if the scene could not be matched to its targets.
    std::vector<std::uint32_t> members{};
  };

  std::size_t add_group(Window& window, const GroupMemory::Place& place, SceneIndex* index);

  const GroupMemory& memory_;
  std::pmr::monotonic_buffer_resource arena_;
  std::map<std::pair<const Pipeline*, const void*>, Window>
      windows_;  ///< Under association, one for each scene
  std::vector<std::pair<const Window*, Index>> replies_;
};

}  // namespace fusegrad::host
